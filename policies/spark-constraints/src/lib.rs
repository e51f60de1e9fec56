//! Filters and scores agents by Spark's attribute constraints, such as `rack:a,b;ssd:`.

use haggle_policy_common::{Rules, SoftScore};
use haggle_sdk::{Candidate, Constraint, Interest, Job, Policy, Verdict};

/// The policy's settings, and also a job's options. A job is subject to the constraints of both.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct SparkConstraints {
    /// Constraints that an agent must meet.
    constraints: Rules,
    /// Constraints that raise an agent's score.
    soft_constraints: Rules,
}

impl Policy for SparkConstraints {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        let interest = self.add_inputs(Interest::NOTHING);
        match job {
            Some(job) => job.options.add_inputs(interest),
            None => interest,
        }
    }
}

impl Constraint for SparkConstraints {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        for rule in self.constraints.iter().chain(job.options.constraints.iter()) {
            if !rule.holds(candidate.agent) {
                return Verdict::reject(rule.reason.clone());
            }
        }
        let mut score = SoftScore::default();
        for rule in self.soft_constraints.iter().chain(job.options.soft_constraints.iter()) {
            score.record(rule.holds(candidate.agent));
        }
        score.verdict()
    }
}

haggle_sdk::export!(SparkConstraints: constraint);

impl SparkConstraints {
    /// Adds to `interest` the attributes that these constraints read.
    fn add_inputs(&self, mut interest: Interest) -> Interest {
        interest.scores |= !self.soft_constraints.is_empty();
        let rules = self.constraints.iter().chain(self.soft_constraints.iter());
        interest.attributes(rules.map(|rule| &rule.name))
    }
}
