//! One of a job's instances: its attempts, and when it is launched again.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::task_status::Reason;
use haggle_model::{AttemptState, JobSpec, Restart, Timestamp, doubled, impossible};

use super::attempt::{Attempt, Replacement};

/// How many of an instance's attempts stay on record.
const KEPT_ATTEMPTS: usize = 10;
/// The wait before an instance's first restart. It doubles with each further failure.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// An attempt that lasts this long resets its instance's back-off.
const BACKOFF_RESET: Duration = Duration::from_secs(600);

/// One of a job's instances. All of its attempts have ended, except perhaps the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// When the instance may be launched again. `None` while it runs, and once it is not to run
    /// again.
    pub due: Option<Timestamp>,
    /// How many of the instance's attempts in a row have ended soon after they began.
    pub consecutive_failures: u32,
    /// How many of the instance's attempts have failed since it was last replaced or restarted.
    pub failures: u32,
    /// The number of the job's version that the instance's next attempt is to run.
    pub version: u32,
    /// The host on which a drain has stopped the instance. This is cleared at the first change after the instance is
    /// back in service.
    pub moving_from: Option<Arc<str>>,
    /// The instance's latest attempts, the oldest first.
    pub attempts: Vec<Attempt>,
}

impl Instance {
    /// The instance's attempt that has not ended, if it has one.
    pub fn live(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| !attempt.state.has_ended())
    }

    pub(super) fn live_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| !attempt.state.has_ended())
    }

    /// Whether the instance is to be launched again, and its back-off is over.
    pub(super) fn is_ready(&self, now: Timestamp) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub(super) fn next_attempt_number(&self) -> u32 {
        self.attempts.last().map_or(0, |attempt| attempt.number.saturating_add(1))
    }

    /// Adds a new attempt, and drops the oldest beyond [`KEPT_ATTEMPTS`].
    pub(super) fn begin(&mut self, attempt: Attempt) {
        self.due = None;
        self.version = attempt.version;
        self.attempts.drain(..self.attempts.len().saturating_sub(KEPT_ATTEMPTS - 1));
        // Most instances only ever have one attempt, and a plain `push` would allocate for four.
        self.attempts.reserve_exact(1);
        self.attempts.push(attempt);
    }

    /// Whether the instance has no task, and is not to get another.
    pub(in crate::scheduler) fn has_ended(&self) -> bool {
        self.due.is_none() && self.live().is_none()
    }

    /// Whether the instance has finished, and is not to run again.
    pub(super) fn has_finished(&self) -> bool {
        self.due.is_none()
            && self.attempts.last().is_some_and(|attempt| attempt.state == AttemptState::Finished)
    }

    /// Has the instance run again with the version numbered `version`, as soon as any task that it has has ended.
    /// Its earlier failures no longer count.
    pub(super) fn replace(&mut self, now: Timestamp, version: u32, why: Replacement) {
        self.version = version;
        self.failures = 0;
        self.consecutive_failures = 0;
        match self.live_mut() {
            Some(attempt) => attempt.replace(why),
            None => self.due = Some(self.due.map_or(now, |due| due.min(now))),
        }
    }

    /// Decides whether and when the instance runs again, after its last attempt has ended for
    /// `reason`.
    pub(super) fn plan_restart(&mut self, now: Timestamp, job: &JobSpec, reason: Option<Reason>) {
        let Some(attempt) = self.attempts.last() else {
            return impossible!("a restart is planned for an instance that has had no attempt");
        };
        let finished = attempt.state == AttemptState::Finished;
        let dropped = attempt.state == AttemptState::Dropped;
        let never_arrived =
            dropped && matches!(reason, Some(Reason::InvalidOffers | Reason::Reconciliation));
        let must_run_again =
            matches!(attempt.replaced_for, Some(Replacement::Rollout | Replacement::Restart));
        let is_done = finished && job.restart != Restart::Always && !must_run_again;
        // A task that never arrived is retried without a back-off. So is a task that haggle killed:
        // one that was preempted or replaced, or whose job is scaled back up.
        if never_arrived || (attempt.kill_requested && !is_done) {
            self.due = Some(now);
            return;
        }

        self.failures = self.failures.saturating_add(attempt.has_failed().into());
        let is_out_of_retries =
            attempt.has_failed() && job.max_retries.is_some_and(|most| self.failures > most);
        let runs_again = match job.restart {
            _ if is_out_of_retries => false,
            Restart::Never => dropped,
            Restart::OnFailure => !finished,
            Restart::Always => true,
        };
        if now.since(attempt.launched) >= BACKOFF_RESET {
            self.consecutive_failures = 0;
        }
        let backoff = doubled(FIRST_BACKOFF, self.consecutive_failures, job.max_backoff);
        self.due = runs_again.then_some(now + backoff);
        self.consecutive_failures = self.consecutive_failures.saturating_add(1);
    }
}
