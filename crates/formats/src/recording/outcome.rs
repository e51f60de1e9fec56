//! What a recorded round decided.

use haggle_engine as engine;
use serde::{Deserialize, Serialize};

/// What was decided about one offer.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    offer_id: String,
    hostname: String,
    tasks: Vec<(String, String)>,
    changes: Vec<(String, String)>,
    cause: Option<String>,
    policy_says: Option<String>,
    message: Option<String>,
    refuse_ms: Option<u64>,
}

impl From<engine::Outcome> for Outcome {
    fn from(outcome: engine::Outcome) -> Self {
        Self {
            offer_id: outcome.offer_id,
            hostname: outcome.hostname,
            tasks: outcome.tasks,
            changes: outcome.changes,
            cause: outcome.cause,
            policy_says: outcome.policy_says,
            message: outcome.message,
            refuse_ms: outcome.refuse_ms,
        }
    }
}

impl From<Outcome> for engine::Outcome {
    fn from(outcome: Outcome) -> Self {
        Self {
            offer_id: outcome.offer_id,
            hostname: outcome.hostname,
            tasks: outcome.tasks,
            changes: outcome.changes,
            cause: outcome.cause,
            policy_says: outcome.policy_says,
            message: outcome.message,
            refuse_ms: outcome.refuse_ms,
        }
    }
}
