//! The counts of a job's own tasks that a constraint can ask to be given with each candidate.

use haggle_mesos::{Agent, AttributeValue, Text, format_text};
use serde::Deserialize;

/// One number about where a job's tasks are, as seen from a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Count {
    /// What is counted.
    pub of: Measure,
    /// What puts agents in one group.
    #[serde(default)]
    pub by: Grouping,
    /// For [`Measure::Skew`], how many groups the job is expected to use.
    #[serde(default)]
    pub groups: u32,
}

/// What a [`Count`] counts. `wit/types.wit` defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// The job's tasks in the candidate's group.
    Tasks,
    /// The agents in the candidate's group that have a task of the job.
    Agents,
    /// How many more tasks the candidate's group has than the least used group.
    Skew,
    /// Whether the job's oldest task on an agent with a value is in another group.
    Elsewhere,
    /// Whether the job has a task on an agent with no value.
    Ungrouped,
}

/// What puts agents in one group: an equal value of some field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub enum Grouping {
    /// The agent's id, so that each agent is a group.
    #[default]
    Agent,
    /// The agent's hostname.
    Hostname,
    /// The agent's region.
    Region,
    /// The name of the agent's zone, whatever its region.
    Zone,
    /// The agent's first attribute with this name.
    Attribute(String),
    /// Nothing: all the agents are one group.
    Cluster,
}

impl Grouping {
    /// Whether a group is one host, or part of one.
    pub fn is_per_host(&self) -> bool {
        matches!(self, Self::Agent | Self::Hostname)
    }

    /// The value that `agent` has for the field, in the text that the SDKs give it.
    pub fn value_of(&self, agent: &Agent) -> Option<Text> {
        match self {
            Self::Agent => Some(agent.id.value.clone()),
            Self::Hostname => Some(agent.hostname.clone()),
            Self::Region => agent.region.clone(),
            Self::Zone => agent.zone.clone(),
            Self::Attribute(name) => {
                let attribute =
                    agent.attributes.iter().find(|attribute| attribute.name == *name)?;
                Some(canonical_text(attribute.value()?))
            }
            Self::Cluster => Some(Text::default()),
        }
    }
}

impl From<String> for Grouping {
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

/// `value` as text, with a scalar rounded to three decimals, and ranges and sets sorted.
fn canonical_text(value: AttributeValue<'_>) -> Text {
    match value {
        AttributeValue::Text(text) => text.clone(),
        // Adding zero turns -0 into 0.
        AttributeValue::Scalar(number) => {
            format_text!("{}", (number * 1000.0).round() / 1000.0 + 0.0)
        }
        AttributeValue::Ranges(ranges) => {
            let mut sorted = ranges.to_vec();
            sorted.sort_unstable_by_key(|range| (range.begin, range.end));
            format_text!("{}", AttributeValue::Ranges(&sorted))
        }
        AttributeValue::Set(items) => {
            let mut sorted = items.to_vec();
            sorted.sort_unstable();
            format_text!("{}", AttributeValue::Set(&sorted))
        }
    }
}
