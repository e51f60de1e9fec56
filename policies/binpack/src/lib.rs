//! Prefers the most crowded agent that fits, which keeps others free for large tasks.

use haggle_policy_common::Packing;
use haggle_sdk::{Candidate, Constraint, Interest, Job, NoOptions, Policy, Verdict};

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Binpack {
    packing: Packing,
}

impl Policy for Binpack {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        self.packing.interest()
    }
}

impl Constraint for Binpack {
    fn check(&self, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
        // Score by the least crowded resource: filling only one resource would strand the others.
        let crowding = self.packing.crowding(job, candidate, f64::min);
        Verdict::score(crowding.unwrap_or(0.0))
    }
}

haggle_sdk::export!(Binpack: constraint);
