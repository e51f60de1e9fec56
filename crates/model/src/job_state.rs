//! The states of jobs and of their attempts, as users see them.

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
    /// Waiting out a back-off, with nothing running.
    Retrying,
    /// Scaled to nothing.
    Idle,
    /// Stopped, with tasks that have yet to end.
    Killing,
    /// Stopped.
    Killed,
    /// Every instance finished.
    Finished,
    /// An instance failed, and none is left to run.
    Failed,
    /// An instance was lost, none failed, and none is left to run.
    Lost,
}

/// How many of a job's instances are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Waiting for an offer.
    pub waiting: u32,
    /// Waiting out a back-off.
    pub retrying: u32,
    /// Launched, and not ended.
    pub running: u32,
    /// Ended well.
    pub finished: u32,
    /// Ended badly, or killed by someone else.
    pub failed: u32,
    /// Lost with their agents.
    pub lost: u32,
}

impl JobState {
    /// Whether nothing more will run unless the job is scaled up.
    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Killed | Self::Finished | Self::Failed | Self::Lost)
    }

    /// Its name in listings.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What is known of an attempt: one try at running an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    pub fn name(self) -> &'static str {
        self.into()
    }
}
