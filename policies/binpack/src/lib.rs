//! Prefers the most crowded agent that fits, which keeps others free for large tasks.

use haggle_policy_common::Packing;
use haggle_sdk::{Candidate, Constraint, Interest, Job, NoOptions, Policy, Verdict};

#[derive(serde::Deserialize)]
struct Binpack(Packing);

impl Policy for Binpack {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        self.0.interest()
    }
}

impl Constraint for Binpack {
    fn check(&self, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
        // An agent that is full in one resource only has the others stranded.
        Verdict::score(self.0.crowding(job, candidate, f64::min).unwrap_or(0.0))
    }
}

haggle_sdk::export!(Binpack: constraint);
