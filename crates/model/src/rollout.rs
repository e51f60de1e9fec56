//! Rollouts, which replace a job's tasks a few at a time with those of another version.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How fast a job's tasks may be replaced, by a rollout or a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpdateStrategy {
    /// How many of the job's instances may be out of service at once.
    pub parallel: u32,
    /// For how long a new task must be ready before its instance counts as in service.
    pub min_healthy: Duration,
    /// For how long a rollout may go without another instance coming into service, before it stops.
    pub timeout: Duration,
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self { parallel: 1, min_healthy: Duration::from_secs(5), timeout: Duration::from_secs(600) }
    }
}

/// What a rollout was started for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RolloutKind {
    /// A version from a job file.
    Update,
    /// A return to an earlier version.
    Rollback,
    /// New tasks of the same description as the old.
    Restart,
}

/// How far a rollout has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RolloutState {
    /// Instances are being replaced.
    Running,
    /// Something went wrong, so no further instance is replaced.
    Stopped,
    /// Every instance has come into service on the new version, or has finished.
    Complete,
}
