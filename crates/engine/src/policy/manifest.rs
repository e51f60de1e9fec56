use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text;

/// What a policy says about itself, readable without compiling it. Unknown keys are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of this format.
    pub manifest: u32,
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// One line on what it does.
    #[serde(default)]
    pub description: String,
    /// The stages that it serves.
    pub stages: Vec<Stage>,
    /// The settings that it takes, each with a line of help.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The keys that it reads from a job's `[policy]` table, each with a line of help.
    #[serde(default)]
    pub job_keys: BTreeMap<String, String>,
    /// What else it must see of a job. Jobs that agree on what it sees share its answers.
    #[serde(default)]
    pub job_fields: Vec<JobField>,
    /// Whether, in a chain, it has nothing to say until a setting or one of its job keys is given.
    /// It is not even compiled before then.
    #[serde(default)]
    pub silent_by_default: bool,
}

/// A part of a job that a policy sees only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobField {
    /// Its name.
    Name,
    /// Its role, priority and needs.
    Demand,
}

/// One of the four questions that policies answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// May this job run on this agent, and how well does it fit?
    Constraint,
    /// Which slices of the offer does the task take?
    Partition,
    /// For how long is this offer refused?
    Decline,
    /// What is reserved or released on this agent?
    Reservation,
}

impl Stage {
    /// All four.
    pub const ALL: [Self; 4] =
        [Self::Constraint, Self::Partition, Self::Decline, Self::Reservation];

    /// Its name in the WIT, in files and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Constraint => "constraint",
            Self::Partition => "partition",
            Self::Decline => "decline",
            Self::Reservation => "reservation",
        }
    }

    /// Whether it takes any number of policies, rather than exactly one.
    pub const fn is_chain(self) -> bool {
        matches!(self, Self::Constraint | Self::Reservation)
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|stage| stage.name() == name).ok_or_else(|| {
            format!(
                "`{name}` is not a stage; {}",
                text::suggestion(name, Self::ALL.map(Self::name))
            )
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
