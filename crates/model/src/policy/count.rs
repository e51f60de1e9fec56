//! The counts of a job's own tasks that a constraint can ask to be given with each candidate.

use haggle_mesos::{Agent, AttributeValue, Text, format_text};
use serde::Deserialize;

use super::Scope;

/// One number about where a job's tasks are, as seen from a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Count {
    /// What is counted.
    pub of: Measure,
    /// What puts agents in one group.
    pub by: Grouping,
    /// For [`Measure::Skew`], how many groups the job is expected to use.
    pub groups: u32,
}

/// A [`Count`] as an interest's `extensions` have it.
#[derive(Deserialize)]
struct Written {
    of: Measure,
    by: Option<Scope>,
    #[serde(default)]
    groups: u32,
    #[serde(default)]
    exact: bool,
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

/// What puts agents in one group: an equal value of some field. Unlike a [`Scope`], it compares zones
/// and attributes as a policy that reads them would.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    /// The agent's id, so that each agent is a group.
    Agent,
    /// The agent's hostname.
    Hostname,
    /// The agent's region.
    Region,
    /// The name of the agent's zone, whatever its region.
    Zone,
    /// The agent's first attribute with this name, as the SDKs write it in text.
    Attribute(String),
    /// The agent's first attribute with this name, with its type, its order and all of its digits.
    ExactAttribute(String),
    /// Nothing: all the agents are one group.
    Cluster,
}

impl Grouping {
    /// Whether a group is one host, or part of one.
    pub fn is_per_host(&self) -> bool {
        matches!(self, Self::Agent | Self::Hostname)
    }

    /// The name of the attribute that makes the groups, if one does.
    pub fn attribute(&self) -> Option<&str> {
        match self {
            Self::Attribute(name) | Self::ExactAttribute(name) => Some(name),
            _ => None,
        }
    }

    /// A text that is the same for all the agents in one group, or `None` if `agent` has no value.
    pub fn value_of(&self, agent: &Agent) -> Option<Text> {
        match self {
            Self::Agent => Some(agent.id.value.clone()),
            Self::Hostname => Some(agent.hostname.clone()),
            Self::Region => agent.region.clone(),
            Self::Zone => agent.zone.clone(),
            Self::Attribute(name) => agent.attribute(name).map(canonical_text),
            Self::ExactAttribute(name) => agent.attribute(name).map(exact_text),
            Self::Cluster => Some(Text::default()),
        }
    }
}

impl TryFrom<Written> for Count {
    type Error = &'static str;

    fn try_from(Written { of, by, groups, exact }: Written) -> Result<Self, Self::Error> {
        let by = match by.unwrap_or_default() {
            Scope::Agent => Grouping::Agent,
            Scope::Hostname => Grouping::Hostname,
            Scope::Region => Grouping::Region,
            Scope::Zone => Grouping::Zone,
            Scope::Cluster => Grouping::Cluster,
            Scope::Attribute(name) if name.starts_with('@') => {
                return Err(
                    "`by` is none of `hostname`, `@region`, `@zone`, `@cluster` and an attribute",
                );
            }
            Scope::Attribute(name) if exact => Grouping::ExactAttribute(name),
            Scope::Attribute(name) => Grouping::Attribute(name),
        };
        Ok(Self { of, by, groups })
    }
}

/// `value` as a text that no other value has. -0 is written as 0.
fn exact_text(value: AttributeValue<'_>) -> Text {
    match value {
        AttributeValue::Scalar(number) => format_text!("{}", number + 0.0),
        other => format_text!("{other:?}"),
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
