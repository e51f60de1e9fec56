//! What users have asked of a job: its versions, the rollout between them, and whether it is stopped.

use std::mem;
use std::sync::Arc;

use haggle_model::{JobSpec, RolloutKind, RolloutState, Timestamp};

/// What users have asked of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    /// The job's present version as it was admitted, with its present number of instances.
    pub job: Arc<JobSpec>,
    /// When the job was submitted.
    pub submitted: Timestamp,
    /// When the job was last scaled up while nothing of it waited. No instance has waited for longer.
    pub scaled_up: Option<Timestamp>,
    /// How the job was stopped, if it has been.
    pub stop: Option<Stop>,
    /// When the job was stopped. The first release did not store that.
    pub stopped: Option<Timestamp>,
    /// When the time to the job's deadline last began anew, if it has since the job was submitted.
    pub deadline_from: Option<Timestamp>,
    /// The job's latest rollout, if it has had one.
    pub rollout: Option<Box<Rollout>>,
}

/// How a job was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The job was killed, and its record stays.
    Killed,
    /// The job had not ended by its deadline.
    DeadlinePassed,
    /// The job was deleted. Its name is free at once, and its record goes when its last task has
    /// ended.
    Deleted,
}

/// The replacement of a job's tasks with those of its present version.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// What the rollout was started for.
    pub kind: RolloutKind,
    /// When the rollout was started.
    pub started: Timestamp,
    /// How far the rollout has got.
    pub state: RolloutState,
    /// Why the rollout has stopped, if it has.
    pub cause: Option<String>,
    /// The other versions that some instances still have. Every live task is of one of these, or of the
    /// present version.
    pub outdated: Vec<Arc<JobSpec>>,
    /// The version that a rollback returns to.
    pub rollback: Option<Arc<JobSpec>>,
    /// The highest number that a version of the job has had.
    pub last_version: u32,
}

impl DesiredState {
    pub(super) fn new(now: Timestamp, job: JobSpec) -> Self {
        Self {
            job: Arc::new(JobSpec { version: JobSpec::FIRST_VERSION, ..job }),
            submitted: now,
            scaled_up: None,
            stop: None,
            stopped: None,
            deadline_from: None,
            rollout: None,
        }
    }

    /// The version with this number if it is still in use, and otherwise the present version.
    #[inline]
    pub fn version(&self, number: u32) -> &Arc<JobSpec> {
        self.outdated().iter().find(|job| job.version == number).unwrap_or(&self.job)
    }

    /// The version that a rollback returns to, if there is one.
    pub fn rollback(&self) -> Option<&Arc<JobSpec>> {
        self.rollout.as_ref()?.rollback.as_ref()
    }

    /// When the job is stopped unless it has ended.
    pub fn deadline(&self) -> Option<Timestamp> {
        Some(self.deadline_from.unwrap_or(self.submitted) + self.job.deadline?)
    }

    /// The versions that are being replaced.
    #[inline]
    pub(crate) fn outdated(&self) -> &[Arc<JobSpec>] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.outdated)
    }

    /// The job's rollout, unless that is complete.
    pub(super) fn open_rollout(&self) -> Option<&Rollout> {
        self.rollout.as_deref().filter(|rollout| rollout.state != RolloutState::Complete)
    }

    /// Since when an instance has been ready to run. `retry_due` is when its back-off ended, if it has run
    /// before.
    pub(super) fn ready_since(&self, retry_due: Option<Timestamp>) -> Timestamp {
        let ready = retry_due.unwrap_or(self.submitted);
        ready.max(self.scaled_up.unwrap_or(ready))
    }

    /// Starts a rollout that only watches the first version of a new job come into service.
    pub(super) fn watch_first_version(&mut self) {
        self.rollout = Some(Box::new(Rollout {
            kind: RolloutKind::Update,
            started: self.submitted,
            state: RolloutState::Running,
            cause: None,
            outdated: Vec::new(),
            rollback: None,
            last_version: self.job.version,
        }));
    }

    /// Makes `job` the present version, and starts its rollout. `is_in_use` says whether some instance has
    /// the version with a given number.
    pub(super) fn start_rollout(
        &mut self,
        now: Timestamp,
        mut job: JobSpec,
        mut kind: RolloutKind,
        is_in_use: impl Fn(u32) -> bool,
    ) {
        let is_unproven = self.open_rollout().is_some_and(|open| open.kind == RolloutKind::Update);
        let (mut outdated, mut rollback, mut last_version) = match self.rollout.take() {
            Some(rollout) => (rollout.outdated, rollout.rollback, rollout.last_version),
            None => (Vec::new(), None, self.job.version),
        };

        // A return to an earlier version takes its number, so that the tasks which still have it stay.
        let mut earlier = outdated.iter().rev().chain(&rollback);
        let same = earlier.find(|earlier| earlier.has_same_tasks(&job));
        job.version = match same {
            Some(earlier) if kind != RolloutKind::Restart => earlier.version,
            _ => {
                last_version = last_version.saturating_add(1);
                last_version
            }
        };
        let replaced = mem::replace(&mut self.job, Arc::new(job));

        if kind == RolloutKind::Restart {
            // A restart is another try at an update that did not complete.
            if is_unproven {
                kind = RolloutKind::Update;
            }
        } else if !is_unproven || rollback.is_none() {
            rollback = Some(replaced.clone());
        }
        rollback.take_if(|target| target.version == self.job.version);
        outdated.push(replaced);
        outdated.retain(|old| old.version != self.job.version && is_in_use(old.version));

        self.stop = None;
        self.stopped = None;
        self.deadline_from = Some(now);
        self.rollout = Some(Box::new(Rollout {
            kind,
            started: now,
            state: RolloutState::Running,
            cause: None,
            outdated,
            rollback,
            last_version,
        }));
    }

    /// Stops the rollout for `cause`. Returns false if no rollout was running.
    pub(super) fn stop_rollout(&mut self, cause: String) -> bool {
        match &mut self.rollout {
            Some(rollout) if rollout.state == RolloutState::Running => {
                rollout.state = RolloutState::Stopped;
                rollout.cause = Some(cause);
                true
            }
            _ => false,
        }
    }

    pub(super) fn complete_rollout(&mut self) {
        if let Some(rollout) = &mut self.rollout {
            rollout.state = RolloutState::Complete;
            rollout.cause = None;
            rollout.outdated.clear();
        }
    }
}
