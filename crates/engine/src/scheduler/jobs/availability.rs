//! Which of a job's instances are in service. Rollouts and drains take an instance out of service only while few
//! enough others are out. An instance that has never been launched does not count as out, since nothing was lost.

use haggle_model::{AttemptState, Restart, TaskCounts, Timestamp};

use super::{Health, Instance, JobRecord};

/// Whether an instance is doing its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::scheduler) enum Availability {
    /// The instance's task has been ready for the job's `min_healthy`. It reached that at this time.
    InService(Timestamp),
    /// The instance's task is ready, and will have been for long enough at this time.
    Ready(Timestamp),
    /// The instance finished at this time, and is not to run again.
    Finished(Timestamp),
    /// The instance has no task that is ready.
    Down,
}

impl JobRecord {
    /// How many of the job's live tasks are in each condition.
    pub fn task_counts(&self) -> TaskCounts {
        let mut counts = TaskCounts::default();
        for attempt in self.live() {
            let count = match attempt.state {
                AttemptState::Unreachable => &mut counts.unreachable,
                _ if attempt.kill_requested => &mut counts.stopping,
                AttemptState::Killing => &mut counts.stopping,
                _ if attempt.health == Health::Failing => &mut counts.unhealthy,
                _ if attempt.ready_since().is_some() => &mut counts.ready,
                _ => &mut counts.starting,
            };
            *count += 1;
        }
        counts
    }

    pub(in crate::scheduler) fn availability(
        &self,
        instance: &Instance,
        now: Timestamp,
    ) -> Availability {
        let Some(attempt) = instance.attempts.last() else { return Availability::Down };
        if instance.has_finished() {
            return Availability::Finished(attempt.since);
        }
        match attempt.ready_since().map(|since| since + self.desired.job.update.min_healthy) {
            Some(time) if time <= now => Availability::InService(time),
            Some(time) => Availability::Ready(time),
            None => Availability::Down,
        }
    }

    /// The instances that the job is to have, with their numbers, without those that have never been launched
    /// and without some that have finished.
    pub(in crate::scheduler) fn wanted_instances(&self) -> impl Iterator<Item = (u32, &Instance)> {
        self.later_instances().take_while(|&(number, _)| number < self.desired.job.instances)
    }

    /// The host on which a drain has stopped `instance`, unless the instance has been in service since, or has ended.
    pub(in crate::scheduler) fn moving_from<'a>(
        &self,
        instance: &'a Instance,
        now: Timestamp,
    ) -> Option<&'a str> {
        let is_back = matches!(self.availability(instance, now), Availability::InService(_));
        instance.moving_from.as_deref().filter(|_| !is_back && !instance.has_ended())
    }

    /// Whether the job is meant to have all of its instances running at all times. Any other job may have a long
    /// queue of them in the normal course of things.
    pub fn is_service(&self) -> bool {
        self.desired.job.restart == Restart::Always && self.desired.job.caps.is_unlimited()
    }

    /// Whether some task may have ended or become unhealthy while haggle was not subscribed.
    pub(in crate::scheduler) fn awaits_reconciliation(&self) -> bool {
        self.live().any(|attempt| attempt.awaits_reconciliation())
    }
}
