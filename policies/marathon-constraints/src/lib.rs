//! Filters and scores agents by Marathon's placement constraints, such as
//! `[["hostname", "UNIQUE"], ["rack", "GROUP_BY", 3]]`.
//!
//! [`placement`] parses a list of constraints, and [`rule`] evaluates one. `LIKE` and `UNLIKE` take
//! Java's regular expressions, which [`syntax`], [`class`] and [`pattern`] implement.

mod class;
mod pattern;
mod placement;
mod rule;
mod syntax;

use haggle_policy_common::SoftScore;
use haggle_sdk::{Candidate, Constraint, Interest, Job, Policy, Verdict};
use placement::Placement;

/// The policy's settings, and also a job's options. A job is subject to the constraints of both.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Marathon {
    /// Constraints that an agent must meet.
    placement: Placement,
    /// Constraints that raise an agent's score.
    soft_placement: Placement,
}

impl Policy for Marathon {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        let interest = self.add_inputs(Interest::NOTHING);
        match job {
            Some(job) => job.options.add_inputs(interest),
            None => interest,
        }
    }
}

impl Constraint for Marathon {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        for rule in self.placement.iter().chain(job.options.placement.iter()) {
            if !rule.holds(candidate) {
                return Verdict::reject(rule.reason.clone());
            }
        }
        let mut score = SoftScore::default();
        for rule in self.soft_placement.iter().chain(job.options.soft_placement.iter()) {
            score.record(rule.holds(candidate));
        }
        score.verdict()
    }
}

haggle_sdk::export!(Marathon: constraint);

impl Marathon {
    /// Adds to `interest` the inputs that these constraints read.
    fn add_inputs(&self, mut interest: Interest) -> Interest {
        for rule in self.placement.iter().chain(self.soft_placement.iter()) {
            interest = rule.add_inputs(interest);
        }
        interest.scores |= !self.soft_placement.is_empty();
        interest
    }
}
