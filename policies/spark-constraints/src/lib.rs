//! Spark's attribute constraints: `rack:a,b;ssd:`.

use haggle_policy_common::{Rules, share};
use haggle_sdk::{Candidate, Constraint, Interest, Job, Policy, Verdict};

/// Both the settings and a job's keys.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct SparkConstraints {
    constraints: Rules,
    soft_constraints: Rules,
}

impl Policy for SparkConstraints {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        let both = || [self].into_iter().chain(job.map(|job| &job.options));
        let rules = both().flat_map(|it| it.constraints.0.iter().chain(&it.soft_constraints.0));
        let interest = Interest::NOTHING.attributes(rules.map(|rule| &rule.name));
        Interest { scores: both().any(|it| !it.soft_constraints.0.is_empty()), ..interest }
    }
}

impl Constraint for SparkConstraints {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        let (both, agent) = ([self, &job.options], candidate.agent);
        match both.iter().flat_map(|it| &it.constraints.0).find(|rule| !rule.holds(agent)) {
            Some(rule) => Verdict::reject(rule.reason.clone()),
            None => share(
                both.iter().flat_map(|it| &it.soft_constraints.0).map(|rule| rule.holds(agent)),
            ),
        }
    }
}

haggle_sdk::export!(SparkConstraints: constraint);
