//! Users' changes to jobs, each of which the live policies check before the scheduler makes it.

use std::sync::Arc;

use haggle_api::{Applied, JobSummary};
use haggle_engine::{Submission, UpdateBasis};
use haggle_input::job::draft_of;
use haggle_model::policy::PolicyError;
use haggle_model::{Draft, JobSpec, Options, RolloutKind};
use haggle_util::RequestError;

use super::PolicyManager;
use crate::actor::{AdmittedJob, JobChange, WithDryRun};
use crate::requester::Requester;

/// The outer error is the daemon's refusal. The inner one is the policies', which may be about one key of a job file.
type Checked<T> = Result<Result<T, PolicyError>, RequestError>;

impl PolicyManager {
    /// Has the live policies check a new job of `requester`'s, and fill in its defaults. What they make of the job
    /// must be within the requester's limits.
    pub async fn admit(
        &self,
        requester: &Requester,
        draft: Arc<dyn Draft>,
    ) -> Checked<AdmittedJob> {
        self.admit_draft(requester, draft.with_owner(requester.name.clone()), None).await
    }

    /// Creates the job that `draft` describes, or changes the job of that name to it.
    pub async fn apply(
        &self,
        requester: &Arc<Requester>,
        draft: Arc<dyn Draft>,
    ) -> Checked<Applied> {
        let _turn = self.job_changes.lock().await;
        let (admitted, change) = match self.basis(requester, draft.job().name.to_string()).await {
            Ok(basis) => {
                let draft = draft
                    .with_defaults(&keys_to_keep(requester, &basis.job, draft.job()))
                    .map_err(RequestError::Unusable)?
                    .with_owner(basis.job.owner.clone());
                (
                    self.admit_draft(requester, draft, Some(&basis)).await?,
                    JobChange::RollOut(basis, RolloutKind::Update),
                )
            }
            Err(RequestError::Missing(_)) => {
                (self.admit(requester, draft).await?, JobChange::Create)
            }
            Err(error) => return Err(error),
        };
        match admitted {
            Ok(job) => Ok(Ok(self.scheduler.change_job(requester, change, job).await?)),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Returns a job to its last good version. It keeps its number of instances.
    pub async fn roll_back_job(
        &self,
        requester: &Arc<Requester>,
        name: String,
    ) -> Result<Applied, RequestError> {
        let _turn = self.job_changes.lock().await;
        let basis = self.basis(requester, name).await?;
        let Some(earlier) = &basis.rollback else {
            let why = format!("job `{}` has no earlier version to go back to", basis.job.name);
            return Err(RequestError::Refused(why));
        };
        let job = Arc::new(JobSpec { instances: basis.job.instances, ..JobSpec::clone(earlier) });
        let admitted = self.admit_as_it_is(requester, job, &basis).await?;
        self.scheduler
            .change_job(requester, JobChange::RollOut(basis, RolloutKind::Rollback), admitted)
            .await
    }

    /// Restarts one instance of a job, or else all of them.
    pub async fn restart_job(
        &self,
        requester: &Arc<Requester>,
        name: String,
        instance: Option<u32>,
    ) -> Result<Applied, RequestError> {
        let _turn = self.job_changes.lock().await;
        let basis = self.basis(requester, name).await?;
        let admitted = self.admit_as_it_is(requester, basis.job.clone(), &basis).await?;
        let change = match instance {
            Some(number) => JobChange::RestartInstance(basis, number),
            None => JobChange::RollOut(basis, RolloutKind::Restart),
        };
        self.scheduler.change_job(requester, change, admitted).await
    }

    /// Sets how many instances a job has, if `requester` may and the admission policies approve.
    pub async fn scale(
        &self,
        requester: &Arc<Requester>,
        name: String,
        instances: u32,
    ) -> Result<WithDryRun<JobSummary>, RequestError> {
        let _turn = self.job_changes.lock().await;
        let (id, previous) = self.scheduler.job_spec(name).await?;
        requester.check_owns_job(&previous)?;
        if instances > previous.instances {
            // The token may have been made anew, with narrower limits, since the job was submitted.
            requester.check_limits(&previous)?;
        }
        let job = Arc::new(JobSpec { instances, ..JobSpec::clone(&previous) });
        let change = Submission::Change { job, previous: previous.clone() };
        let admitted = self.admission.admit(change, None).await??;
        self.scheduler.scale(requester, id, previous, admitted).await
    }

    /// The job with this name as it is, if `requester` may change it.
    async fn basis(
        &self,
        requester: &Requester,
        name: String,
    ) -> Result<UpdateBasis, RequestError> {
        let basis = self.scheduler.update_basis(name).await?;
        requester.check_owns_job(&basis.job)?;
        Ok(basis)
    }

    /// Admits a job from a file, which is to replace the job in `basis` if that is given.
    async fn admit_draft(
        &self,
        requester: &Requester,
        mut draft: Arc<dyn Draft>,
        basis: Option<&UpdateBasis>,
    ) -> Checked<AdmittedJob> {
        // A job that has ended is judged as a new one, so it gets no allowance for being older than a rule.
        let submission = |draft: &Arc<dyn Draft>| match basis.filter(|basis| !basis.has_ended) {
            Some(basis) => Submission::Update { draft: draft.clone(), previous: basis.job.clone() },
            None => Submission::New(draft.clone()),
        };
        let mut admitted = self.admission.admit(submission(&draft), basis).await?;
        // The token's defaults yield to the policies', and the policies must then approve them too.
        // The queue comes first, since it may bring a role.
        for defaults_for in [Requester::default_queue, Requester::default_role_and_user] {
            let defaults = match &admitted {
                Ok(job) => defaults_for(requester, job.spec()),
                // A policy may have refused the job for lacking the very key that the token fills in.
                Err(_) => defaults_for(requester, &self.with_queue_role(draft.job())),
            };
            if !defaults.is_empty() {
                // An admitted job holds up swaps, and a swap that waits would hold up the next admission.
                drop(admitted);
                draft = draft.with_defaults(&defaults).map_err(RequestError::Unusable)?;
                admitted = self.admission.admit(submission(&draft), basis).await?;
            }
        }
        if let Ok(job) = &admitted {
            requester.check_limits(job.spec())?;
        }
        Ok(admitted)
    }

    /// Admits a version that the job in `basis` has had before.
    async fn admit_as_it_is(
        &self,
        requester: &Requester,
        job: Arc<JobSpec>,
        basis: &UpdateBasis,
    ) -> Result<AdmittedJob, RequestError> {
        let submission = if basis.has_ended {
            Submission::New(draft_of(job, None))
        } else {
            Submission::Change { job, previous: basis.job.clone() }
        };
        let admitted = self.admission.admit(submission, Some(basis)).await??;
        requester.check_limits(admitted.spec())?;
        Ok(admitted)
    }

    /// `job` with its queue's role, if it can be in that queue.
    fn with_queue_role(&self, job: &Arc<JobSpec>) -> Arc<JobSpec> {
        job.clone().enrol(&self.queues()).unwrap_or_else(|_| job.clone())
    }
}

/// The keys that a job keeps from its `present` version if the file for its next version, `new`, leaves them out.
///
/// A file with no `instances` must not undo a `job scale`. And the owner's token may have filled in the queue, the
/// role and the user, which an admin's would not: the same file must not make the job run as haggle's own user.
fn keys_to_keep(requester: &Requester, present: &JobSpec, new: &JobSpec) -> Options {
    let mut keys = Options::from_iter([("instances".to_owned(), present.instances.into())]);
    if present.owner.is_none() || present.owner == requester.name {
        return keys;
    }
    let stays_in_queue = new.named_queue.as_ref().is_none_or(|queue| queue == present.queue());
    let kept = [
        ("queue", present.named_queue.as_ref().map(|queue| queue.as_str())),
        ("role", present.placement.role.as_deref().filter(|_| stays_in_queue)),
        ("user", present.template.command.user.as_deref()),
    ];
    keys.extend(kept.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))));
    keys
}
