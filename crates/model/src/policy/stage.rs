//! The table of stages. Validation, defaults, help, the API and the dashboard all follow it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::text;

/// One of the questions that policies answer. [`Stage::info`] describes each.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// May this be submitted, and with which defaults?
    Admission,
    /// Whose task is placed next?
    Queue,
    /// May this job run on this agent, and how well does it fit?
    Constraint,
    /// Which slices of the offer does the task take?
    Partition,
    /// For how long is this offer refused?
    Decline,
    /// What is reserved or released on this agent?
    Reservation,
    /// Which tasks give way, or which agent is kept for a waiting task?
    Preemption,
}

/// A row of the table of stages.
#[derive(Clone, Copy, Debug)]
pub struct StageInfo {
    /// How many policies the stage takes.
    pub cardinality: Cardinality,
    /// The stock policies that serve the stage when the config file names none.
    pub defaults: &'static [&'static str],
    /// Whether losing one of the stage's policies lifts a restriction or releases something. An edit of the
    /// config file that removes such a policy is delayed, in case the file is only half written.
    pub is_guarded: bool,
}

/// How many policies a stage takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cardinality {
    /// Exactly one policy. A new stage cannot require one, since no earlier state or recording has a
    /// policy for it.
    ExactlyOne,
    /// One policy or none.
    AtMostOne,
    /// Any number of policies, which are asked in order.
    Chain,
}

impl Stage {
    /// The stage's row of the table.
    pub const fn info(self) -> StageInfo {
        match self {
            Self::Admission => {
                StageInfo { cardinality: Cardinality::Chain, defaults: &[], is_guarded: true }
            }
            Self::Queue | Self::Preemption => {
                StageInfo { cardinality: Cardinality::AtMostOne, defaults: &[], is_guarded: false }
            }
            Self::Constraint => StageInfo {
                cardinality: Cardinality::Chain,
                defaults: &["spark-constraints", "marathon-constraints", "cel"],
                is_guarded: true,
            },
            Self::Partition => StageInfo {
                cardinality: Cardinality::ExactlyOne,
                defaults: &["offer-order"],
                is_guarded: false,
            },
            Self::Decline => StageInfo {
                cardinality: Cardinality::ExactlyOne,
                defaults: &["spark-decline"],
                is_guarded: false,
            },
            Self::Reservation => StageInfo {
                cardinality: Cardinality::Chain,
                defaults: &["sticky"],
                is_guarded: true,
            },
        }
    }

    /// Every stage, in the order in which they are listed to users.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// The stage's name in the WIT, in files and on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the stage decides between all the queues, so that it is not asked about any one job or framework.
    pub fn is_about_queues(self) -> bool {
        matches!(self, Self::Queue | Self::Preemption)
    }

    /// Whether the stage can do without any policy.
    pub fn may_be_empty(self) -> bool {
        self.info().cardinality.allows(0)
    }
}

impl Cardinality {
    /// Whether a stage can have this many policies.
    pub fn allows(self, count: usize) -> bool {
        match self {
            Self::ExactlyOne => count == 1,
            Self::AtMostOne => count <= 1,
            Self::Chain => true,
        }
    }

    /// The cardinality in words, as in "the stage takes exactly one policy".
    pub fn describe(self) -> &'static str {
        match self {
            Self::ExactlyOne => "exactly one policy",
            Self::AtMostOne => "at most one policy",
            Self::Chain => "any number of policies",
        }
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|stage| stage.name() == name).ok_or_else(|| {
            let suggestion = text::suggestion(name, Self::all().map(Self::name));
            format!("`{name}` is not a stage; {suggestion}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stages_of_the_first_release_must_have_a_policy() {
        let required: Vec<Stage> = Stage::all().filter(|stage| !stage.may_be_empty()).collect();
        assert_eq!(required, [Stage::Partition, Stage::Decline]);
    }

    #[test]
    fn each_stage_can_take_its_own_defaults() {
        for stage in Stage::all() {
            assert!(stage.info().cardinality.allows(stage.info().defaults.len()), "{stage}");
        }
    }
}
