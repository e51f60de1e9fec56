use haggle_sdk::{Candidate, Field, Interest, Job, NoOptions};
use serde::Deserialize;

/// The settings of `binpack` and of `spread`: what makes an agent crowded.
#[derive(Deserialize)]
#[serde(try_from = "Settings")]
pub enum Packing {
    /// How much of these resources' free amounts the task would take.
    Resources(Vec<String>),
    /// How many of the job's tasks share the agent's value of this.
    Field(Field),
}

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
            (None, Some(field)) => Ok(Self::Field(field)),
            (Some(names), None) if names.is_empty() => Err("`resources` must name at least one"),
            (Some(names), None) => Ok(Self::Resources(names)),
            (Some(_), Some(_)) => {
                Err("set `resources` or `attribute`; for both, mount the policy twice")
            }
        }
    }
}

impl Packing {
    /// What [`Self::crowding`] needs to see.
    pub fn interest(&self) -> Interest {
        match self {
            Self::Resources(names) => Interest::NOTHING.resources(names).scores(),
            Self::Field(field) => Interest::NOTHING.field(field).placements().scores(),
        }
    }

    /// From 0 for an empty agent to 1 for a full one, with several resources' shares made one by
    /// `pick`. `None` for an agent that lacks the attribute.
    pub fn crowding(
        &self,
        job: &Job<NoOptions>,
        candidate: &Candidate<'_>,
        pick: fn(f64, f64) -> f64,
    ) -> Option<f64> {
        match self {
            // An offer does not say how large its agent is, so this goes by what is free.
            Self::Resources(names) => {
                let share = |name: &String| {
                    let need = Some(job.least(name)).filter(|&need| need > 0).unwrap_or(1000);
                    need as f64 / candidate.free(name).unwrap_or(0).max(need) as f64
                };
                names.iter().map(share).reduce(pick)
            }
            Self::Field(field) => {
                let tasks = f64::from(candidate.tally(field).count(&field.of(candidate.agent)?));
                Some(tasks / (tasks + 1.0))
            }
        }
    }
}
