use haggle_mesos::{Agent, Attribute};

/// The parts of an agent that a policy asked to see.
///
/// It is shown nothing else, so two agents with the same projection cannot be told
/// apart, and sharing an answer between them takes no trust in the policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AgentProjection {
    /// Its id.
    pub id: bool,
    /// Its hostname.
    pub hostname: bool,
    /// Its region.
    pub region: bool,
    /// Its zone.
    pub zone: bool,
    /// Its maintenance.
    pub unavailability: bool,
    /// The attributes with these names, or all of them.
    pub attributes: Option<Vec<String>>,
}

impl AgentProjection {
    /// Every field of an agent.
    pub const EVERYTHING: Self = Self {
        id: true,
        hostname: true,
        region: true,
        zone: true,
        unavailability: true,
        attributes: None,
    };

    /// Whether no field of an agent is shown.
    pub fn is_blind(&self) -> bool {
        *self == Self { attributes: Some(Vec::new()), ..Self::default() }
    }

    /// `agent` with everything else left empty.
    pub fn project(&self, agent: &Agent) -> Agent {
        Agent {
            id: if self.id { agent.id.clone() } else { Default::default() },
            hostname: if self.hostname { agent.hostname.clone() } else { Default::default() },
            url: None,
            region: agent.region.clone().filter(|_| self.region),
            zone: agent.zone.clone().filter(|_| self.zone),
            attributes: self.attributes_of(agent).cloned().collect(),
            unavailability: agent.unavailability.filter(|_| self.unavailability),
        }
    }

    /// Those of the attributes of `agent` that are shown.
    pub fn attributes_of<'a>(&self, agent: &'a Agent) -> impl Iterator<Item = &'a Attribute> {
        let wanted =
            |name: &str| self.attributes.as_ref().is_none_or(|all| all.iter().any(|it| it == name));
        agent.attributes.iter().filter(move |attribute| wanted(&attribute.name))
    }
}
