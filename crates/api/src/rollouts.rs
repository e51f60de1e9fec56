//! How far the replacement of a job's tasks has got.

use haggle_model::{RolloutKind, RolloutState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The replacement of a job's tasks with those of its present version.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Rollout)]
pub struct RolloutView {
    /// What the rollout was started for: `update`, `rollback` or `restart`.
    #[schema(value_type = String)]
    pub kind: RolloutKind,
    /// How far the rollout has got: `running`, `stopped` or `complete`.
    #[schema(value_type = String)]
    pub state: RolloutState,
    /// When the rollout was started, in RFC 3339.
    #[schema(format = DateTime)]
    pub started: String,
    /// How many instances are in service on the present version, or have finished.
    pub updated: u32,
    /// Why the rollout has stopped.
    #[schema(required)]
    pub message: Option<String>,
}
