//! Measuring how crowded an agent is, for `binpack` and `spread`.

use haggle_resources::Scalar;
use haggle_sdk::{Candidate, Count, Field, Interest, Job, NoOptions};
use serde::Deserialize;

use crate::presence_of;

/// The settings of `binpack` and `spread`, which choose how an agent's crowding is measured.
#[derive(Deserialize)]
#[serde(try_from = "Settings")]
pub enum Packing {
    /// By the fraction of these resources' free amounts that the task would take.
    Resources(Vec<String>),
    /// By how many of the job's tasks are on agents with the same value of this field.
    Field(Field, Count),
}

/// The settings as the operator wrote them. At most one of the two may be set.
#[derive(Deserialize)]
struct Settings {
    resources: Option<Vec<String>>,
    attribute: Option<Field>,
}

impl TryFrom<Settings> for Packing {
    type Error = &'static str;

    fn try_from(settings: Settings) -> Result<Self, Self::Error> {
        match (settings.resources, settings.attribute) {
            (None, None) => Ok(Self::Resources(vec!["cpus".to_owned(), "mem".to_owned()])),
            (None, Some(field)) => {
                let tasks = Count::TASKS.by(&field);
                Ok(Self::Field(field, tasks))
            }
            (Some(names), None) if names.is_empty() => Err("`resources` must name at least one"),
            (Some(names), None) => Ok(Self::Resources(names)),
            (Some(_), Some(_)) => {
                Err("set `resources` or `attribute`; for both, mount the policy twice")
            }
        }
    }
}

impl Packing {
    /// The inputs that [`Self::crowding`] reads.
    pub fn interest(&self) -> Interest {
        match self {
            Self::Resources(names) => Interest::NOTHING.resources(names).scores(),
            Self::Field(field, tasks) => {
                presence_of(field, Interest::NOTHING.count(tasks).scores())
            }
        }
    }

    /// How crowded the candidate is, from 0 for an empty agent to 1 for a full one. Returns `None`
    /// if crowding is measured by a field that the agent does not have.
    ///
    /// With several resources, `combine` reduces their crowding to one number.
    pub fn crowding(
        &self,
        job: &Job<NoOptions>,
        candidate: &Candidate<'_>,
        combine: fn(f64, f64) -> f64,
    ) -> Option<f64> {
        match self {
            Self::Resources(names) => {
                names.iter().map(|name| fraction_needed(name, job, candidate)).reduce(combine)
            }
            Self::Field(field, tasks) => {
                field.of(candidate.agent)?;
                let tasks = candidate.count(tasks) as f64;
                Some(tasks / (tasks + 1.0))
            }
        }
    }
}

/// The fraction of the offer's free `resource` that one task needs, at most 1. This stands in for
/// the agent's utilisation, since an offer does not say how large its agent is.
fn fraction_needed(resource: &str, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> f64 {
    let needed = match job.least(resource) {
        // A job that names no amount is treated as needing one unit, so that agents still differ.
        0 => Scalar::ONE.get(),
        needed => needed,
    };
    let free = candidate.free(resource).unwrap_or(0);
    needed as f64 / free.max(needed) as f64
}
