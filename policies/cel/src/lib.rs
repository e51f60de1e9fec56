//! Filters and scores agents by CEL expressions over `agent`, `job` and `placements`.
//!
//! Start with [`expression`], which has the two kinds of expression that a user writes. [`program`]
//! compiles and runs them, and [`variables`] builds the values that they read.

mod expression;
mod functions;
mod presence;
mod program;
mod references;
mod tree;
mod variables;

use expression::{Filter, Score};
use haggle_sdk::{Candidate, Constraint, Interest, Job, Policy, Verdict};

/// The policy's settings, and also a job's options. A job is subject to the expressions of both.
#[derive(serde::Deserialize)]
struct Cel {
    #[serde(rename = "where")]
    filter: Option<Filter>,
    score: Option<Score>,
}

impl Policy for Cel {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        let job_filter = job.and_then(|job| job.options.filter.as_ref());
        let job_score = job.and_then(|job| job.options.score.as_ref());
        let mut interest = Interest::NOTHING;
        for filter in self.filter.iter().chain(job_filter) {
            interest = filter.add_inputs(interest);
        }
        for score in self.score.iter().chain(job_score) {
            interest = score.add_inputs(interest).scores();
        }
        interest
    }
}

impl Constraint for Cel {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        for filter in self.filter.iter().chain(&job.options.filter) {
            if let Err(reason) = filter.check(job, candidate) {
                return Verdict::reject(reason);
            }
        }
        // A score only ranks agents, so one that fails adds nothing rather than reject the agent.
        let scores = self.score.iter().chain(&job.options.score);
        Verdict::score(scores.filter_map(|score| score.evaluate(job, candidate)).sum())
    }
}

haggle_sdk::export!(Cel: constraint);
