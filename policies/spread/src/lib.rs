//! Prefers the least crowded agent, so that the failure of one agent takes down fewer tasks.

use haggle_policy_common::Packing;
use haggle_sdk::{Candidate, Constraint, Interest, Job, NoOptions, Policy, Verdict};

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Spread {
    packing: Packing,
}

impl Policy for Spread {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        self.packing.interest()
    }
}

impl Constraint for Spread {
    fn check(&self, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
        // Score by the most crowded resource, which is the first to run out.
        let crowding = self.packing.crowding(job, candidate, f64::max);
        Verdict::score(crowding.map_or(0.0, |crowding| 1.0 - crowding))
    }
}

haggle_sdk::export!(Spread: constraint);
