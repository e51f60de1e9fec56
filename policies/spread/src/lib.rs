//! Prefers the least crowded agent, which limits what one failure takes with it.

use haggle_policy_common::Packing;
use haggle_sdk::{Candidate, Constraint, Interest, Job, NoOptions, Policy, Verdict};

#[derive(serde::Deserialize)]
struct Spread(Packing);

impl Policy for Spread {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        self.0.interest()
    }
}

impl Constraint for Spread {
    fn check(&self, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
        Verdict::score(
            self.0.crowding(job, candidate, f64::max).map_or(0.0, |crowding| 1.0 - crowding),
        )
    }
}

haggle_sdk::export!(Spread: constraint);
