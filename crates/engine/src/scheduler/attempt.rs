use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::{ExecutorInfo, TaskId};
use serde::{Deserialize, Serialize};

use crate::time::doubled;
use crate::{Timestamp, Usage};

/// The first and the longest wait before a question or a kill that got no answer is repeated.
pub(super) const FIRST_CHECK: Duration = Duration::from_secs(5);
const LONGEST_CHECK: Duration = Duration::from_secs(60);

/// One Mesos task: one try at running an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// Counts the instance's attempts from 0.
    pub number: u32,
    /// The task's id, which is never used again.
    pub task_id: TaskId,
    /// Where it was sent.
    pub agent: Arc<Agent>,
    /// The role of the offer that it took.
    pub role: Option<Arc<str>>,
    /// What it counts against caps.
    pub usage: Usage,
    /// Its `PORT0` and so on.
    pub ports: Vec<u64>,
    /// The custom executor that runs it.
    pub executor: Option<Arc<ExecutorInfo>>,
    /// When it was sent.
    pub launched: Timestamp,
    /// What is known of it.
    pub state: AttemptState,
    /// Since when.
    pub since: Timestamp,
    /// The state in Mesos' last update, such as `TASK_GONE`.
    pub reported: Option<String>,
    /// That update's message.
    pub message: Option<String>,
    /// Whether its agent has ever said that it has the task. If not, it may never have got there.
    pub confirmed: bool,
    /// Whether it is being killed.
    pub kill_requested: bool,
    /// When to ask the master about it, or to kill it, and how often that has gone unanswered.
    pub check: Option<(Timestamp, u32)>,
}

/// What is known of an [`Attempt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptState {
    /// Launched, and not yet running.
    Starting,
    /// Running.
    Running,
    /// Its executor is stopping it.
    Killing,
    /// The master has lost touch with its agent.
    Unreachable,
    /// It ended well.
    Finished,
    /// It ended badly, or Mesos found it invalid.
    Failed,
    /// It was killed.
    Killed,
    /// Its agent is gone, or has been unreachable for too long.
    Lost,
    /// It never started, so it does not count as a try.
    Dropped,
}

impl AttemptState {
    /// Whether nothing more can become of it.
    pub const fn has_ended(self) -> bool {
        !matches!(self, Self::Starting | Self::Running | Self::Killing | Self::Unreachable)
    }

    /// Its name in listings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Killing => "killing",
            Self::Unreachable => "unreachable",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Lost => "lost",
            Self::Dropped => "dropped",
        }
    }
}

impl Attempt {
    /// The executor in whose sandbox it runs.
    pub fn executor_id(&self) -> &str {
        self.executor.as_ref().map_or(&self.task_id.value, |executor| &executor.executor_id.value)
    }

    /// Has it checked at `time`, and then again and again until there is an answer.
    pub(super) fn check_from(&mut self, time: Timestamp) {
        self.check = Some((time, 0));
    }

    /// Whether a check is due. If so, the next is set.
    pub(super) fn take_check(&mut self, now: Timestamp) -> bool {
        let Some((_, times)) = self.check.filter(|(due, _)| *due <= now) else { return false };
        self.check =
            Some((now + doubled(FIRST_CHECK, times, LONGEST_CHECK), times.saturating_add(1)));
        true
    }
}
