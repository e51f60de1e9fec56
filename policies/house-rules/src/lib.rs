//! Fills in defaults, and refuses submissions that break CEL rules.

use haggle_policy_expressions::{Condition, Data, Inputs};
use haggle_sdk::{Admission, Defaults, Interest, Job, NoOptions, Policy, Submission};
use serde::Deserialize;

#[derive(Deserialize)]
struct HouseRules {
    #[serde(default)]
    defaults: Defaults,
    #[serde(default)]
    require: Vec<Requirement>,
    #[serde(skip)]
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `rule` and a `message`")]
struct Requirement {
    rule: Condition,
    message: Option<String>,
}

impl Policy for HouseRules {
    type Options = NoOptions;

    fn validate(&self) -> Result<(), String> {
        match self.require.iter().position(|requirement| requirement.rule.needs_candidate()) {
            Some(index) => Err(format!(
                "`require[{index}].rule`: a submission has no `agent`, `placements` or \
                 `job.waited`; a rule about those belongs in the `where` of `cel`"
            )),
            None => Ok(()),
        }
    }

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        let rules = self.require.iter().map(|requirement| &requirement.rule);
        rules.fold(Interest::NOTHING, |interest, rule| rule.add_inputs(interest))
    }

    fn set_data(&mut self, json: &str) -> Result<(), String> {
        self.data = Some(haggle_sdk::parse_data(json)?);
        Ok(())
    }
}

impl Admission for HouseRules {
    fn defaults(&self, _submission: &Submission<'_, NoOptions>) -> Defaults {
        self.defaults.clone()
    }

    fn approve(&self, submission: &Submission<'_, NoOptions>) -> Result<(), String> {
        let Submission { job, previous, now, .. } = *submission;
        let inputs = |job| Inputs { job, candidate: None, now, data: self.data.as_ref() };
        // A job that is older than a rule can always be scaled down, though it still breaks the rule.
        let scaled_down_from = previous.filter(|previous| only_scales_down(previous, job));

        let mut messages = Vec::new();
        for requirement in &self.require {
            let Err(message) = requirement.check(&inputs(job)) else { continue };
            if scaled_down_from.is_none_or(|previous| requirement.check(&inputs(previous)).is_ok())
            {
                messages.push(message);
            }
        }
        if messages.is_empty() { Ok(()) } else { Err(messages.join("; ")) }
    }
}

impl Requirement {
    /// An error is the message for the submitter. A rule that cannot be evaluated is broken.
    fn check(&self, inputs: &Inputs<'_, NoOptions>) -> Result<(), String> {
        let source = self.rule.source();
        let message = || self.message.clone().unwrap_or_else(|| format!("needs `{source}`"));
        match self.rule.evaluate(inputs).answer {
            Ok(true) => Ok(()),
            Ok(false) => Err(message()),
            Err(error) => Err(format!("{} ({error})", message())),
        }
    }
}

/// Whether `job` is `previous` with no more instances, and with nothing else that a rule sees changed.
fn only_scales_down(previous: &Job<NoOptions>, job: &Job<NoOptions>) -> bool {
    job.instances <= previous.instances
        && (&job.demand, &job.max) == (&previous.demand, &previous.max)
        && (&job.user, &job.image, &job.labels)
            == (&previous.user, &previous.image, &previous.labels)
        && (&job.queue, job.preemptible) == (&previous.queue, previous.preemptible)
}

haggle_sdk::export!(HouseRules: admission);
