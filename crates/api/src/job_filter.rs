//! Choosing which jobs to list.

use haggle_model::JobState;
use serde::de::IntoDeserializer;
use serde::de::value::Error as ValueError;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// The header that says how many jobs match a filter, before its `offset` and `limit`.
pub const TOTAL: &str = "haggle-total";

/// The query of a request to list jobs. A job is listed if it matches every key that is given.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    /// Words, each of which must be in the job's name, task name, kind, state, owner or queue, in any case.
    pub search: Option<String>,
    /// States, separated by commas.
    pub state: Option<String>,
    /// The job's queue.
    pub queue: Option<String>,
    /// The name of the token that the job was submitted with.
    pub owner: Option<String>,
    /// Whether the job has ended.
    pub ended: Option<bool>,
    /// Whether some of the job's instances wait for an offer.
    pub waiting: Option<bool>,
    /// Whether the job has a `problem`, and has either not ended or ended within the last hour.
    pub trouble: Option<bool>,
    /// Which jobs come first, by when they were submitted. The default is `oldest`.
    #[param(inline)]
    pub order: Option<JobOrder>,
    /// How many matching jobs to skip.
    pub offset: Option<usize>,
    /// The most jobs to list. By default there is no limit.
    pub limit: Option<usize>,
}

/// Which jobs come first in a list.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobOrder {
    /// The first to be submitted.
    Oldest,
    /// The last to be submitted.
    Newest,
}

impl JobFilter {
    /// The states that the filter names. The error says which word is not one.
    pub fn states(&self) -> Result<Vec<JobState>, String> {
        let words = self.state.iter().flat_map(|states| states.split(',')).map(str::trim);
        let states = words.filter(|word| !word.is_empty()).map(|word| {
            JobState::deserialize(word.into_deserializer())
                .map_err(|error: ValueError| error.to_string().replace("variant", "state"))
        });
        states.collect()
    }
}
