//! An agent, as an offer describes it.

use crate::proto::{AgentId, Unavailability, Url};
use crate::{Attribute, AttributeValue, Text};

/// What an offer says about the machine that it comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// The id that the master gave the agent.
    pub id: AgentId,
    /// The hostname that the agent reports.
    pub hostname: Text,
    /// Where the agent serves HTTP.
    pub url: Option<Box<Url>>,
    /// The region of the agent's fault domain.
    pub region: Option<Text>,
    /// The zone of the agent's fault domain.
    pub zone: Option<Text>,
    /// The attributes, in the agent's order. A name may be repeated.
    pub attributes: Vec<Attribute>,
    /// When the agent is due for maintenance.
    pub unavailability: Option<Unavailability>,
}

impl Agent {
    /// The value of the agent's first attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<AttributeValue<'_>> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.value()
    }

    /// Whether the agent is in another region than the master's. An agent with no domain is not.
    pub fn is_outside(&self, master_region: &str) -> bool {
        self.region.as_deref().is_some_and(|region| region != master_region)
    }
}
