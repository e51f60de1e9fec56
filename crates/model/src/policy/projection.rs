//! Showing a policy only part of an agent.

use haggle_mesos::{Agent, Attribute};

use super::JobQuery;

/// The parts of an agent that a policy asked to see.
///
/// The policy is shown nothing else, so it cannot tell apart two agents that agree on these parts. One
/// answer can therefore be used for both, without trusting the policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AgentProjection {
    /// Whether the agent's id is shown.
    pub id: bool,
    /// Whether the agent's hostname is shown.
    pub hostname: bool,
    /// Whether the agent's region is shown.
    pub region: bool,
    /// Whether the agent's zone is shown.
    pub zone: bool,
    /// Whether the agent's maintenance window is shown.
    pub unavailability: bool,
    /// The names of the attributes that are shown. `None` shows all of them.
    pub attributes: Option<Vec<String>>,
    /// Whether the agent's totals are shown.
    pub totals: bool,
    /// The lists of running jobs that are shown.
    pub jobs: Vec<JobQuery>,
}

impl AgentProjection {
    /// The projection that shows every part of an agent that its offers have.
    pub const EVERYTHING: Self = Self {
        id: true,
        hostname: true,
        region: true,
        zone: true,
        unavailability: true,
        attributes: None,
        totals: false,
        jobs: Vec::new(),
    };

    /// Whether anything is shown that an agent's offers do not say.
    #[inline]
    pub fn shows_facts(&self) -> bool {
        self.totals || !self.jobs.is_empty()
    }

    /// Whether no field of an agent is shown.
    pub fn is_blind(&self) -> bool {
        *self == Self { attributes: Some(Vec::new()), ..Self::default() }
    }

    /// A copy of `agent` in which the parts that are not shown are empty.
    pub fn project(&self, agent: &Agent) -> Agent {
        let is_shown = |attribute: &&Attribute| self.find_attribute(&attribute.name).is_some();
        Agent {
            id: if self.id { agent.id.clone() } else { Default::default() },
            hostname: if self.hostname { agent.hostname.clone() } else { Default::default() },
            url: None,
            region: if self.region { agent.region.clone() } else { None },
            zone: if self.zone { agent.zone.clone() } else { None },
            attributes: agent.attributes.iter().filter(is_shown).cloned().collect(),
            unavailability: if self.unavailability { agent.unavailability } else { None },
        }
    }

    /// Whether the attributes with this name are shown, and if so how they were asked for.
    #[inline]
    pub fn find_attribute(&self, name: &str) -> Option<Shown> {
        let Some(names) = &self.attributes else { return Some(Shown::WithAll) };
        // Names are short and mostly differ at once, so this is faster than the `memcmp` of `==`.
        let is_name = |shown: &String| shown.bytes().eq(name.bytes());
        names.iter().position(is_name).map(Shown::ByName)
    }
}

/// Why a projection shows an attribute.
#[derive(Clone, Copy, Debug)]
pub enum Shown {
    /// It shows all attributes.
    WithAll,
    /// The attribute's name is at this index in [`AgentProjection::attributes`].
    ByName(usize),
}
