use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::{Agent, Placement};

/// Something that agents can be grouped by, spelled as in Marathon: `hostname` or `@hostname`,
/// `@region`, `@zone`, or an attribute's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Field {
    /// The hostname.
    Hostname,
    /// The fault domain's region.
    Region,
    /// The fault domain's zone.
    Zone,
    /// The first attribute with this name.
    Attribute(String),
}

/// How many of a job's tasks are on each value of a [`Field`]. Agents without it are left out.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The counts, none of them 0.
    pub counts: BTreeMap<String, u32>,
    /// The least of them.
    pub least: u32,
    /// The value where the job's oldest task is.
    pub first: Option<String>,
}

impl Field {
    /// The agent's value, as [text](crate::Value::text).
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

impl Tally {
    /// How many tasks are on `value`.
    pub fn count(&self, value: &str) -> u32 {
        self.counts.get(value).copied().unwrap_or(0)
    }

    pub(crate) fn new(field: &Field, placements: &[Placement<'_>]) -> Self {
        let mut tally = Self::default();
        for placement in placements {
            let Some(value) = field.of(placement.agent) else { continue };
            tally.first.get_or_insert_with(|| value.to_string());
            *tally.counts.entry(value.into_owned()).or_default() += placement.tasks;
        }
        tally.least = tally.counts.values().copied().min().unwrap_or(0);
        tally
    }
}
