//! Places a job near other jobs, or apart from them: on one host, or wherever an attribute is equal.

mod entry;

use entry::Entry;
use haggle_policy_common::{SoftScore, presence_of};
use haggle_sdk::{Agent, Candidate, Constraint, Field, Interest, Job, JobQuery, Policy, Verdict};
use serde::Deserialize;

/// The most entries of one job. Each needs up to two of the 32 lists that an interest can have.
const MAX_ENTRIES: usize = 16;

#[derive(Deserialize)]
struct Affinity {
    by: Option<Field>,
}

#[derive(Deserialize)]
struct Options {
    #[serde(default, deserialize_with = "entry::entries")]
    near: Vec<Entry>,
    #[serde(default, deserialize_with = "entry::entries")]
    apart: Vec<Entry>,
}

impl Policy for Affinity {
    type Options = Options;

    fn admit(&self, job: &Job<Options>) -> Result<(), String> {
        if job.options.entries().count() > MAX_ENTRIES {
            return Err(format!("`near` and `apart` can have {MAX_ENTRIES} entries together"));
        }
        Ok(())
    }

    fn interest(&self, job: Option<&Job<Options>>) -> Interest {
        let mut interest = Interest::NOTHING;
        let Some(job) = job else { return interest };
        for (index, entry) in job.options.entries().enumerate() {
            let place = self.place(entry);
            let query = JobQuery::default().matching([&entry.job]);
            interest = interest.any_job(&format!("here{index}"), &query.clone().by(place));
            if index < job.options.near.len() && entry.matches(job) {
                interest = interest.any_job(&format!("anywhere{index}"), &query.anywhere());
            }
            interest = presence_of(place, interest);
            interest.scores |= entry.soft;
        }
        interest
    }
}

impl Constraint for Affinity {
    fn check(&self, job: &Job<Options>, candidate: &Candidate<'_>) -> Verdict {
        let mut score = SoftScore::default();
        for (index, entry) in job.options.entries().enumerate() {
            let outcome = self.check_entry(job, candidate.agent, index, entry);
            if entry.soft {
                score.record(outcome.is_ok());
            } else if let Err(reason) = outcome {
                return Verdict::reject(reason);
            }
        }
        score.verdict()
    }
}

impl Affinity {
    /// Checks the entry that is at `index` in [`Options::entries`]. An error is the reason why the
    /// agent does not meet it.
    fn check_entry(
        &self,
        job: &Job<Options>,
        agent: &Agent,
        index: usize,
        entry: &Entry,
    ) -> Result<(), String> {
        let place = self.place(entry);
        if place.of(agent).is_none() {
            return Err(format!("the agent has no {place}"));
        }
        let runs = |list: &str| agent.has_job(&format!("{list}{index}"));
        let (holds, relation) = if index < job.options.near.len() {
            // A job that is to be near its own tasks could never start, so the first is free.
            let is_first = entry.matches(job) && !runs("anywhere");
            (is_first || runs("here"), "near")
        } else {
            (!runs("here"), "apart from")
        };
        if holds { Ok(()) } else { Err(format!("must be {relation} `{}`, by {place}", entry.job)) }
    }

    /// The field whose value is the same for all the agents in one place.
    fn place<'a>(&'a self, entry: &'a Entry) -> &'a Field {
        entry.by.as_ref().or(self.by.as_ref()).unwrap_or(&Field::Hostname)
    }
}

impl Options {
    /// The entries of `near`, and then those of `apart`.
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.near.iter().chain(&self.apart)
    }
}

haggle_sdk::export!(Affinity: constraint);
