//! Why a job waits, as users see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One reason that a job waits, and the agents that it accounts for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReasonCount {
    /// A fixed word for the kind of cause, such as `resources`.
    pub cause: String,
    /// The policy that is the cause, if one is.
    pub policy: Option<Arc<str>>,
    /// The resource that is short or capped, if one is.
    pub resource: Option<Arc<str>>,
    /// The cause in words.
    pub message: String,
    /// How many agents it accounts for. Each stands for one offer, whatever roles it has offers in.
    pub offers: u32,
    /// A few of those agents: for a shortage, the nearest misses.
    pub agents: Vec<Example>,
}

/// One of a [`ReasonCount`]'s agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    /// Its id.
    pub id: String,
    /// Its name.
    pub hostname: String,
    /// For a shortage: the amount that it offered of that resource, if any.
    pub offered: Option<Value>,
    /// For a shortage: what else it offered of that resource, if the cause names that as unusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unusable: Option<Value>,
}
