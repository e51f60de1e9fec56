use crate::proto::{AgentId, Unavailability, Url};
use crate::{Attribute, Text};

/// What an offer says about the machine that it comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// The master's name for it.
    pub id: AgentId,
    /// Its own name for itself.
    pub hostname: Text,
    /// Where it serves HTTP.
    pub url: Option<Box<Url>>,
    /// Its fault domain's region.
    pub region: Option<Text>,
    /// Its fault domain's zone.
    pub zone: Option<Text>,
    /// Its attributes, in the agent's order. A name may be repeated.
    pub attributes: Vec<Attribute>,
    /// When it is due for maintenance.
    pub unavailability: Option<Unavailability>,
}

impl Agent {
    /// Whether it is in another region than the master's. An agent with no domain is not.
    pub fn is_outside(&self, master_region: &str) -> bool {
        self.region.as_deref().is_some_and(|region| region != master_region)
    }
}
