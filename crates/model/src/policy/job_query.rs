//! Which running jobs a policy asks to see beside an agent.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use haggle_mesos::{Agent, AttributeValue};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::job::JobSpec;

/// One list of running jobs that a policy is shown for each agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobQuery {
    /// The key under which the policy finds the list: `jobs`, or `jobs.ID`.
    pub key: Arc<str>,
    /// The agents whose jobs are listed.
    pub scope: Scope,
    /// A job is listed if it matches one of these, or if there are none.
    pub selectors: Vec<Selector>,
    /// Whether the policy is told only if the list has any job.
    pub any: bool,
}

/// The agents that count as one place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub enum Scope {
    /// Each agent by itself.
    #[default]
    Agent,
    /// The agents with the same hostname.
    Hostname,
    /// The agents in the same region.
    Region,
    /// The agents in the same zone.
    Zone,
    /// The agents whose first attribute with this name has the same value.
    Attribute(String),
    /// All the agents.
    Cluster,
}

/// A job's name or a `label=value`, with `*` and `?` as wildcards.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Selector {
    text: String,
    /// All of `text`. A name can have a `=` in it, so this is tried in any case.
    name: WildMatch,
    /// The parts of `text` before and after its first `=`.
    label: Option<(WildMatch, WildMatch)>,
}

impl JobQuery {
    /// The key of the query that has no id.
    pub const PLAIN_KEY: &str = "jobs";

    /// Reads a pair of an interest's `extensions`. `value` is empty, or a JSON object.
    pub fn parse(key: &str, value: &str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Written {
            by: Option<Scope>,
            #[serde(default)]
            matching: Vec<Selector>,
            #[serde(default)]
            any: bool,
        }

        let written: Written = serde_json::from_str(if value.is_empty() { "{}" } else { value })?;
        Ok(Self {
            key: key.into(),
            scope: written.by.unwrap_or_default(),
            selectors: written.matching,
            any: written.any,
        })
    }

    /// The query for every job on the agent itself.
    pub fn all() -> Self {
        Self { key: Self::PLAIN_KEY.into(), scope: Scope::Agent, selectors: Vec::new(), any: false }
    }

    /// Whether the query lists `job`.
    pub fn matches(&self, job: &JobSpec) -> bool {
        self.selectors.is_empty() || self.selectors.iter().any(|selector| selector.matches(job))
    }
}

impl Scope {
    /// A text that is the same for all the agents in one place, or `None` if `agent` lacks the field.
    pub fn place_of(&self, agent: &Agent) -> Option<String> {
        match self {
            Self::Agent => Some(agent.id.to_string()),
            Self::Hostname => Some(agent.hostname.to_string()),
            Self::Region => agent.region.as_ref().map(ToString::to_string),
            // Zones of different regions can have the same name.
            Self::Zone => Some(format!("{}/{}", agent.region.as_ref()?, agent.zone.as_ref()?)),
            Self::Attribute(name) => match agent.attribute(name)? {
                AttributeValue::Text(text) => Some(text.to_string()),
                other => Some(other.to_json().to_string()),
            },
            Self::Cluster => Some(String::new()),
        }
    }
}

impl From<String> for Scope {
    fn from(field: String) -> Self {
        match field.as_str() {
            "hostname" | "@hostname" => Self::Hostname,
            "@region" => Self::Region,
            "@zone" => Self::Zone,
            "@cluster" => Self::Cluster,
            _ => Self::Attribute(field),
        }
    }
}

impl Selector {
    /// The selector as the policy wrote it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn matches(&self, job: &JobSpec) -> bool {
        let has_label = |(key, value): &(WildMatch, WildMatch)| {
            job.public_labels()
                .any(|(own_key, own_value)| key.matches(own_key) && value.matches(own_value))
        };
        self.name.matches(job.name.as_str()) || self.label.as_ref().is_some_and(has_label)
    }
}

impl From<String> for Selector {
    fn from(text: String) -> Self {
        let label = text.split_once('=');
        let label =
            label.map(|(key, value)| (WildMatch::new(key.trim()), WildMatch::new(value.trim())));
        Self { name: WildMatch::new(&text), label, text }
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}
