//! [`Count`]: a number about where a job's own tasks are, which the host keeps up to date.

use serde::{Deserialize, Serialize};

use crate::{Field, Interest, Pair};

/// The key of each count in an interest's `extensions`.
const KEY: &str = "count";

/// A number about where the job's unfinished tasks are, as seen from a candidate. Ask for it with
/// [`Interest::count`], and read it with [`Candidate::count`](crate::Candidate::count).
///
/// A count is about the candidate's *group*, which is the agent itself unless [`Self::by`] widens it.
/// A new task changes only the counts of a few groups, so the host keeps its other verdicts. With
/// [`Interest::placements`], it must ask about every candidate again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    of: Measure,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    #[serde(default)]
    groups: u32,
    #[serde(default)]
    exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Measure {
    Tasks,
    Agents,
    Skew,
    Elsewhere,
    Ungrouped,
}

impl Count {
    /// How many of the job's tasks are in the candidate's group.
    pub const TASKS: Self = Self::of(Measure::Tasks);

    /// How many agents in the candidate's group have a task of the job.
    pub const AGENTS: Self = Self::of(Measure::Agents);

    /// 1 if the job's oldest task is in another group than the candidate, and otherwise 0. Tasks on
    /// agents that lack the [field](Self::by) are left out.
    pub const ELSEWHERE: Self = Self::of(Measure::Elsewhere);

    /// 1 if the job has a task on an agent that lacks the [field](Self::by), and otherwise 0.
    pub const UNGROUPED: Self = Self::of(Measure::Ungrouped);

    /// How many more of the job's tasks the candidate's group has than the least used group, or 0 if it
    /// has none. Until the job uses `groups` groups, the least used one counts as having no tasks.
    pub const fn skew(groups: u32) -> Self {
        Self { of: Measure::Skew, by: None, groups, exact: false }
    }

    /// Makes a group of the agents that have the same value of `field`, such as a rack. The agents with
    /// no value are one more group, which [`Self::skew`] leaves out.
    pub fn by(self, field: &Field) -> Self {
        Self { by: Some(field.to_string()), ..self }
    }

    /// Compares an attribute's values as they are, and not as [text](crate::Value::text). The scalars
    /// 1.0001 and 1.0002 then differ.
    pub fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// Makes one group of all the agents.
    pub fn anywhere(self) -> Self {
        Self { by: Some("@cluster".to_owned()), ..self }
    }

    /// The counts that `interest` asks for, in order.
    pub(crate) fn all_in(interest: &Interest) -> Vec<Self> {
        let pairs = interest.extensions.iter().filter(|pair| pair.key == KEY);
        pairs.filter_map(|pair| serde_json::from_str(&pair.value).ok()).collect()
    }

    const fn of(measure: Measure) -> Self {
        Self { of: measure, by: None, groups: 0, exact: false }
    }
}

impl Interest {
    /// Also asks for `count` with each candidate.
    pub fn count(mut self, count: &Count) -> Self {
        let pair = Pair { key: KEY.to_owned(), value: serde_json::json!(count).to_string() };
        if !self.extensions.contains(&pair) {
            self.extensions.push(pair);
        }
        self
    }
}
