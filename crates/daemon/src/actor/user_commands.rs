//! What users and operators can tell the scheduler to do.
//!
//! A job's owner is checked here, in the same turn of the event loop as the change, so the job cannot be
//! replaced by another's in between. Each change goes into the audit log in the same commit.

use std::sync::Arc;

use haggle_api::{Applied, Deletion, JobSummary, Submitted};
use haggle_engine::{HoldingChange, JobError, JobRecord, ReleaseError, VolumeHandling};
use haggle_model::text::count;
use haggle_model::{JobId, JobName, JobSpec, Timestamp};
use haggle_store::Entries;
use haggle_util::RequestError;
use tokio::sync::{OwnedRwLockReadGuard, oneshot};

use super::commands::Reply;
use super::cordons::CordonChange;
use super::drivers::{DriverKill, DriverState, DriverSubmission};
use super::job_changes::JobChange;
use super::queries::WithDryRun;
use super::{SchedulerActor, drivers, views};
use crate::audit::{self, Action};
use crate::requester::Requester;
use crate::store_writer::AfterCommit;

/// A user's or an operator's request. The method of the same name on
/// [`SchedulerHandle`](super::SchedulerHandle) says what each does.
pub(super) enum UserCommand {
    Submit {
        job: AdmittedJob,
        reply: Reply<Submitted>,
    },
    SubmitDriver {
        job: AdmittedJob,
        reply: Reply<DriverSubmission>,
    },
    ChangeJob {
        change: Box<JobChange>,
        job: AdmittedJob,
        reply: Reply<Applied>,
    },
    ChangeCordon {
        hostname: String,
        change: CordonChange,
        reply: Reply<()>,
    },
    Scale {
        id: JobId,
        previous: Arc<JobSpec>,
        job: AdmittedJob,
        reply: Reply<WithDryRun<JobSummary>>,
    },
    Kill {
        name: String,
        reply: Reply<JobSummary>,
    },
    KillDriver {
        id: String,
        reply: Reply<DriverKill>,
    },
    Delete {
        name: String,
        volumes: VolumeHandling,
        reply: Reply<Deletion>,
    },
    Release {
        key: String,
        how: ReleaseKind,
        reply: Reply<()>,
    },
    SetPaused {
        paused: bool,
        reply: Reply<()>,
    },
    TearDown {
        reply: Reply<()>,
    },
    Renew {
        reply: Reply<()>,
    },
    ReadState {
        reply: oneshot::Sender<Result<Entries, haggle_store::Error>>,
    },
}

/// A job, or a change to one, that the live policies have accepted. No swap is published while this value exists.
pub struct AdmittedJob {
    pub(super) job: Arc<JobSpec>,
    /// What becomes of the holdings of the job that this is to replace, or why they do not suit it.
    pub(super) holding_change: Result<HoldingChange, String>,
    _swap_guard: OwnedRwLockReadGuard<()>,
}

/// What an operator asks to be done with a reservation.
#[derive(Clone, Copy)]
pub enum ReleaseKind {
    /// Give the reservation back to the master.
    Release {
        /// Whether to destroy the reservation's volume, with all the data on it.
        destroy_volume: bool,
    },
    /// Only drop haggle's record of the reservation.
    Forget,
}

impl AdmittedJob {
    /// Wraps `job`, and holds `swap_guard` until the job has been queued or dropped.
    pub(crate) fn new(
        job: Arc<JobSpec>,
        holding_change: Result<HoldingChange, String>,
        swap_guard: OwnedRwLockReadGuard<()>,
    ) -> Self {
        Self { job, holding_change, _swap_guard: swap_guard }
    }

    /// The job, with its defaults.
    pub(crate) fn spec(&self) -> &JobSpec {
        &self.job
    }
}

impl SchedulerActor {
    /// Carries out `command`, if `requester` may. Its changes go to the store with the next output.
    pub(super) fn execute_for_user(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        command: UserCommand,
    ) {
        match command {
            UserCommand::Submit { job, reply } => {
                let result = self.submit(now, requester, Arc::unwrap_or_clone(job.job));
                self.reply(reply, result);
            }
            UserCommand::SubmitDriver { job, reply } => {
                let result = self.submit_driver(now, requester, Arc::unwrap_or_clone(job.job));
                self.reply(reply, result);
            }
            UserCommand::ChangeJob { change, job, reply } => {
                let result = self.change_job(now, requester, *change, &job);
                self.reply(reply, result);
            }
            UserCommand::ChangeCordon { hostname, change, reply } => {
                self.change_cordon(now, requester, &hostname, change);
                self.reply(reply, Ok(()));
            }
            UserCommand::Scale { id, previous, job, reply } => {
                let result = self.scale(now, requester, id, &previous, &job.job);
                self.reply(reply, result);
            }
            UserCommand::Kill { name, reply } => {
                let result = self.kill(now, requester, &name);
                self.reply(reply, result);
            }
            UserCommand::KillDriver { id, reply } => {
                let result = self.kill_driver(now, requester, &id);
                self.reply(reply, result);
            }
            UserCommand::Delete { name, volumes, reply } => {
                let result = self.delete(requester, name, volumes);
                self.reply(reply, result);
            }
            UserCommand::Release { key, how, reply } => {
                let result = self.release(requester, &key, how);
                self.reply(reply, result);
            }
            UserCommand::SetPaused { paused, reply } => {
                self.scheduler.set_paused(paused);
                tracing::info!("launching is {}", if paused { "paused" } else { "resumed" });
                self.audit(requester, if paused { Action::Pause } else { Action::Resume }, "", "");
                self.reply(reply, Ok(()));
            }
            UserCommand::TearDown { reply } => {
                let result = self.tear_down(now, requester);
                self.reply(reply, result);
            }
            UserCommand::Renew { reply } => {
                let result = self.renew(requester);
                self.reply(reply, result);
            }
            UserCommand::ReadState { reply } => {
                self.audit(requester, Action::StateBackup, "", "");
                self.next_write.after_commit.push(AfterCommit::ReadAll(reply));
            }
        }
    }

    fn submit(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        job: JobSpec,
    ) -> Result<Submitted, RequestError> {
        let name = job.name.clone();
        self.check_may_inherit(requester, &name)?;
        let id = self.scheduler.submit(now, job).map_err(job_error)?;
        tracing::info!(job = name.as_str(), "submitted");
        self.audit(requester, Action::JobSubmit, name.as_str(), "");
        Ok(Submitted {
            job: self.summary(now, name.as_str())?,
            inherited_volumes: views::volumes(self.scheduler.reservations().inherited_volumes(id)),
        })
    }

    fn submit_driver(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        job: JobSpec,
    ) -> Result<DriverSubmission, RequestError> {
        let submission = drivers::submit(&mut self.scheduler, now, job)?;
        if let Ok(id) = &submission {
            self.audit(requester, Action::JobSubmit, id.as_str(), "a Spark driver");
        }
        Ok(submission)
    }

    fn scale(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        id: JobId,
        previous: &JobSpec,
        JobSpec { name, instances, .. }: &JobSpec,
    ) -> Result<WithDryRun<JobSummary>, RequestError> {
        let name = name.as_str();
        let record = self.own_job(requester, name)?;
        if record.id != id || *record.desired.job != *previous {
            return Err(job_error(JobError::Changed(previous.name.clone())));
        }
        self.scheduler.scale(now, name, *instances).map_err(job_error)?;
        tracing::info!(job = name, "scaled to {instances}");
        let detail = format!("from {} to {instances}", previous.instances);
        self.audit(requester, Action::JobScale, name, &detail);
        Ok(self.with_dry_run(now, name, self.summary(now, name)?))
    }

    fn kill(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        name: &str,
    ) -> Result<JobSummary, RequestError> {
        self.own_job(requester, name)?;
        let was_live = self.scheduler.kill(now, name).map_err(job_error)?;
        tracing::info!(job = name, "killed");
        if was_live {
            self.audit(requester, Action::JobKill, name, "");
        }
        self.summary(now, name)
    }

    fn kill_driver(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        id: &str,
    ) -> Result<DriverKill, RequestError> {
        if drivers::status(&self.scheduler, now, id).is_some() {
            self.own_job(requester, id)?;
        }
        let state_before = drivers::kill(&mut self.scheduler, now, id).map_err(job_error)?;
        if state_before.is_some_and(|state| state != DriverState::Finished) {
            self.audit(requester, Action::JobKill, id, "a Spark driver");
        }
        Ok(state_before)
    }

    fn delete(
        &mut self,
        requester: &Requester,
        name: String,
        volumes: VolumeHandling,
    ) -> Result<Deletion, RequestError> {
        let id = self.own_job(requester, &name)?.id;
        let reservations = self.scheduler.reservations();
        let own_volumes = views::volumes(reservations.volumes(id));
        let mut kept_volumes = views::volumes(reservations.inherited_volumes(id));
        let mut destroyed_volumes = Vec::new();
        match volumes {
            VolumeHandling::Keep => kept_volumes.extend(own_volumes),
            VolumeHandling::Destroy => destroyed_volumes = own_volumes,
        }
        self.scheduler.delete(&name, volumes).map_err(job_error)?;
        tracing::info!(
            job = name,
            destroyed_volumes = destroyed_volumes.len(),
            kept_volumes = kept_volumes.len(),
            "deleted"
        );
        let detail = match destroyed_volumes.len() {
            0 => String::new(),
            destroyed => format!("destroys {}", count(destroyed, "volume")),
        };
        self.audit(requester, Action::JobDelete, &name, &detail);
        Ok(Deletion { deleted: name, destroyed_volumes, kept_volumes })
    }

    fn release(
        &mut self,
        requester: &Requester,
        key: &str,
        how: ReleaseKind,
    ) -> Result<(), RequestError> {
        let (result, detail) = match how {
            ReleaseKind::Release { destroy_volume: true } => {
                (self.scheduler.release(key, true), "destroys its volume")
            }
            ReleaseKind::Release { destroy_volume: false } => {
                (self.scheduler.release(key, false), "")
            }
            ReleaseKind::Forget => (self.scheduler.forget(key), "only drops the record"),
        };
        result.map_err(|error| match error {
            ReleaseError::Unknown(_) => RequestError::Missing(error.to_string()),
            _ => RequestError::Refused(error.to_string()),
        })?;
        let destroy_volume = matches!(how, ReleaseKind::Release { destroy_volume: true });
        let forget = matches!(how, ReleaseKind::Forget);
        tracing::info!(key, destroy_volume, forget, "an operator asks for a release");
        self.audit(requester, Action::ReservationRelease, key, detail);
        Ok(())
    }

    fn tear_down(&mut self, now: Timestamp, requester: &Requester) -> Result<(), RequestError> {
        if !self.scheduler.tear_down(now) {
            let why = "haggle is not subscribed, so it cannot tear the framework down";
            return Err(RequestError::Refused(why.to_owned()));
        }
        tracing::warn!("tearing the framework down");
        self.audit(requester, Action::TearDown, "", "");
        Ok(())
    }

    fn renew(&mut self, requester: &Requester) -> Result<(), RequestError> {
        if !self.scheduler.renew() {
            return Err(RequestError::Refused(
                "the master has not removed the framework".to_owned(),
            ));
        }
        self.audit(requester, Action::Renew, "", "");
        Ok(())
    }

    /// Refuses a new job with this name, if it would inherit a volume that is not `requester`'s.
    pub(super) fn check_may_inherit(
        &self,
        requester: &Requester,
        name: &JobName,
    ) -> Result<(), RequestError> {
        // A job on record that has the name is reported by the scheduler.
        if self.scheduler.job(name.as_str()).is_ok() {
            return Ok(());
        }
        for holding in self.scheduler.reservations().kept_volumes(name) {
            let owner = holding.tenant.as_ref().and_then(|tenant| tenant.owner.as_deref());
            requester.check_owns(&format!("a volume that is kept for the name `{name}`"), owner)?;
        }
        Ok(())
    }

    /// The job with this name, if `requester` may change it.
    pub(super) fn own_job(
        &self,
        requester: &Requester,
        name: &str,
    ) -> Result<&JobRecord, RequestError> {
        let record = self.scheduler.job(name).map_err(job_error)?;
        requester.check_owns_job(&record.desired.job)?;
        Ok(record)
    }

    /// Adds a change to the audit log, in the next commit.
    pub(super) fn audit(
        &mut self,
        requester: &Requester,
        action: Action,
        target: &str,
        detail: &str,
    ) {
        let event = audit::change(requester, action, target, detail);
        self.next_write.batch.extend(self.audit_log.add_and_take_changes([event]));
    }

    pub(super) fn summary(&self, now: Timestamp, name: &str) -> Result<JobSummary, RequestError> {
        Ok(views::job_summary(self.scheduler.job(name).map_err(job_error)?, now))
    }
}

/// The scheduler's refusal as a request's error, which decides the HTTP status.
pub(super) fn job_error(error: JobError) -> RequestError {
    match error {
        JobError::Unknown(_) | JobError::NoInstance { .. } => {
            RequestError::Missing(error.to_string())
        }
        JobError::TooManyInstances => RequestError::Unusable(error.to_string()),
        _ => RequestError::Refused(error.to_string()),
    }
}
