//! [`Field`]: a hostname, region, zone or attribute by which a policy groups agents.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;

use crate::Agent;

/// A property that agents can be grouped by. It deserializes from Marathon's spelling: `hostname`
/// or `@hostname`, `@region`, `@zone`, or an attribute's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Field {
    /// The agent's hostname.
    Hostname,
    /// The region of the agent's fault domain.
    Region,
    /// The zone of the agent's fault domain.
    Zone,
    /// The agent's first attribute with this name.
    Attribute(String),
}

impl Field {
    /// The agent's value for this field, as [text](crate::Value::text), or `None` if it has none.
    pub fn of<'a>(&self, agent: &'a Agent) -> Option<Cow<'a, str>> {
        match self {
            Self::Hostname => Some(agent.hostname.as_str().into()),
            Self::Region => agent.region.as_deref().map(Into::into),
            Self::Zone => agent.zone.as_deref().map(Into::into),
            Self::Attribute(name) => agent.text(name),
        }
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match name.as_str() {
            "hostname" | "@hostname" => Self::Hostname,
            "@region" => Self::Region,
            "@zone" => Self::Zone,
            _ if name.is_empty() || name.starts_with('@') => {
                return Err(format!(
                    "`{name}` is none of `hostname`, `@region`, `@zone` and an attribute's name"
                ));
            }
            _ => Self::Attribute(name),
        })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hostname => "hostname",
            Self::Region => "@region",
            Self::Zone => "@zone",
            Self::Attribute(name) => name,
        })
    }
}
