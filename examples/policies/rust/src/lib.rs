use haggle_sdk::{Candidate, Constraint, Interest, Job, NoOptions, Policy, Verdict};

#[derive(serde::Deserialize)]
struct SpareGpus {}

impl Policy for SpareGpus {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING.resources(["gpus"])
    }
}

impl Constraint for SpareGpus {
    fn check(&self, job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
        match (job.least("gpus"), candidate.free("gpus")) {
            (0, Some(1..)) => Verdict::reject("the agent is kept for tasks that need its gpus"),
            _ => Verdict::PASS,
        }
    }
}

haggle_sdk::export!(SpareGpus: constraint);
