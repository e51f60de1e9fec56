//! What a case expects to become of a job, an offer, a holding or a review of preemption.

use std::sync::Arc;

use haggle_engine::{HoldingInfo, Outcome};
use haggle_input::job::draft_of_keys;
use haggle_mesos::call::DEFAULT_REFUSAL;
use haggle_model::policy::PolicyError;
use haggle_model::{Draft, HoldingId, JobSpec, Options, Quantities};
use haggle_sim::flags;
use serde::Deserialize;
use serde_json::{Value, json};

/// The `expect` table of an offer in `cases.toml`. A key that is left out is not checked.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OfferExpectation {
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

/// The `expect` table of a job. Without one, the job must only be admitted.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JobExpectation {
    /// Words that the job is refused with.
    refused: Option<String>,
    /// All the keys that are filled in.
    filled: Option<Options>,
}

/// The `expect` table of a holding.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HoldingExpectation {
    /// What is left of the holding after the review.
    keeps: Option<String>,
}

/// The `expect` table of a round, which is about the review of preemption that follows its offers.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReviewExpectation {
    /// The job of each task that is preempted, in any order.
    preempted: Option<Vec<String>>,
    /// The hostname of each agent that is kept, in any order.
    kept: Option<Vec<String>>,
}

impl ReviewExpectation {
    /// Compares the jobs of the `preempted` tasks, and the hostnames of the `kept` agents, with those expected.
    pub(crate) fn check(&self, preempted: Vec<String>, kept: Vec<String>) -> Result<(), String> {
        for (key, expected, mut actual) in
            [("preempted", &self.preempted, preempted), ("kept", &self.kept, kept)]
        {
            let Some(mut expected) = expected.clone() else { continue };
            expected.sort();
            actual.sort();
            if expected != actual {
                return Err(format!("expected {expected:?} to be {key}, and got {actual:?}"));
            }
        }
        Ok(())
    }
}

impl JobExpectation {
    /// Checks that `draft` was admitted or refused as expected, and got the expected defaults.
    pub(crate) fn check(
        &self,
        draft: &dyn Draft,
        admitted: &Result<Arc<JobSpec>, PolicyError>,
    ) -> Result<(), String> {
        let name = &draft.job().name;
        let job = match (admitted, &self.refused) {
            (Ok(job), None) => job,
            (Ok(_), Some(words)) => {
                return Err(format!(
                    "job `{name}` is admitted, and should be refused with `{words}`"
                ));
            }
            // A fault refuses a job too, but it is never what a case asks for.
            (Err(error), Some(words))
                if !matches!(error, PolicyError::AdmissionFault(_))
                    && error.to_string().contains(words.as_str()) =>
            {
                return Ok(());
            }
            (Err(error), Some(words)) => {
                return Err(format!(
                    "job `{name}` should be refused with `{words}`, and got: {error}"
                ));
            }
            (Err(error), None) => return Err(format!("job `{name}` is refused: {error}")),
        };
        let Some(filled) = &self.filled else { return Ok(()) };
        let mut keys = draft.keys().cloned().unwrap_or_default();
        for (key, value) in filled.clone() {
            match (keys.entry(key).or_default(), value) {
                (Value::Object(own), Value::Object(more)) => own.extend(more),
                (own, value) => *own = value,
            }
        }
        let expected =
            draft_of_keys(keys).map_err(|error| format!("job `{name}`: `filled`: {error:#}"))?;
        if expected.job() != job {
            return Err(format!(
                "job `{name}` should have {} filled in, and is {}",
                json!(filled),
                job.summary()
            ));
        }
        Ok(())
    }
}

impl HoldingExpectation {
    /// Checks that a review with these `trims` leaves the expected part of `holding`.
    pub(crate) fn check(
        &self,
        holding: &HoldingInfo,
        trims: &[(HoldingId, Quantities)],
    ) -> Result<(), String> {
        let Some(expected) = &self.keeps else { return Ok(()) };
        let mut kept = holding.keeps.clone();
        for (_, most) in trims.iter().filter(|(id, _)| *id == holding.id) {
            for (name, amount) in &mut kept {
                *amount = most.get(name).copied().unwrap_or_default().min(*amount);
            }
        }
        kept.retain(|_, amount| !amount.is_zero());
        if kept == quantities(&expected.split_whitespace().collect::<Vec<_>>().join(";"))? {
            return Ok(());
        }
        let kept: Vec<String> =
            kept.iter().map(|(name, amount)| format!("{name}:{amount}")).collect();
        Err(format!(
            "the holding on {} should keep `{expected}`, and keeps `{}`",
            holding.agent.hostname,
            kept.join(";")
        ))
    }
}

impl OfferExpectation {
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
    let mut expected: Vec<&str> =
        expected.split([' ', ';']).filter(|entry| !entry.is_empty()).collect();
    let mut actual: Vec<&str> =
        actual.iter().flat_map(|(_, resources)| resources.split(' ')).collect();
    expected.sort_unstable();
    actual.sort_unstable();
    expected == actual
}

/// Reads scalar resources such as `cpus:1;mem:512`.
pub(crate) fn quantities(text: &str) -> Result<Quantities, String> {
    let mut quantities = Quantities::new();
    for resource in flags::resources(text)?.resources() {
        let amount = resource.amount().map_err(|error| error.to_string())?;
        *quantities.entry(resource.name.to_string()).or_default() += amount.scalar();
    }
    quantities.retain(|_, amount| !amount.is_zero());
    Ok(quantities)
}
