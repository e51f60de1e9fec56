//! What users do to jobs, and keeping each job's place in the queue up to date.

use std::mem;
use std::sync::Arc;

use haggle_mesos::call;

use super::queue::IndexKeys;
use super::{ConnectionState, DesiredState, Instance, JobRecord, Scheduler, Stop};
use crate::time::earliest;
use crate::{JobId, JobKind, JobName, JobSpec, PendingReasons, Timestamp, text};

/// Why a command about a job is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JobError {
    /// No job has the name.
    #[error("there is no job `{0}`")]
    Unknown(String),
    /// A job on record has the name.
    #[error("there is already a job `{0}`; delete it first, or choose another name")]
    Exists(JobName),
    /// A job on record has the name, and has volumes.
    #[error(
        "there is already a job `{0}`, and deleting it destroys its volumes; delete it with --keep-volumes, or choose another name"
    )]
    ExistsWithVolumes(JobName),
    /// No offer will ever be for the job's role. The last field is a suggestion.
    #[error("haggle has not subscribed with the role `{0}`; {1}")]
    UnknownRole(Arc<str>, String),
    /// The job has been killed.
    #[error("job `{0}` was killed; delete it and submit it again")]
    Stopped(JobName),
    /// The job has been killed, and has volumes.
    #[error(
        "job `{0}` was killed, and deleting it destroys its volumes; delete it with --keep-volumes and submit it again"
    )]
    StoppedWithVolumes(JobName),
    /// A driver has one instance.
    #[error("job `{0}` is a Spark driver, which cannot be scaled")]
    Driver(JobName),
    /// Too many instances.
    #[error("a job can have at most {} instances", JobSpec::MAX_INSTANCES)]
    TooManyInstances,
    /// Too many unfinished drivers.
    #[error(
        "Already reached maximum submission size: {0} drivers are unfinished (spark.mesos.maxDrivers)"
    )]
    TooManyDrivers(usize),
    /// The framework is gone.
    #[error("the master has removed this framework; `haggle renew` registers a new one")]
    Removed,
}

impl Scheduler {
    /// Queues a job that the policies have [admitted](crate::Judge::admit).
    pub fn submit(&mut self, now: Timestamp, job: JobSpec) -> Result<JobId, JobError> {
        if self.link == ConnectionState::Removed {
            return Err(JobError::Removed);
        }
        match self.names.get(&job.name) {
            Some(&id) if self.has_volumes(id) => return Err(JobError::ExistsWithVolumes(job.name)),
            Some(_) => return Err(JobError::Exists(job.name)),
            None => {}
        }
        if job.instances > JobSpec::MAX_INSTANCES {
            return Err(JobError::TooManyInstances);
        }
        if let Some(role) = &job.placement.role
            && !self.config.accepts_role(role)
        {
            let roles = self.config.roles.iter().map(String::as_str);
            return Err(JobError::UnknownRole(role.clone(), text::suggestion(role, roles)));
        }
        if job.placement.kind == JobKind::SparkDriver {
            self.settle(now);
            if self.queue.unfinished_drivers() >= self.config.max_drivers {
                return Err(JobError::TooManyDrivers(self.queue.unfinished_drivers()));
            }
        }
        let id = self.framework.next_job;
        self.framework.next_job = JobId(id.0 + 1);
        self.unsaved.framework = true;
        self.unsaved.records.insert(id);
        self.inherit_volumes(id, &job.name);
        let desired =
            DesiredState { wanted: job.instances, job: Arc::new(job), submitted: now, stop: None };
        self.enter(id, JobRecord::new(desired, Vec::new()));
        Ok(id)
    }

    /// Sets how many instances a job has. Scaling down kills those with the highest numbers.
    pub fn scale(&mut self, name: &str, instances: u32) -> Result<(), JobError> {
        let (id, record) = self.find(name)?;
        if record.desired.stop.is_some() {
            let name = record.desired.job.name.clone();
            if self.has_volumes(id) {
                return Err(JobError::StoppedWithVolumes(name));
            }
            return Err(JobError::Stopped(name));
        }
        if instances > JobSpec::MAX_INSTANCES {
            return Err(JobError::TooManyInstances);
        }
        if record.desired.job.placement.kind == JobKind::SparkDriver {
            return Err(JobError::Driver(record.desired.job.name.clone()));
        }
        self.amend(id, |desired| desired.wanted = instances);
        self.revive.request_revive();
        Ok(())
    }

    /// Stops a job and keeps its record. False if it had already ended, and then nothing changes.
    pub fn kill(&mut self, now: Timestamp, name: &str) -> Result<bool, JobError> {
        let (id, record) = self.find(name)?;
        let alive = !record.state(now).has_ended();
        if alive {
            self.stop(id, Stop::Killed);
        }
        Ok(alive)
    }

    /// Stops a job, releases its reservations, destroys its volumes, and forgets it.
    pub fn delete(&mut self, name: &str) -> Result<(), JobError> {
        let (id, _) = self.find(name)?;
        self.destroy_volumes(id);
        self.stop(id, Stop::Deleted);
        Ok(())
    }

    /// Like [`Self::delete`], but its volumes stay, for the next job of the same name.
    pub fn delete_keeping_volumes(&mut self, name: &str) -> Result<(), JobError> {
        self.stop(self.find(name)?.0, Stop::Deleted);
        Ok(())
    }

    /// The job with this name.
    pub fn job(&self, name: &str) -> Result<&JobRecord, JobError> {
        self.find(name).map(|found| found.1)
    }

    /// The jobs on record, in their order of arrival.
    pub fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.values().filter(|record| record.desired.stop != Some(Stop::Deleted))
    }

    pub(super) fn enter(&mut self, id: JobId, mut record: JobRecord) {
        if record.desired.stop != Some(Stop::Deleted) {
            self.names.insert(record.desired.job.name.clone(), id);
        }
        for (number, instance) in (0..).zip(&record.instances) {
            self.tasks
                .extend(instance.live().map(|attempt| (attempt.task_id.clone(), (id, number))));
        }
        record.pending_reasons =
            self.missing_role(&record.desired.job).map(|cause| Arc::new(PendingReasons::of(cause)));
        self.jobs.insert(id, record);
        self.dirty.insert(id);
    }

    pub(super) fn stop(&mut self, id: JobId, stop: Stop) {
        if let Some(record) = self.jobs.get(&id).filter(|it| it.desired.stop < Some(Stop::Deleted))
        {
            if stop == Stop::Deleted {
                self.names.remove(&record.desired.job.name);
            }
            self.amend(id, |desired| desired.stop = Some(stop));
            if stop == Stop::Deleted {
                self.release_job(id);
            }
        }
    }

    /// Brings every job that has changed, or whose timer is due, up to date: asks about or kills
    /// its tasks where that is due, and moves it in the queue.
    pub(super) fn settle(&mut self, now: Timestamp) {
        self.dirty.extend(self.queue.due(now));
        let mut questions = Vec::new();
        while !self.dirty.is_empty() {
            for id in mem::take(&mut self.dirty) {
                let Some(record) = self.jobs.get_mut(&id) else { continue };
                let attempts = record.instances.iter_mut().filter_map(Instance::live_mut);
                for attempt in attempts.filter_map(|it| it.take_check(now).then_some(it)) {
                    let (task, agent) = (attempt.task_id.clone(), attempt.agent.id.clone());
                    match (self.link == ConnectionState::Up, attempt.kill_requested) {
                        (true, true) => self.output.calls.push(call::kill(task, Some(agent))),
                        (true, false) => questions.push((task, agent)),
                        (false, _) => attempt.check = None, // Subscribing checks everything.
                    }
                }
                self.requeue(id, now);
            }
            // A driver that has a volume stays on record, for an operator to delete.
            let surplus = self.queue.surplus_drivers(self.config.retained_drivers);
            for id in Vec::from_iter(surplus.filter(|&id| !self.has_volumes(id))) {
                self.stop(id, Stop::Deleted);
            }
        }
        self.output.calls.extend((!questions.is_empty()).then(|| call::reconcile(questions)));
    }

    fn requeue(&mut self, id: JobId, now: Timestamp) {
        let Some(record) = self.jobs.get_mut(&id) else { return };
        let deleted = record.desired.stop == Some(Stop::Deleted);
        let (old, mut new) = (record.index_keys, index_keys(id, record, now));
        let is_forgotten = deleted && !new.unfinished;
        if is_forgotten {
            // Nothing could take it out of an index later, and a timer would stay due for ever.
            new = IndexKeys::default();
        }
        self.queue.update(id, &record.desired.job, old, new);
        record.index_keys = new;
        if new.wants_offers && (!old.wants_offers || old.next_change.is_some_and(|due| due <= now))
        {
            self.revive.request_revive();
        }
        if !new.queued {
            record.pending_reasons = None;
        }
        if is_forgotten {
            self.unsaved.forgotten.push((id, record.instances.len() as u32));
            self.jobs.remove(&id);
        }
        if old.unfinished != new.unfinished {
            self.tenants_changed(id);
        }
    }

    /// Changes a job's record, and sets about killing the tasks that it no longer has room for.
    fn amend(&mut self, id: JobId, change: impl FnOnce(&mut DesiredState)) {
        let Some(record) = self.jobs.get_mut(&id) else { return };
        change(&mut record.desired);
        let wanted = record.wanted() as usize;
        for (number, instance) in (0..).zip(&mut record.instances).skip(wanted) {
            if let Some(attempt) = instance.live_mut().filter(|attempt| !attempt.kill_requested) {
                attempt.kill_requested = true;
                attempt.check_from(Timestamp::default());
                self.unsaved.instances.insert((id, number));
            }
        }
        self.unsaved.records.insert(id);
        self.dirty.insert(id);
        self.tenants_changed(id);
    }

    /// Has the job's holdings reviewed.
    fn tenants_changed(&mut self, id: JobId) {
        if self.holdings.tenants.contains_key(&id) {
            self.holdings.review = Some(Timestamp::default());
        }
    }

    pub(super) fn find(&self, name: &str) -> Result<(JobId, &JobRecord), JobError> {
        let found = self.names.get(name).and_then(|&id| Some((id, self.jobs.get(&id)?)));
        found.ok_or_else(|| JobError::Unknown(text::one_line(name, 128)))
    }
}

fn index_keys(id: JobId, record: &JobRecord, now: Timestamp) -> IndexKeys {
    let pending = record.pending(id, now);
    let next_check = record.live().filter_map(|attempt| Some(attempt.check?.0)).min();
    let next_change = record.next_change(now);
    let unfinished = !record.state(now).has_ended();
    let last_news = record.instances.iter().filter_map(|it| Some(it.attempts.last()?.since)).max();
    IndexKeys {
        queued: pending.waiting > 0
            || (pending.job.placement.kind.is_application() && record.desired.stop.is_none()),
        wants_offers: pending.waiting > 0
            && pending.cap_reached(pending.executors.is_empty()).is_none(),
        next_change,
        timer: earliest(next_check, next_change),
        unfinished,
        finished: (!unfinished).then(|| last_news.unwrap_or(record.desired.submitted)),
    }
}
