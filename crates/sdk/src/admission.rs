//! The admission stage: its trait and its input.

use crate::{Job, Policy};

/// Keys of a job file, such as `user` or `labels`, with their values.
pub type Defaults = serde_json::Map<String, serde_json::Value>;

/// The stage that decides whether something may be submitted, and with which defaults.
///
/// The manifest's `job_fields` say what the policy sees of a job.
pub trait Admission: Policy {
    /// The keys to fill in where a new job leaves them out. In `policy`, `labels`, `env`, `resources`
    /// and `update`, that is done key by key. `command`, `executor`, `health`, `uris` and `volumes`
    /// cannot be filled in.
    fn defaults(&self, submission: &Submission<'_, Self::Options>) -> Defaults {
        let _ = submission;
        Defaults::new()
    }

    /// Admits the submission, or refuses it with a message for the submitter. The job has the
    /// defaults of every policy in the chain by now.
    fn approve(&self, submission: &Submission<'_, Self::Options>) -> Result<(), String>;
}

/// A new job, a change to a job, or one task of a framework behind the gateway.
#[derive(Debug)]
#[non_exhaustive]
pub struct Submission<'a, Options> {
    /// The job as it would be. A framework's task is a job of the kind `framework`, with one
    /// instance.
    pub job: &'a Job<Options>,
    /// For a change, the job as it is now.
    pub previous: Option<&'a Job<Options>>,
    /// The current time, in milliseconds since the Unix epoch.
    pub now: u64,
}

impl<'a, Options> Submission<'a, Options> {
    /// Creates the submission of a new job, for tests.
    pub fn new(job: &'a Job<Options>) -> Self {
        Self { job, previous: None, now: 0 }
    }
}
