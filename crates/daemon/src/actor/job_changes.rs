//! Applying a job file, rolling a job back, and restarting it.

use haggle_api::{Applied, ApplyOutcome};
use haggle_engine::{UpdateBasis, UpdateOutcome};
use haggle_model::{JobSpec, RolloutKind, Timestamp};
use haggle_util::RequestError;

use super::user_commands::job_error;
use super::{AdmittedJob, SchedulerActor, views};
use crate::audit::Action;
use crate::requester::Requester;

/// What to do with an admitted job. A change to a job on record has the job as it was when the change was checked.
pub(crate) enum JobChange {
    /// Add it, since no job has its name.
    Create,
    /// Put it in place of the job of its name, with a rollout of this kind if one is needed.
    RollOut(UpdateBasis, RolloutKind),
    /// Restart the instance with this number.
    RestartInstance(UpdateBasis, u32),
}

impl JobChange {
    fn action(&self) -> Action {
        match self {
            Self::Create | Self::RollOut(_, RolloutKind::Update) => Action::JobApply,
            Self::RollOut(_, RolloutKind::Rollback) => Action::JobRollback,
            Self::RollOut(_, RolloutKind::Restart) | Self::RestartInstance(..) => {
                Action::JobRestart
            }
        }
    }
}

impl SchedulerActor {
    pub(super) fn change_job(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        change: JobChange,
        admitted: &AdmittedJob,
    ) -> Result<Applied, RequestError> {
        let job = JobSpec::clone(&admitted.job);
        let name = job.name.clone();
        let holdings = admitted.holding_change.clone().map_err(|conflict| {
            RequestError::Refused(format!(
                "the reservations of job `{name}` cannot follow this change: {conflict}. Nothing has changed. \
                 To start afresh, delete the job with --keep-volumes and apply the file again"
            ))
        })?;

        let mut inherited_volumes = Vec::new();
        let outcome = match &change {
            JobChange::Create => {
                self.check_may_inherit(requester, &name)?;
                let id = self.scheduler.create(now, job).map_err(job_error)?;
                inherited_volumes =
                    views::volumes(self.scheduler.reservations().inherited_volumes(id));
                ApplyOutcome::Created
            }
            JobChange::RollOut(basis, kind) => {
                match self.scheduler.update(now, basis, job, holdings, *kind).map_err(job_error)? {
                    UpdateOutcome::Unchanged => ApplyOutcome::Unchanged,
                    UpdateOutcome::InPlace => ApplyOutcome::ChangedInPlace,
                    UpdateOutcome::RollingOut => ApplyOutcome::RollingOut,
                }
            }
            JobChange::RestartInstance(basis, number) => {
                self.scheduler.restart_instance(now, basis, *number).map_err(job_error)?;
                ApplyOutcome::RestartingInstance
            }
        };

        let action = change.action();
        let job = self.summary(now, name.as_str())?;
        let detail = match (outcome, change) {
            (_, JobChange::RestartInstance(_, number)) => format!("instance {number}"),
            (ApplyOutcome::Created, _) => "a new job".to_owned(),
            (ApplyOutcome::RollingOut, _) => format!("rolls out version {}", job.version),
            _ => "replaces no task".to_owned(),
        };
        if outcome != ApplyOutcome::Unchanged {
            tracing::info!(job = name.as_str(), "{action}: {detail}");
            self.audit(requester, action, name.as_str(), &detail);
        }
        Ok(Applied { job, outcome, inherited_volumes })
    }
}
