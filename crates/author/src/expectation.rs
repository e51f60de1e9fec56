//! What a case expects to become of one offer.

use haggle_engine::Outcome;
use haggle_mesos::call::DEFAULT_REFUSAL;
use serde::Deserialize;

/// The `expect` table of an offer in `cases.toml`. A key that is left out is not checked.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expectation {
    /// The job of each task that is launched, in order.
    tasks: Option<Vec<String>>,
    /// The resources that those tasks take, in any order.
    takes: Option<String>,
    /// The resources that are reserved, in any order.
    reserves: Option<String>,
    /// Words that the reason for declining the offer contains.
    reason: Option<String>,
    refuse_seconds: Option<f64>,
}

impl Expectation {
    /// Describes the first expectation that `outcome` does not meet, in words that follow "expected".
    pub(crate) fn first_unmet(&self, outcome: &Outcome) -> Option<String> {
        if let Some(jobs) = &self.tasks
            && !jobs.iter().eq(outcome.tasks.iter().map(|(job, _)| job))
        {
            return Some(format!("the tasks {jobs:?}"));
        }
        if let Some(resources) = &self.takes
            && !are_same_resources(resources, &outcome.tasks)
        {
            return Some(format!("tasks that take `{resources}`"));
        }
        if let Some(resources) = &self.reserves
            && !are_same_resources(resources, &outcome.changes)
        {
            return Some(format!("`{resources}` to be reserved"));
        }
        if let Some(words) = &self.reason
            && !outcome.message.as_ref().is_some_and(|message| message.contains(words.as_str()))
        {
            return Some(format!("a reason with `{words}`"));
        }
        let actual_seconds = outcome
            .refuse_ms
            .map_or(DEFAULT_REFUSAL.as_secs_f64(), |millis| millis as f64 / 1000.0);
        if let Some(seconds) = self.refuse_seconds
            && seconds != actual_seconds
        {
            return Some(format!("a refusal of {seconds}s"));
        }
        None
    }
}

/// Whether `expected` lists the same resources as `actual`, in any order. Each entry of `actual` is
/// a task or an operation: its name, and its resources spelled out.
fn are_same_resources(expected: &str, actual: &[(String, String)]) -> bool {
    let mut expected: Vec<&str> = expected.split_whitespace().collect();
    let mut actual: Vec<&str> =
        actual.iter().flat_map(|(_, resources)| resources.split(' ')).collect();
    expected.sort_unstable();
    actual.sort_unstable();
    expected == actual
}
