use std::hash::Hash;

use haggle_mesos::{Agent, Attribute, AttributeValue};

use super::intern::Key;

/// The parts of an agent that a policy asked to see.
///
/// It is shown nothing else, so two agents with the same [key](Self::write_key) cannot be told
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
    pub(super) const EVERYTHING: Self = Self {
        id: true,
        hostname: true,
        region: true,
        zone: true,
        unavailability: true,
        attributes: None,
    };

    pub(super) fn is_blind(&self) -> bool {
        *self == Self { attributes: Some(Vec::new()), ..Self::default() }
    }

    /// `agent` with everything else left empty.
    pub(super) fn project(&self, agent: &Agent) -> Agent {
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

    /// Writes bytes that are equal for two agents exactly when their projections are.
    pub(super) fn write_key(&self, agent: &Agent, key: &mut Key) {
        key.text(Some(agent.id.value.as_str()).filter(|_| self.id));
        key.text(Some(agent.hostname.as_str()).filter(|_| self.hostname));
        key.text(agent.region.as_deref().filter(|_| self.region));
        key.text(agent.zone.as_deref().filter(|_| self.zone));
        key.message(agent.unavailability.as_ref().filter(|_| self.unavailability));
        for attribute in self.attributes_of(agent) {
            key.text(Some(&attribute.name));
            match attribute.value() {
                Some(AttributeValue::Text(text)) => {
                    b't'.hash(key);
                    key.text(Some(text));
                }
                Some(AttributeValue::Scalar(number)) => (b'n', number.to_bits()).hash(key),
                Some(AttributeValue::Ranges(ranges)) => (b'r', ranges).hash(key),
                Some(AttributeValue::Set(items)) => (b's', items).hash(key),
                None => b'-'.hash(key),
            }
        }
    }

    fn attributes_of<'a>(&self, agent: &'a Agent) -> impl Iterator<Item = &'a Attribute> {
        let wanted =
            |name: &str| self.attributes.as_ref().is_none_or(|all| all.iter().any(|it| it == name));
        agent.attributes.iter().filter(move |attribute| wanted(&attribute.name))
    }
}
