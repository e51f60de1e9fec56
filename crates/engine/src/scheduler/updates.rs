//! The commands that change what a job runs: applying a file, rolling back and restarting.

use std::sync::Arc;

use haggle_model::{JobId, JobKind, JobSpec, RolloutKind, Timestamp};

use super::cordons::is_trapped;
use super::jobs::{Instance, InstanceId};
use super::{JobError, Scheduler};
use crate::round::{HoldingChange, HoldingCheck};

/// A job as it was at one moment. A change is checked against this outside the scheduler, and is then made only if
/// the job is still the same.
#[derive(Clone, Debug)]
pub struct UpdateBasis {
    id: JobId,
    /// The job's present version.
    pub job: Arc<JobSpec>,
    /// The version that a rollback returns to, if there is one.
    pub rollback: Option<Arc<JobSpec>>,
    /// Whether the job has ended or been stopped, so that a new version would start it again.
    pub has_ended: bool,
    /// The job's holdings.
    pub holdings: HoldingCheck,
}

/// What a change to a job has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateOutcome {
    /// The job was like that already.
    Unchanged,
    /// Only keys have changed that the job's tasks do not depend on.
    InPlace,
    /// A rollout has begun.
    RollingOut,
}

impl Scheduler {
    /// Queues a job as [`Self::submit`] does, with a rollout that reports whether it comes into service.
    pub fn create(&mut self, now: Timestamp, job: JobSpec) -> Result<JobId, JobError> {
        let id = self.submit(now, job)?;
        self.jobs.watch_first_version(id);
        Ok(id)
    }

    /// What a change to the job with this name is to be checked against.
    pub fn update_basis(&self, now: Timestamp, name: &str) -> Result<UpdateBasis, JobError> {
        let record = self.job(name)?;
        if record.desired.job.placement.kind != JobKind::Job {
            return Err(JobError::NotFromFile(record.desired.job.name.clone()));
        }
        Ok(UpdateBasis {
            id: record.id,
            job: record.desired.job.clone(),
            rollback: record.desired.rollback().cloned(),
            has_ended: !record.is_live(now),
            holdings: HoldingCheck {
                instances: self.reservations.instance_holdings(record.id),
                half_replaced: record.desired.outdated().to_vec(),
                cluster: self.cluster.state.clone(),
                region: self.subscription.master_region().cloned(),
            },
        })
    }

    /// Changes a job to `job`, which the policies have admitted and [checked](crate::Planner::check_holdings)
    /// against `basis`. If that changes its tasks, a rollout of this `kind` begins.
    pub fn update(
        &mut self,
        now: Timestamp,
        basis: &UpdateBasis,
        mut job: JobSpec,
        holdings: HoldingChange,
        kind: RolloutKind,
    ) -> Result<UpdateOutcome, JobError> {
        let present = self.confirm_basis(now, basis)?;
        job.version = present.job.version;
        if job == *present.job && kind == RolloutKind::Update {
            return Ok(UpdateOutcome::Unchanged);
        }
        self.check_can_run(&job)?;
        if job.has_same_tasks(&present.job) && kind == RolloutKind::Update {
            self.jobs.change_in_place(now, present.id, job);
            return Ok(UpdateOutcome::InPlace);
        }
        if !present.holdings.is_covered_by(&basis.holdings) {
            return Err(JobError::Changed(job.name));
        }
        if holdings == HoldingChange::Release {
            self.reservations.release_job(present.id);
        }
        self.jobs.roll_out(now, present.id, job, kind);
        Ok(UpdateOutcome::RollingOut)
    }

    /// Runs one instance of a job again at once, whether it runs, waits or has ended.
    pub fn restart_instance(
        &mut self,
        now: Timestamp,
        basis: &UpdateBasis,
        number: u32,
    ) -> Result<(), JobError> {
        self.confirm_basis(now, basis)?;
        let record = self.job(basis.job.name.as_str())?;
        let job = &record.desired.job;
        if record.desired.stop.is_some() {
            return Err(JobError::Stopped(job.name.clone()));
        }
        if number >= job.instances {
            return Err(JobError::NoInstance {
                job: job.name.clone(),
                number,
                instances: job.instances,
            });
        }
        self.check_can_run(job)?;
        let id = InstanceId { job: record.id, number };
        if let Some(attempt) = record.instance(number).and_then(Instance::live)
            && is_trapped(&self.cordons, &self.reservations, id, &attempt.agent)
        {
            return Err(JobError::Trapped { job: job.name.clone(), number });
        }
        self.jobs.restart_instance(now, id);
        Ok(())
    }

    /// The job as it is now, if it is the same job as in `basis` and has not been changed since.
    fn confirm_basis(&self, now: Timestamp, basis: &UpdateBasis) -> Result<UpdateBasis, JobError> {
        let present = self.update_basis(now, basis.job.name.as_str())?;
        if present.id != basis.id || present.job != basis.job {
            return Err(JobError::Changed(basis.job.name.clone()));
        }
        Ok(present)
    }
}
