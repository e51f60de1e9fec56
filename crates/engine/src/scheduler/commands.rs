//! What users and operators can tell the scheduler to do.

use std::sync::Arc;

use haggle_mesos::call;
use haggle_model::{JobId, JobName, JobSpec, Timestamp, text};

use super::Scheduler;
use super::jobs::{JobRecord, Stop};
use crate::reservations::ReleaseError;

/// Why a command about a job is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JobError {
    /// No job has the name.
    #[error("there is no job `{0}`")]
    Unknown(String),
    /// A job on record has the name.
    #[error(
        "there is already a job `{0}`; delete it first, or choose another name. To change it, use `haggle job apply`"
    )]
    Exists(JobName),
    /// A job on record has the name, and has volumes.
    #[error(
        "there is already a job `{0}`, and deleting it destroys its volumes; delete it with --keep-volumes, or choose another name. To change it, use `haggle job apply`"
    )]
    ExistsWithVolumes(JobName),
    /// No offer will ever be for the job's role.
    #[error("haggle has not subscribed with the role `{role}`; {suggestion}")]
    UnknownRole {
        /// The job's role.
        role: Arc<str>,
        /// The roles that the submitter may have meant, in words.
        suggestion: String,
    },
    /// The job has been killed, or has passed its deadline.
    #[error("job `{0}` was killed or has passed its deadline; `haggle job restart` runs it again")]
    Stopped(JobName),
    /// The job is no longer what a change was checked against.
    #[error("job `{0}` has just been changed or replaced; try again")]
    Changed(JobName),
    /// The job is a Spark driver.
    #[error("job `{0}` came from Spark, so it cannot be changed or restarted; submit it again")]
    NotFromFile(JobName),
    /// The instance could not start again if its task were killed.
    #[error(
        "instance {number} of job `{job}` could not start again, since its reservation is on a cordoned agent"
    )]
    Trapped {
        /// The job's name.
        job: JobName,
        /// The instance's number.
        number: u32,
    },
    /// The job has no instance with this number.
    #[error("job `{job}` has no instance {number}: it has {instances}, numbered from 0")]
    NoInstance {
        /// The job's name.
        job: JobName,
        /// The number that was asked for.
        number: u32,
        /// How many instances the job has.
        instances: u32,
    },
    /// The job would have more than [`JobSpec::MAX_INSTANCES`].
    #[error("a job can have at most {} instances", JobSpec::MAX_INSTANCES)]
    TooManyInstances,
    /// The handler of the job's kind takes no more jobs at present. This is its message.
    #[error("{0}")]
    TooManyOfKind(String),
    /// The handler of the job's kind does not let the job be scaled. This is its message.
    #[error("{0}")]
    NotScalable(String),
    /// The master has removed haggle's framework.
    #[error("the master has removed this framework; `haggle renew` registers a new one")]
    Removed,
}

/// What deleting a job does to its persistent volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeHandling {
    /// The volumes are destroyed, with all their data.
    Destroy,
    /// The volumes stay, for the next job of the same name.
    Keep,
}

impl Scheduler {
    /// The job with this name.
    pub fn job(&self, name: &str) -> Result<&JobRecord, JobError> {
        self.jobs.find(name).ok_or_else(|| JobError::Unknown(text::one_line(name, 128)))
    }

    /// Queues a job that the policies have [admitted](crate::round::Planner::admit).
    pub fn submit(&mut self, now: Timestamp, job: JobSpec) -> Result<JobId, JobError> {
        self.check_can_run(&job)?;
        if let Some(existing) = self.jobs.find(job.name.as_str()) {
            if self.reservations.has_volumes(existing.id) {
                return Err(JobError::ExistsWithVolumes(job.name));
            }
            return Err(JobError::Exists(job.name));
        }
        if let Some(handler) = self.config.handler(job.placement.kind).cloned() {
            // The count must include the jobs that were submitted a moment ago.
            self.reconcile_jobs(now);
            let unfinished = self.jobs.unfinished(job.placement.kind);
            handler.check_submission(unfinished).map_err(JobError::TooManyOfKind)?;
        }
        let name = job.name.clone();
        let owner = job.owner.clone();
        let id = self.jobs.add(now, job);
        self.reservations.inherit_volumes(id, &name, owner);
        Ok(id)
    }

    /// Sets how many instances a job has. Scaling down kills those with the highest numbers.
    pub fn scale(&mut self, now: Timestamp, name: &str, instances: u32) -> Result<(), JobError> {
        let record = self.job(name)?;
        let job = &record.desired.job;
        if record.desired.stop.is_some() {
            return Err(JobError::Stopped(job.name.clone()));
        }
        if instances > JobSpec::MAX_INSTANCES {
            return Err(JobError::TooManyInstances);
        }
        if let Some(handler) = self.config.handler(job.placement.kind) {
            handler.check_scaling(&job.name).map_err(JobError::NotScalable)?;
        }
        self.jobs.scale(now, record.id, instances);
        Ok(())
    }

    /// Stops a job and keeps its record. If it has already ended, nothing changes and this gives
    /// false.
    pub fn kill(&mut self, now: Timestamp, name: &str) -> Result<bool, JobError> {
        let record = self.job(name)?;
        if record.state(now).has_ended() {
            return Ok(false);
        }
        self.jobs.stop(now, record.id, Stop::Killed);
        Ok(true)
    }

    /// Stops a job, releases its reservations, and forgets it.
    pub fn delete(&mut self, name: &str, volumes: VolumeHandling) -> Result<(), JobError> {
        let id = self.job(name)?.id;
        if volumes == VolumeHandling::Destroy {
            self.reservations.destroy_volumes(id);
        }
        self.delete_by_id(id);
        Ok(())
    }

    /// Releases the orphan with this `key`, or the volume that is all that is left of the holding
    /// with this key. A volume is destroyed only if `destroy_volume` is set.
    pub fn release(&mut self, key: &str, destroy_volume: bool) -> Result<(), ReleaseError> {
        self.reservations.release(key, destroy_volume, &self.policies, |tenant| {
            let job = self.jobs.get(tenant.job);
            job.is_some_and(|record| tenant.instance < record.launchable_instances())
        })
    }

    /// Drops the record of a reservation that is gone without the master having said so. If the
    /// reservation is offered again after all, it is listed as an orphan.
    pub fn forget(&mut self, key: &str) -> Result<(), ReleaseError> {
        self.reservations.forget(key, |tenant| {
            let instance = self.jobs.get(tenant.job).and_then(|job| job.instance(tenant.instance));
            instance.is_some_and(|instance| instance.live().is_some())
        })
    }

    /// Stops or resumes launching. Running tasks are left alone.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        self.preemption.schedule.note_change();
        self.revive.request_revive();
    }

    /// Kills every job, and asks the master to remove the framework. Without a subscription,
    /// nothing changes and this gives false.
    pub fn tear_down(&mut self, now: Timestamp) -> bool {
        if !self.subscription.is_up() {
            return false;
        }
        let unfinished = self.jobs.iter().filter(|record| !record.state(now).has_ended());
        let unfinished: Vec<JobId> = unfinished.map(|record| record.id).collect();
        for id in unfinished {
            self.jobs.stop(now, id, Stop::Killed);
        }
        self.send(call::teardown());
        true
    }

    /// Has the next subscription register a new framework. Unless the master has removed the old
    /// one, nothing changes and this gives false.
    pub fn renew(&mut self) -> bool {
        if !self.subscription.is_removed() {
            return false;
        }
        self.subscription.renew();
        true
    }

    /// Refuses a job that could never be launched as things stand.
    pub(super) fn check_can_run(&self, job: &JobSpec) -> Result<(), JobError> {
        if self.subscription.is_removed() {
            return Err(JobError::Removed);
        }
        if job.instances > JobSpec::MAX_INSTANCES {
            return Err(JobError::TooManyInstances);
        }
        if let Some(role) = &job.placement.role
            && !self.config.accepts_role(role)
        {
            let suggestion = text::suggestion(role, self.config.roles.iter().map(String::as_str));
            return Err(JobError::UnknownRole { role: role.clone(), suggestion });
        }
        Ok(())
    }

    /// Deletes a job and releases its reservations. Its volumes stay, unless they have been marked
    /// to be destroyed.
    pub(super) fn delete_by_id(&mut self, id: JobId) {
        // A deleted job is never shown again, so the time does not matter.
        self.jobs.stop(Timestamp::EPOCH, id, Stop::Deleted);
        self.reservations.release_job(id);
    }
}
