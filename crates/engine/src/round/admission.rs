//! The admission stage: whether something may be submitted, and with which defaults.

use std::sync::Arc;

use haggle_model::policy::{Policies, PolicyError, PolicyMessage, Stage};
use haggle_model::{Draft, JobSpec, QueueError, Timestamp};

use super::{Planner, Runners};
use crate::reason::Cause;
use crate::runner::{PolicyUsage, RoundShape};

/// What a user asks haggle to take on.
#[derive(Clone, Debug)]
pub enum Submission {
    /// A new job or Spark driver.
    New(Arc<dyn Draft>),
    /// A new file for a job that is on record. It gets defaults as a new job does.
    Update {
        /// The job as the file has it.
        draft: Arc<dyn Draft>,
        /// The job as it is.
        previous: Arc<JobSpec>,
    },
    /// A change to a job that is on record, which needs no defaults: scaling it, or rolling it back.
    Change {
        /// The job as it would be.
        job: Arc<JobSpec>,
        /// The job as it is.
        previous: Arc<JobSpec>,
    },
}

/// What the admission policies have decided about a [`Submission`].
#[derive(Debug)]
pub struct AdmissionResult {
    /// The job, with the defaults that were filled in.
    pub(super) job: Arc<JobSpec>,
    pub(super) refusal: Option<Refusal>,
    pub(super) policy_usage: Vec<PolicyUsage>,
}

/// Why a submission is not admitted.
#[derive(Clone, Debug)]
pub(super) enum Refusal {
    /// A policy refuses it, or fills in defaults that make it invalid.
    Rule(PolicyMessage),
    /// A policy has faulted.
    Fault(PolicyMessage),
    /// The job cannot be in its queue.
    Queue(QueueError),
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Rule(message) => Self::Admission(message),
            Refusal::Fault(message) => Self::Fault(message),
            Refusal::Queue(error) => Self::Queue(error.to_string().into()),
        }
    }
}

impl Submission {
    /// The job as it was submitted.
    pub fn job(&self) -> &Arc<JobSpec> {
        match self {
            Self::New(draft) | Self::Update { draft, .. } => draft.job(),
            Self::Change { job, .. } => job,
        }
    }

    /// The job on record that this would replace.
    pub fn previous(&self) -> Option<&Arc<JobSpec>> {
        match self {
            Self::New(_) => None,
            Self::Update { previous, .. } | Self::Change { previous, .. } => Some(previous),
        }
    }
}

impl AdmissionResult {
    /// The job with its defaults, or why it is refused.
    pub fn into_job(self) -> Result<Arc<JobSpec>, PolicyError> {
        match self.refusal {
            Some(Refusal::Rule(message)) => Err(PolicyError::NotAdmitted(message)),
            Some(Refusal::Fault(message)) => Err(PolicyError::AdmissionFault(message)),
            Some(Refusal::Queue(error)) => Err(error.into()),
            None => Ok(self.job),
        }
    }

    /// The cost of each policy that ran or faulted.
    pub fn policy_usage(&self) -> &[PolicyUsage] {
        &self.policy_usage
    }
}

impl Planner {
    /// Takes a new job through the admission stage, and then has the other stages
    /// [check](Self::check_job) it. Returns the job with its defaults.
    pub fn admit(
        &mut self,
        policies: &Policies,
        now: Timestamp,
        draft: Arc<dyn Draft>,
    ) -> Result<Arc<JobSpec>, PolicyError> {
        let job = self.review_submission(policies, now, &Submission::New(draft)).into_job()?;
        self.check_job(policies, &job)?;
        Ok(job)
    }

    /// Runs the admission stage on `submission`. Every policy fills in its defaults before any is asked
    /// for approval, so that no policy's defaults escape another's rules. A new job gets its queue's role in between.
    pub fn review_submission(
        &mut self,
        policies: &Policies,
        now: Timestamp,
        submission: &Submission,
    ) -> AdmissionResult {
        self.runners.begin_round(policies, RoundShape::ONE_JOB);
        let enrol = |job: Arc<JobSpec>| job.enrol(policies.queues()).map_err(Refusal::Queue);
        let job = match submission {
            Submission::New(draft) | Submission::Update { draft, .. } => {
                fill_defaults(&mut self.runners, now, draft.clone()).and_then(enrol)
            }
            Submission::Change { job, previous } if job.queue() != previous.queue() => {
                enrol(job.clone())
            }
            Submission::Change { job, .. } => Ok(job.clone()),
        };
        let previous = submission.previous().map(|previous| &**previous);
        let (job, refusal) = match job {
            Ok(job) => {
                let refusal = approve(&mut self.runners, now, &job, previous).err();
                (job, refusal)
            }
            Err(fault) => (submission.job().clone(), Some(fault)),
        };
        AdmissionResult { job, refusal, policy_usage: self.runners.usage() }
    }
}

/// Asks each admission policy to approve `job`, and returns the first refusal or fault.
pub(super) fn approve(
    runners: &mut Runners,
    now: Timestamp,
    job: &JobSpec,
    previous: Option<&JobSpec>,
) -> Result<(), Refusal> {
    for runner in runners.chain(Stage::Admission) {
        if runner.policy.applies_to(job) {
            runner.approve(now, job, previous).map_err(Refusal::Fault)?.map_err(Refusal::Rule)?;
        }
    }
    Ok(())
}

/// Lets each admission policy in turn fill in what `draft` still leaves out.
fn fill_defaults(
    runners: &mut Runners,
    now: Timestamp,
    mut draft: Arc<dyn Draft>,
) -> Result<Arc<JobSpec>, Refusal> {
    for runner in runners.chain(Stage::Admission) {
        if !runner.policy.applies_to(draft.job()) {
            continue;
        }
        let defaults = runner.defaults(now, draft.job()).map_err(Refusal::Fault)?;
        if !defaults.is_empty() {
            // This is no fault, since it may be the job's own keys that clash with the defaults.
            draft = draft.with_defaults(&defaults).map_err(|why| {
                Refusal::Rule(
                    runner.policy.message(&format!("the defaults do not suit the job: {why}")),
                )
            })?;
        }
    }
    Ok(draft.job().clone())
}
