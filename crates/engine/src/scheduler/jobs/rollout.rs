//! Taking a rollout forward.
//!
//! A rollout keeps no list of steps. Each time its job changes, the next step is worked out anew from the version
//! and the availability of each instance. Those are stored, so a daemon that has crashed just carries on.

use haggle_mesos::Agent;
use haggle_model::text::format_duration;
use haggle_model::{AttemptState, JobId, Restart, RolloutState, Timestamp, earliest};

use super::availability::Availability;
use super::{Attempt, Health, InstanceId, JobRecord, Jobs};

/// Says whether an instance, once its task on an agent was killed, could not start again anywhere.
pub(in crate::scheduler) type IsTrapped<'a> = &'a dyn Fn(InstanceId, &Agent) -> bool;

/// A job's instances, as its rollout sees them.
#[derive(Default)]
struct Survey {
    /// How many instances have the present version and are in service, or have finished.
    done: u32,
    /// When the last of those was done.
    last_done: Timestamp,
    /// How many instances have never been launched.
    untried: u32,
    /// How many of the others have the present version, and are not in service yet.
    under_way: u32,
    /// The first of those that is not even ready.
    first_not_ready: Option<u32>,
    /// When the next of those will be in service, if it stays ready.
    next_done: Option<Timestamp>,
    /// The instances of outdated versions whose tasks are ready.
    outdated_ready: Vec<u32>,
    /// The other instances of outdated versions.
    outdated_down: Vec<u32>,
}

impl Jobs {
    /// Replaces the instances whose turn has come, and completes or stops the job's rollout if it is time to.
    pub(super) fn advance_rollout(&mut self, now: Timestamp, id: JobId, is_trapped: IsTrapped<'_>) {
        let Some(record) = self.records.get_mut(&id) else { return };
        record.rollout_timer = None;
        let Some(rollout) = record.desired.open_rollout() else { return };
        if record.desired.stop.is_some() || record.awaits_reconciliation() {
            return;
        }
        let (state, started) = (rollout.state, rollout.started);

        let survey = record.survey(now);
        record.rollout_timer = survey.next_done;
        // Scaling a bad version to 0 proves nothing about it.
        if record.is_rolled_out(&survey) && (survey.done > 0 || state == RolloutState::Running) {
            record.desired.complete_rollout();
            self.unsaved.desired.insert(id);
            return;
        }
        if state == RolloutState::Stopped {
            return;
        }
        if record.state(now).has_ended() {
            let cause = record.describe_obstacle(&survey);
            return self.stop_rollout(id, cause);
        }
        // A task is killed only while its replacement can be launched.
        let Some(launching_since) = self.launching_since else { return };

        let next = record.next_to_replace(&survey, is_trapped);
        let timeout = record.desired.job.update.timeout;
        let gives_up = survey.last_done.max(started).max(launching_since) + timeout;
        if gives_up > now {
            record.rollout_timer = earliest(record.rollout_timer, Some(gives_up));
        } else if survey.next_done.is_none() {
            let obstacle = record.describe_obstacle(&survey);
            let cause = format!("it made no progress for {}: {obstacle}", format_duration(timeout));
            return self.stop_rollout(id, cause);
        }
        for number in next {
            self.update_instance(now, InstanceId { job: id, number });
        }
    }

    /// Stops a job's rollout if the way in which an instance's last attempt has just ended shows the new version
    /// to be bad. `was_in_service` is whether the instance was in service until then.
    pub(super) fn judge_ended_attempt(&mut self, id: InstanceId, was_in_service: bool) {
        let Some(record) = self.records.get(&id.job) else { return };
        let Some(rollout) = record.desired.open_rollout() else { return };
        let Some(attempt) = record.instance(id.number).and_then(|own| own.attempts.last()) else {
            return;
        };
        let job = &record.desired.job;
        let is_new = attempt.version == job.version && attempt.launched >= rollout.started;
        let is_bad = match attempt.state {
            AttemptState::Failed | AttemptState::Killed => true,
            AttemptState::Finished => job.restart == Restart::Always && !was_in_service,
            // Losing an agent says nothing about the version.
            _ => false,
        };
        if is_new && is_bad && !attempt.kill_requested {
            self.stop_rollout(id.job, format!("instance {} {}", id.number, attempt.describe_end()));
        }
    }

    fn stop_rollout(&mut self, id: JobId, cause: String) {
        let Some(record) = self.records.get_mut(&id) else { return };
        let job = &record.desired.job;
        let warning = format!(
            "the rollout of version {} of the job `{}` has stopped: {cause}",
            job.version, job.name
        );
        if record.desired.stop_rollout(cause) {
            self.unsaved.desired.insert(id);
            self.effects.warnings.push(warning);
        }
    }
}

impl JobRecord {
    /// How many instances are in service on the present version, or have finished.
    pub fn updated_instances(&self, now: Timestamp) -> u32 {
        self.survey(now).done
    }

    fn survey(&self, now: Timestamp) -> Survey {
        let present = self.desired.job.version;
        let mut survey = Survey {
            done: self.finished_prefix.min(self.desired.job.instances),
            untried: self.desired.job.instances.saturating_sub(self.instances.len() as u32),
            ..Survey::default()
        };
        if let Some(last) = self.finished_prefix.checked_sub(1).and_then(|last| self.instance(last))
            && let Availability::Finished(time) = self.availability(last, now)
        {
            survey.last_done = time;
        }
        for (number, instance) in self.wanted_instances() {
            let is_outdated = self.desired.version(instance.version).version != present;
            match (self.availability(instance, now), is_outdated) {
                (Availability::Finished(time), _) | (Availability::InService(time), false) => {
                    survey.done += 1;
                    survey.last_done = survey.last_done.max(time);
                }
                (Availability::Ready(time), false) => {
                    survey.under_way += 1;
                    survey.next_done = earliest(survey.next_done, Some(time));
                }
                (Availability::Down, false) => {
                    survey.under_way += 1;
                    survey.first_not_ready.get_or_insert(number);
                }
                (Availability::Down, true) => survey.outdated_down.push(number),
                (_, true) => survey.outdated_ready.push(number),
            }
        }
        survey
    }

    /// Whether the rollout has nothing left to do or to find out.
    fn is_rolled_out(&self, survey: &Survey) -> bool {
        let job = &self.desired.job;
        // Unless the job is a service, a version that works need not wait for the instances that are still queued.
        let queued = if survey.done > 0 && !self.is_service() { survey.untried } else { 0 };
        survey.done + queued >= job.instances
            && self.live().all(|attempt| attempt.version == job.version)
    }

    /// The outdated instances that can be replaced now.
    fn next_to_replace(&self, survey: &Survey, is_trapped: IsTrapped<'_>) -> Vec<u32> {
        if survey.outdated_ready.is_empty() {
            return survey.outdated_down.clone();
        }
        // Those that are down go first, since replacing them takes nothing out of service.
        let room = self.desired.job.update.parallel.saturating_sub(survey.under_way);
        let can_return = |&&number: &&u32| {
            let attempt = self.instance(number).and_then(|instance| instance.live());
            attempt.is_none_or(|attempt| {
                !is_trapped(InstanceId { job: self.id, number }, &attempt.agent)
            })
        };
        let candidates =
            survey.outdated_down.iter().chain(survey.outdated_ready.iter().filter(can_return));
        candidates.take(room as usize).copied().collect()
    }

    /// What the rollout waits for, in words.
    fn describe_obstacle(&self, survey: &Survey) -> String {
        let Some(number) = survey.first_not_ready else {
            return if let Some(number) = survey.outdated_ready.first() {
                format!("instance {number} could not start again, since its agent is cordoned")
            } else if survey.untried > 0 {
                format!("instance {} has not been placed", self.instances.len())
            } else {
                "a task of an earlier version has not ended".to_owned()
            };
        };
        let instance = self.instance(number);
        let condition = match instance.and_then(|instance| instance.attempts.last()) {
            Some(attempt) if !attempt.state.has_ended() => describe_unready(attempt).to_owned(),
            Some(attempt) if instance.is_some_and(|own| own.due.is_none()) => {
                attempt.describe_end()
            }
            _ => "has not been placed".to_owned(),
        };
        format!("instance {number} {condition}")
    }
}

/// Why a live task is not ready.
fn describe_unready(attempt: &Attempt) -> &'static str {
    match (attempt.state, attempt.health) {
        (AttemptState::Unreachable, _) => "is unreachable",
        _ if attempt.kill_requested => "has a task that has not ended since it was killed",
        (AttemptState::Running, Health::Pending) => "has not passed its health check",
        (_, Health::Failing) => "fails its health check",
        _ => "has not started",
    }
}
