//! Marathon's placement constraints: `[["hostname", "UNIQUE"], ["rack", "GROUP_BY", 3]]`.

mod rule;

use haggle_policy_common::share;
use haggle_sdk::{Candidate, Constraint, Interest, Job, Policy, Verdict};
use rule::Rule;

/// Both the settings and a job's keys.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Marathon {
    placement: Vec<Rule>,
    soft_placement: Vec<Rule>,
}

impl Policy for Marathon {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        let both = || [self].into_iter().chain(job.map(|job| &job.options));
        let rules = || both().flat_map(|it| it.placement.iter().chain(&it.soft_placement));
        Interest {
            placements: rules().any(Rule::counts_placements),
            scores: both().any(|it| !it.soft_placement.is_empty()),
            ..rules().fold(Interest::NOTHING, |interest, rule| interest.field(&rule.field))
        }
    }
}

impl Constraint for Marathon {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        let both = [self, &job.options];
        match both.iter().flat_map(|it| &it.placement).find(|rule| !rule.holds(candidate)) {
            Some(rule) => Verdict::reject(rule.reason.clone()),
            None => share(
                both.iter().flat_map(|it| &it.soft_placement).map(|rule| rule.holds(candidate)),
            ),
        }
    }
}

haggle_sdk::export!(Marathon: constraint);
