//! Policies, as the engine sees them.
//!
//! A [`Component`] is code, a [`Mount`] is a component with a name and settings, and [`Policies`]
//! are the mounts of every stage. All three are immutable, so a swap is the exchange of one `Arc`.
//! Running instances, with their caches, belong to a [`Judge`](crate::Judge).

mod contract;
mod intern;
mod lens;
mod manifest;
mod mount;
mod questions;
mod session;
mod verdicts;

pub use contract::{
    Appetite, Batch, Component, DemandView, Fault, Findings, Guest, HoldingView, Interest, JobView,
    Judgement, Limits, Obstacles, Opening, Question, Source, Tenancy, Volume,
};
pub use lens::Lens;
pub use manifest::{JobField, Manifest, Stage};
pub use mount::{Mount, Policies, PolicyError};
pub use session::Rigour;
pub(crate) use session::{Scene, Session};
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
