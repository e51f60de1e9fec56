//! Policies, as the engine sees them.
//!
//! A [`Component`] is code, a [`ConfiguredPolicy`] is a component with a name and settings, and [`Policies`]
//! are the mounts of every stage. All three are immutable, so a swap is the exchange of one `Arc`.
//! Running instances, with their caches, belong to a [`Planner`](crate::Planner).

mod calls;
mod configured;
mod contract;
mod intern;
mod manifest;
mod projection;
mod runner;
mod stage;
mod verdicts;

pub use configured::{Chain, ConfiguredPolicy, Policies, PolicyError};
pub use contract::{
    Appetite, Batch, Component, ConstraintResult, DeclineRequest, DemandView, Fault, Guest,
    HoldingView, Interest, JobView, Limits, Obstacles, Opening, ReviewResult, Source, Tenancy,
    Volume,
};
pub use manifest::{JobField, Manifest};
pub use projection::AgentProjection;
pub use runner::CheckMode;
pub(crate) use runner::{PolicyRunner, RoundContext};
pub use stage::{Cardinality, Stage, StageInfo};
pub(crate) use verdicts::Verdict;

/// A policy's settings, or a job's `[policy]` table.
pub type Options = std::collections::BTreeMap<String, serde_json::Value>;

/// Whether a key's name suggests that its value is a secret.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    ["secret", "password", "token", "credential"].iter().any(|word| key.contains(word))
}

/// `options` with the texts of such keys replaced, at any depth.
pub fn masked(options: &Options) -> Options {
    use serde_json::Value;
    fn mask(value: &Value, secret: bool) -> Value {
        match value {
            Value::String(_) if secret => "***".into(),
            Value::Array(items) => items.iter().map(|item| mask(item, secret)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, it)| (key, mask(it, secret || is_secret(key)))).collect()
            }
            other => other.clone(),
        }
    }
    options.iter().map(|(key, value)| (key.clone(), mask(value, is_secret(key)))).collect()
}
