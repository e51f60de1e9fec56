//! The states of jobs and of their attempts, as users see them.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A job's state in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JobState {
    /// Waiting for an offer, with nothing running.
    Queued,
    /// At least one task has been launched and has not ended.
    Running,
    /// Waiting for a back-off to end, with nothing running.
    Retrying,
    /// Scaled to zero instances.
    Idle,
    /// Killed by a user or for its deadline, with tasks that have yet to end.
    Killing,
    /// Killed by a user, and all of its tasks have ended.
    Killed,
    /// Every instance finished.
    Finished,
    /// An instance failed and none is left to run, or the job's deadline has passed.
    Failed,
    /// An instance was lost, none failed, and none is left to run.
    Lost,
}

/// How many of a job's instances are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Instances that wait for an offer.
    pub waiting: u32,
    /// Instances that wait for a back-off to end.
    pub retrying: u32,
    /// Instances whose task has been launched and has not ended.
    pub running: u32,
    /// Instances that have finished successfully.
    pub finished: u32,
    /// Instances that have failed, or that something other than haggle has killed.
    pub failed: u32,
    /// Instances that were lost with their agents.
    pub lost: u32,
}

/// How many of the tasks that have not ended are in each condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    /// Tasks that are not running yet, or have yet to pass their first health check.
    pub starting: u32,
    /// Tasks that are running, and are passing their health check if they have one.
    pub ready: u32,
    /// Tasks that failed their last health check.
    pub unhealthy: u32,
    /// Tasks whose agent the master has lost touch with.
    pub unreachable: u32,
    /// Tasks that are being killed.
    pub stopping: u32,
}

impl AddAssign for TaskCounts {
    fn add_assign(&mut self, other: Self) {
        self.starting += other.starting;
        self.ready += other.ready;
        self.unhealthy += other.unhealthy;
        self.unreachable += other.unreachable;
        self.stopping += other.stopping;
    }
}

impl JobState {
    /// Whether nothing more will run unless the job is scaled up, changed or restarted.
    #[inline]
    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Killed | Self::Finished | Self::Failed | Self::Lost)
    }

    /// The state's name in listings.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What is known of an attempt: one try at running an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AttemptState {
    /// The task has been launched, and is not yet running.
    Starting,
    /// The task is running.
    Running,
    /// The task's executor is stopping it.
    Killing,
    /// The master has lost touch with the task's agent.
    Unreachable,
    /// The task finished successfully.
    Finished,
    /// The task failed, or Mesos found it invalid.
    Failed,
    /// The task was killed.
    Killed,
    /// The task's agent is gone, or has been unreachable for too long.
    Lost,
    /// The task never started, so the attempt does not count as a try.
    Dropped,
}

impl AttemptState {
    /// Whether this state is final.
    #[inline]
    pub const fn has_ended(self) -> bool {
        !matches!(self, Self::Starting | Self::Running | Self::Killing | Self::Unreachable)
    }

    /// The state's name in listings.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
