//! What users can do to a job that is on record: scale it, change it, restart it and stop it.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_model::{JobId, JobSpec, JobState, RolloutKind, Timestamp};

use super::{DesiredState, Instance, InstanceId, Jobs, Replacement, Stop};
use crate::activity::Activity;

impl Jobs {
    /// Sets how many instances a job is to have.
    pub(in crate::scheduler) fn scale(&mut self, now: Timestamp, id: JobId, instances: u32) {
        self.change(now, id, |desired| Arc::make_mut(&mut desired.job).instances = instances);
    }

    /// Changes the keys of a job that its tasks do not depend on, to those of `job`.
    pub(in crate::scheduler) fn change_in_place(
        &mut self,
        now: Timestamp,
        id: JobId,
        job: JobSpec,
    ) {
        self.change(now, id, |desired| {
            desired.job = Arc::new(JobSpec { version: desired.job.version, ..job });
        });
    }

    /// Has a rollout report whether a job that has just been added comes into service.
    pub(in crate::scheduler) fn watch_first_version(&mut self, id: JobId) {
        self.edit_desired(id, DesiredState::watch_first_version);
    }

    /// Makes `job` a job's present version, and starts to replace its tasks. A job that was stopped runs again.
    pub(in crate::scheduler) fn roll_out(
        &mut self,
        now: Timestamp,
        id: JobId,
        job: JobSpec,
        kind: RolloutKind,
    ) {
        let Some(record) = self.records.get_mut(&id) else { return };
        // The work of an instance that has finished is not repeated, unless all of the job's is.
        let repeats_finished = record.state(now) == JobState::Finished;
        if repeats_finished {
            record.finished_prefix = 0;
        }
        let was_stopped = record.desired.stop.is_some();
        let mut in_use = BTreeSet::new();
        let mut to_run_again = Vec::new();
        for (number, instance) in record.later_instances() {
            in_use.extend(instance.live().map(|attempt| attempt.version));
            if instance.has_finished() && !repeats_finished {
                continue;
            }
            if instance.has_ended()
                || was_stopped
                || number >= job.instances.min(record.desired.job.instances)
            {
                to_run_again.push(number);
            } else {
                in_use.insert(instance.version);
            }
        }

        self.change(now, id, |desired| {
            desired.start_rollout(now, job, kind, |version| in_use.contains(&version));
            if was_stopped {
                desired.scaled_up = Some(now);
            }
        });
        for number in to_run_again {
            self.update_instance(now, InstanceId { job: id, number });
        }
    }

    /// Has one instance run again, with the version that it has.
    pub(in crate::scheduler) fn restart_instance(&mut self, now: Timestamp, id: InstanceId) {
        if self.get(id.job).is_some_and(|record| record.state(now).has_ended()) {
            self.edit_desired(id.job, |desired| desired.deadline_from = Some(now));
        }
        self.edit_instance(id, |instance, desired| {
            instance.replace(now, desired.version(instance.version).version, Replacement::Restart);
        });
    }

    /// Has an instance run again, with the job's present version.
    pub(super) fn update_instance(&mut self, now: Timestamp, id: InstanceId) {
        self.edit_instance(id, |instance, desired| {
            instance.replace(now, desired.job.version, Replacement::Rollout);
        });
    }

    /// Has an instance's task killed, so that the instance runs on another host. Its earlier failures still count.
    pub(in crate::scheduler) fn move_instance(&mut self, id: InstanceId) {
        self.edit_instance(id, |instance, _| {
            let Some(attempt) = instance.live_mut() else { return };
            attempt.replace(Replacement::Drain);
            instance.moving_from = Some(attempt.agent.hostname.as_str().into());
        });
    }

    /// Stops a job, unless it has been deleted already.
    pub(in crate::scheduler) fn stop(&mut self, now: Timestamp, id: JobId, stop: Stop) {
        let Some(record) = self.records.get(&id).filter(|record| !record.is_deleted()) else {
            return;
        };
        if stop == Stop::Deleted {
            self.by_name.remove(&record.desired.job.name);
        }
        let had_ended = !record.is_live(now);
        self.edit_desired(id, |desired| {
            desired.stop = Some(stop);
            desired.stopped = Some(now);
            desired.stop_rollout(match stop {
                Stop::Killed | Stop::Deleted => "the job was killed".to_owned(),
                Stop::DeadlinePassed => "the job's deadline has passed".to_owned(),
            });
        });
        self.activity.push(match stop {
            Stop::Killed | Stop::DeadlinePassed => Activity::JobKilled(id),
            Stop::Deleted => Activity::JobDeleted { job: id, had_ended },
        });
    }

    /// Stops a job if it has not ended by its deadline.
    pub(super) fn enforce_deadline(&mut self, now: Timestamp, id: JobId) {
        let Some(record) = self.records.get(&id) else { return };
        if record.desired.deadline().is_some_and(|deadline| deadline <= now) && record.is_live(now)
        {
            self.stop(now, id, Stop::DeadlinePassed);
        }
    }

    /// Changes a job's specification.
    fn change(&mut self, now: Timestamp, id: JobId, change: impl FnOnce(&mut DesiredState)) {
        let Some(record) = self.get(id) else { return };
        let has_waiting = record.next_ready(0, now).is_some();
        let had_ended = record.state(now).has_ended();
        self.edit_desired(id, |desired| {
            let before = desired.job.clone();
            change(desired);
            let is_scaled_up = desired.job.instances > before.instances;
            if is_scaled_up && !has_waiting {
                desired.scaled_up = Some(now);
            }
            if desired.job.deadline != before.deadline || (is_scaled_up && had_ended) {
                desired.deadline_from = Some(now);
            }
        });
        self.effects.needs_revive = true;
        self.report_job(now, id);
    }

    /// Changes an instance, if it has ever been launched.
    fn edit_instance(&mut self, id: InstanceId, change: impl FnOnce(&mut Instance, &DesiredState)) {
        let Some(record) = self.records.get_mut(&id.job) else { return };
        let Some(instance) = record.instances.get_mut(id.number as usize) else { return };
        change(instance, &record.desired);
        record.finished_prefix = record.finished_prefix.min(id.number);
        self.effects.needs_revive |= instance.due.is_some();
        self.unsaved.instances.insert(id);
        self.dirty.insert(id.job);
    }

    /// Changes a job's desired state, and requests a kill of each task that the job no longer
    /// wants.
    fn edit_desired(&mut self, id: JobId, change: impl FnOnce(&mut DesiredState)) {
        let Some(record) = self.records.get_mut(&id) else { return };
        change(&mut record.desired);
        let kept = record.launchable_instances() as usize;
        for (number, instance) in (0..).zip(&mut record.instances).skip(kept) {
            if let Some(attempt) = instance.live_mut()
                && !attempt.kill_requested
            {
                attempt.request_kill();
                self.unsaved.instances.insert(InstanceId { job: id, number });
            }
        }
        self.unsaved.desired.insert(id);
        self.dirty.insert(id);
        self.effects.changed.push(id);
    }
}
