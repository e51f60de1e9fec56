//! A job's rollout, and what an attempt has on record for rollouts and drains.

use haggle_engine as engine;
use haggle_model as model;
use haggle_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::convert::convert_all;
use crate::job::JobSpec;

/// The replacement of a job's tasks with those of its present version.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rollout {
    kind: RolloutKind,
    started: Timestamp,
    state: RolloutState,
    outdated: Vec<JobSpec>,
    rollback: Option<JobSpec>,
    last_version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum RolloutKind {
    Update,
    Rollback,
    Restart,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum RolloutState {
    Running,
    Stopped { cause: String },
    Complete,
}

impl From<engine::Rollout> for Rollout {
    fn from(rollout: engine::Rollout) -> Self {
        Self {
            kind: match rollout.kind {
                model::RolloutKind::Update => RolloutKind::Update,
                model::RolloutKind::Rollback => RolloutKind::Rollback,
                model::RolloutKind::Restart => RolloutKind::Restart,
            },
            started: rollout.started,
            state: match rollout.state {
                model::RolloutState::Running => RolloutState::Running,
                model::RolloutState::Stopped => {
                    RolloutState::Stopped { cause: rollout.cause.unwrap_or_default() }
                }
                model::RolloutState::Complete => RolloutState::Complete,
            },
            outdated: convert_all(rollout.outdated),
            rollback: rollout.rollback.map(Into::into),
            last_version: rollout.last_version,
        }
    }
}

impl From<Rollout> for engine::Rollout {
    fn from(rollout: Rollout) -> Self {
        let (state, cause) = match rollout.state {
            RolloutState::Running => (model::RolloutState::Running, None),
            RolloutState::Stopped { cause } => (model::RolloutState::Stopped, Some(cause)),
            RolloutState::Complete => (model::RolloutState::Complete, None),
        };
        Self {
            kind: match rollout.kind {
                RolloutKind::Update => model::RolloutKind::Update,
                RolloutKind::Rollback => model::RolloutKind::Rollback,
                RolloutKind::Restart => model::RolloutKind::Restart,
            },
            started: rollout.started,
            state,
            cause,
            outdated: convert_all(rollout.outdated),
            rollback: rollout.rollback.map(Into::into),
            last_version: rollout.last_version,
        }
    }
}

/// What a task's health check has last said.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Health {
    #[default]
    Unchecked,
    Pending,
    PassingSince(Timestamp),
    Failing,
}

impl Health {
    pub(crate) fn is_unchecked(&self) -> bool {
        matches!(self, Self::Unchecked)
    }
}

impl From<engine::Health> for Health {
    fn from(health: engine::Health) -> Self {
        match health {
            engine::Health::Unchecked => Self::Unchecked,
            engine::Health::Pending => Self::Pending,
            engine::Health::Passing(since) => Self::PassingSince(since),
            engine::Health::Failing => Self::Failing,
        }
    }
}

impl From<Health> for engine::Health {
    fn from(health: Health) -> Self {
        match health {
            Health::Unchecked => Self::Unchecked,
            Health::Pending => Self::Pending,
            Health::PassingSince(since) => Self::Passing(since),
            Health::Failing => Self::Failing,
        }
    }
}

/// Why a task is killed and its instance run again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Replacement {
    Rollout,
    Restart,
    Drain,
}

impl From<engine::Replacement> for Replacement {
    fn from(replacement: engine::Replacement) -> Self {
        match replacement {
            engine::Replacement::Rollout => Self::Rollout,
            engine::Replacement::Restart => Self::Restart,
            engine::Replacement::Drain => Self::Drain,
        }
    }
}

impl From<Replacement> for engine::Replacement {
    fn from(replacement: Replacement) -> Self {
        match replacement {
            Replacement::Rollout => Self::Rollout,
            Replacement::Restart => Self::Restart,
            Replacement::Drain => Self::Drain,
        }
    }
}
