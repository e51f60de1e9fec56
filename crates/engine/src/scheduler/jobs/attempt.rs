//! One try at running an instance, and what status updates do to it.
//!
//! Only an update ends an attempt. A timer never does: it asks the master, and the answer decides.
//! That is why no crash or failover can start a second attempt beside a first.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{ExecutorInfo, TaskId, TaskState, TaskStatus};
use haggle_model::{Amounts, AttemptState, Reuse, Timestamp, doubled, text};

use crate::claim::{PreemptedFor, Victim};

/// The first wait before a reconciliation or a kill that had no answer is repeated.
const FIRST_CHECK_DELAY: Duration = Duration::from_secs(5);
/// The longest wait before a reconciliation or a kill that had no answer is repeated.
const LONGEST_CHECK_DELAY: Duration = Duration::from_secs(60);

/// One Mesos task: one try at running an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The attempt's place among its instance's attempts, from 0.
    pub number: u32,
    /// The number of the job's version that the task runs.
    pub version: u32,
    /// The task's id, which is never used again.
    pub task_id: TaskId,
    /// The agent that the task was sent to.
    pub agent: Arc<Agent>,
    /// The role of the offer that the task was launched on.
    pub role: Option<Arc<str>>,
    /// What the task counts against its job's caps and its queue.
    pub amounts: Amounts,
    /// Who can use the task's resources once it has ended.
    pub reuse: Reuse,
    /// The values of the task's `PORT0`, `PORT1` and so on.
    pub ports: Vec<u64>,
    /// The custom executor that runs the task, if its job has one.
    pub executor: Option<Arc<ExecutorInfo>>,
    /// When the task was launched.
    pub launched: Timestamp,
    /// The attempt's state, as far as haggle knows.
    pub state: AttemptState,
    /// When the attempt entered its present state.
    pub since: Timestamp,
    /// The state in Mesos' last update, such as `TASK_GONE`.
    pub reported: Option<String>,
    /// The message in Mesos' last update, or haggle's own explanation of the state.
    pub message: Option<String>,
    /// Whether the agent has ever said that it has the task. If not, the task may never have got
    /// there.
    pub confirmed: bool,
    /// What the task's health check has last said.
    pub health: Health,
    /// Whether haggle is killing the task.
    pub kill_requested: bool,
    /// Why haggle is killing the task, if that is in order to run its instance again.
    pub replaced_for: Option<Replacement>,
    /// For whom the task has given way, if haggle has preempted it.
    pub preempted_for: Option<Box<PreemptedFor>>,
    /// When to reconcile the task, or to kill it if that has been requested. This is not stored.
    pub check: Option<Check>,
}

/// What a task's health check has last said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// The task has no health check.
    Unchecked,
    /// The check has had no result yet.
    Pending,
    /// The check has been passing since this time.
    Passing(Timestamp),
    /// The last check failed.
    Failing,
}

/// Why a task is killed and its instance run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// A rollout has reached the instance.
    Rollout,
    /// A user has restarted the instance.
    Restart,
    /// The task's agent is being drained.
    Drain,
}

impl Health {
    /// Whether the last check passed, if there has been one.
    pub fn is_passing(self) -> Option<bool> {
        match self {
            Self::Unchecked | Self::Pending => None,
            Self::Passing(_) => Some(true),
            Self::Failing => Some(false),
        }
    }
}

/// A reconciliation or a kill that is repeated, ever less often, until the master answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    due: Timestamp,
    /// How many times the reconciliation or the kill has been sent.
    count: u32,
}

impl Attempt {
    /// What the task holds, `with_executor` or without. Only a custom executor counts.
    pub(crate) fn held(&self, with_executor: bool) -> Amounts {
        let mut amounts = self.amounts.clone();
        if with_executor && let Some(executor) = &self.executor {
            amounts += &Amounts::of(&executor.resources);
        }
        amounts
    }

    /// The id of the executor in whose sandbox the task runs.
    pub fn executor_id(&self) -> &str {
        self.executor.as_ref().map_or(&self.task_id.value, |executor| &executor.executor_id.value)
    }

    /// Since when the task has been ready: running, not being killed, and passing its health check if it has one.
    pub fn ready_since(&self) -> Option<Timestamp> {
        if self.state != AttemptState::Running || self.kill_requested {
            return None;
        }
        match self.health {
            Health::Unchecked => Some(self.since),
            Health::Passing(since) => Some(since.max(self.since)),
            Health::Pending | Health::Failing => None,
        }
    }

    /// Whether the task has ended badly, and not because haggle killed it.
    pub fn has_failed(&self) -> bool {
        !self.kill_requested
            && matches!(
                self.state,
                AttemptState::Failed | AttemptState::Killed | AttemptState::Lost
            )
    }

    /// What has become of the task, in words: why haggle has killed it, or else Mesos' last message.
    pub fn explanation(&self) -> Option<String> {
        if let Some(preempted_for) = &self.preempted_for {
            return Some(preempted_for.to_string());
        }
        let own_words = match self.replaced_for {
            Some(Replacement::Rollout) => "replaced by a rollout",
            Some(Replacement::Restart) => "restarted",
            Some(Replacement::Drain) => "moved by a drain",
            None if self.is_killed_as_unhealthy() => "killed for failing its health check",
            None => return self.message.clone(),
        };
        Some(own_words.to_owned())
    }

    /// How the task ended, as in `failed on alpha (exit code 3)`.
    pub(super) fn describe_end(&self) -> String {
        let hostname = &self.agent.hostname;
        if self.is_killed_as_unhealthy() {
            return format!("failed its health check on {hostname}");
        }
        let verb = match self.state {
            AttemptState::Finished => "exited",
            AttemptState::Killed => "was killed",
            AttemptState::Lost => "was lost",
            _ => "failed",
        };
        match &self.message {
            Some(message) => format!("{verb} on {hostname} ({message})"),
            None => format!("{verb} on {hostname}"),
        }
    }

    /// Whether the task is on record as running, and the master has yet to confirm that to this subscription.
    pub(super) fn awaits_reconciliation(&self) -> bool {
        self.state == AttemptState::Running && !self.kill_requested && self.check.is_some()
    }

    /// The task, as a claim names it.
    pub(crate) fn as_victim(&self) -> Victim {
        Victim { task: self.task_id.clone(), framework: None, launched: self.launched }
    }

    /// Has the task killed, at once and then again and again until it has ended.
    pub(super) fn request_kill(&mut self) {
        self.kill_requested = true;
        self.check_from(Timestamp::EPOCH);
    }

    /// Has the task killed so that its instance runs again, unless it is being killed already.
    pub(super) fn replace(&mut self, why: Replacement) {
        if !self.kill_requested {
            self.replaced_for = Some(why);
            self.request_kill();
        }
    }

    /// Schedules a reconciliation of a new attempt, in case no update comes for it soon.
    pub(super) fn expect_first_update(&mut self) {
        self.check_from(self.launched + FIRST_CHECK_DELAY * 2);
    }

    /// Schedules a check of the attempt at `time`, which is repeated until there is an answer.
    pub(super) fn check_from(&mut self, time: Timestamp) {
        self.check = Some(Check { due: time, count: 0 });
    }

    pub(super) fn next_check(&self) -> Option<Timestamp> {
        self.check.map(|check| check.due)
    }

    /// Whether a check is due. If so, the next check is scheduled.
    pub(super) fn take_due_check(&mut self, now: Timestamp) -> bool {
        let Some(check) = self.check.as_mut().filter(|check| check.due <= now) else {
            return false;
        };
        check.due = now + doubled(FIRST_CHECK_DELAY, check.count, LONGEST_CHECK_DELAY);
        check.count = check.count.saturating_add(1);
        true
    }

    /// Takes a status update, whose state is `reported`. An attempt that has been unreachable for
    /// `grace` is lost.
    pub(super) fn apply_update(
        &mut self,
        now: Timestamp,
        status: &TaskStatus,
        reported: TaskState,
        grace: Duration,
    ) {
        // Only the master says TASK_STAGING, and the agent may yet never hear of the task.
        self.confirmed |= matches!(
            reported,
            TaskState::TaskStarting | TaskState::TaskRunning | TaskState::TaskKilling
        );
        self.reported = Some(reported.as_str_name().to_owned());
        let reason = reason_of(status);
        let state = self.interpret(reported, reason);

        // A reconciliation that says nothing new must not replace the executor's own message.
        if reason != Some(Reason::Reconciliation) || state != self.state {
            let message = status.message.as_deref().map(|message| text::one_line(message, 1024));
            self.message = message.filter(|message| !message.is_empty());
        }
        if state != self.state {
            self.enter(now, state);
        }
        self.health = match (self.health, status.healthy) {
            (health @ Health::Unchecked, _) | (health, None) => health,
            (health @ Health::Passing(_), Some(true)) => health,
            (_, Some(true)) => Health::Passing(now),
            (_, Some(false)) => Health::Failing,
        };

        let is_unreachable = state == AttemptState::Unreachable;
        if is_unreachable && now.since(self.since) >= grace {
            self.enter(now, AttemptState::Lost);
            self.message =
                Some(format!("its agent was unreachable for over {} s", grace.as_secs()));
        } else if self.kill_requested {
            // The kill goes on being repeated until the task ends.
        } else if is_unreachable {
            self.check_from(self.since + grace);
        } else {
            self.check = None;
        }
    }

    /// The master has removed the framework, which kills its tasks without any update.
    pub(super) fn end_with_framework(&mut self, now: Timestamp) {
        let state = if self.kill_requested { AttemptState::Killed } else { AttemptState::Lost };
        self.enter(now, state);
        self.message = Some("the framework was removed".to_owned());
    }

    fn is_killed_as_unhealthy(&self) -> bool {
        self.state == AttemptState::Killed && self.health == Health::Failing && !self.kill_requested
    }

    fn enter(&mut self, now: Timestamp, state: AttemptState) {
        self.state = state;
        self.since = now;
    }

    /// The attempt's state after an update with the state `reported` and this `reason`.
    fn interpret(&self, reported: TaskState, reason: Option<Reason>) -> AttemptState {
        match reported {
            TaskState::TaskStaging | TaskState::TaskStarting => AttemptState::Starting,
            TaskState::TaskRunning => AttemptState::Running,
            TaskState::TaskKilling => AttemptState::Killing,
            TaskState::TaskUnreachable => AttemptState::Unreachable,
            TaskState::TaskFinished => AttemptState::Finished,
            TaskState::TaskFailed | TaskState::TaskError => AttemptState::Failed,
            TaskState::TaskKilled => AttemptState::Killed,
            TaskState::TaskDropped => AttemptState::Dropped,
            TaskState::TaskLost if reason == Some(Reason::InvalidOffers) => AttemptState::Dropped,
            // The agent is registered and has never heard of the task. Had the task run, the agent
            // would keep its first update until haggle acknowledged it, and haggle stores an update
            // first.
            TaskState::TaskGone if reason == Some(Reason::Reconciliation) && !self.confirmed => {
                AttemptState::Dropped
            }
            TaskState::TaskLost
            | TaskState::TaskGone
            | TaskState::TaskGoneByOperator
            | TaskState::TaskUnknown => AttemptState::Lost,
        }
    }
}

/// The reason that an update gives, if it gives one that haggle knows.
pub(super) fn reason_of(status: &TaskStatus) -> Option<Reason> {
    Reason::try_from(status.reason?).ok()
}
