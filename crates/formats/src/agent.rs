//! An agent, as tasks and holdings refer to it.

use std::sync::Arc;

use haggle_mesos::proto::{AgentId, Unavailability, Url};
use haggle_mesos::{self as mesos, Attribute, Text};
use serde::{Deserialize, Serialize};

/// What an offer said about its agent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Agent {
    id: AgentId,
    hostname: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<Box<Url>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    zone: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<Attribute>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unavailability: Option<Unavailability>,
}

impl From<Arc<mesos::Agent>> for Agent {
    fn from(agent: Arc<mesos::Agent>) -> Self {
        let agent = Arc::unwrap_or_clone(agent);
        Self {
            id: agent.id,
            hostname: agent.hostname,
            url: agent.url,
            region: agent.region,
            zone: agent.zone,
            attributes: agent.attributes,
            unavailability: agent.unavailability,
        }
    }
}

impl From<Agent> for Arc<mesos::Agent> {
    fn from(agent: Agent) -> Self {
        Arc::new(mesos::Agent {
            id: agent.id,
            hostname: agent.hostname,
            url: agent.url,
            region: agent.region,
            zone: agent.zone,
            attributes: agent.attributes,
            unavailability: agent.unavailability,
        })
    }
}
