//! When the next review of preemption is, and which jobs it leaves out.

use std::time::Duration;

use foldhash::HashSet;
use haggle_model::{JobId, Timestamp, earliest};

/// The least time between two reviews.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// The most that the size of a cluster lengthens the time between two reviews to.
const MAX_INTERVAL: Duration = Duration::from_secs(10);

/// So many jobs, agents and tasks in a review put the next one off by a millisecond.
const ITEMS_PER_MILLISECOND: usize = 2;

/// For how long a review's postponed jobs are left out, at the least.
const POSTPONEMENT: Duration = Duration::from_secs(30);

/// How often a review that faults is repeated while nothing changes. That is enough for the policy to be quarantined.
const MAX_REPEATS: u32 = 12;

/// Decides when to review. There is no timer while nothing changes, so a cluster at rest costs nothing.
#[derive(Default)]
pub(in crate::scheduler) struct ReviewSchedule {
    /// Whether a job, a task or an agent has changed since the last review began.
    has_changed: bool,
    /// The earliest time for the next review.
    not_before: Timestamp,
    /// The time of the next review of preemption, if a policy or a timer has asked for one.
    requested: Option<Timestamp>,
    /// The jobs that reviews leave out, so that they get to the later ones.
    postponed: HashSet<JobId>,
    /// When the postponed jobs are taken up again. It is set once something has changed that may help them.
    postponed_until: Option<Timestamp>,
    /// Whether the last review postponed any job, and so may not have reached all the others.
    is_sweeping: bool,
    /// How many reviews have faulted since anything changed.
    faults: u32,
}

impl ReviewSchedule {
    pub(in crate::scheduler) fn note_change(&mut self) {
        self.has_changed = true;
        self.faults = 0;
    }

    /// Notes that a review has faulted, and returns whether to repeat it.
    pub(super) fn note_fault(&mut self) -> bool {
        self.faults += 1;
        self.faults <= MAX_REPEATS
    }

    /// Asks for a review no later than `time`, if there is one.
    pub(super) fn request_at(&mut self, time: Option<Timestamp>) {
        self.requested = earliest(self.requested, time);
    }

    /// When the next review is due, if one is.
    pub(super) fn due(&self) -> Option<Timestamp> {
        if self.has_changed || self.is_sweeping {
            return Some(self.not_before);
        }
        earliest(self.requested, self.postponed_until).map(|time| time.max(self.not_before))
    }

    /// Notes that a review begins, which is about so many `items`.
    pub(super) fn begin_review(&mut self, now: Timestamp, items: usize) {
        let for_size = Duration::from_millis((items / ITEMS_PER_MILLISECOND) as u64);
        self.not_before = now + (MIN_INTERVAL + for_size).min(MAX_INTERVAL);
        self.requested = None;
        self.is_sweeping = false;
        if std::mem::take(&mut self.has_changed) && !self.postponed.is_empty() {
            self.postponed_until.get_or_insert(now + POSTPONEMENT);
        }
    }

    /// Takes the postponed jobs up again, if that is due and every other job has been looked at.
    pub(super) fn end_postponement_if_due(&mut self, now: Timestamp) {
        if !self.is_sweeping && self.postponed_until.take_if(|until| *until <= now).is_some() {
            self.postponed.clear();
        }
    }

    /// Leaves `jobs` out of the next reviews. The answers that they rest on may change at `valid_until`.
    pub(super) fn postpone(&mut self, jobs: Vec<JobId>, valid_until: Option<Timestamp>) {
        self.is_sweeping = !jobs.is_empty();
        if self.is_sweeping {
            self.postponed_until = earliest(self.postponed_until, valid_until);
        }
        self.postponed.extend(jobs);
    }

    pub(super) fn is_postponed(&self, job: JobId) -> bool {
        self.postponed.contains(&job)
    }
}
