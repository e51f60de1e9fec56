//! How the same rounds come out under two sets of policies: what a replay and a shadow report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub rounds: u64,
    /// Rounds that could not be compared, because the recorder or the shadow fell behind.
    pub missed: u64,
    pub decisions: u64,
    pub changed: u64,
    /// The changes, counted by hostname and by the new outcome's reason.
    pub agents: BTreeMap<String, u64>,
    pub reasons: BTreeMap<String, u64>,
    /// The second set's faults, by the rounds that they came in.
    pub faults: BTreeMap<String, u64>,
    /// The latest changes.
    pub examples: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    pub time: String,
    pub offer_id: String,
    pub hostname: String,
    pub before: String,
    pub after: String,
}

/// What a shadow has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShadowReport {
    pub since: String,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The fuel that the stage burnt in those rounds: live, and in the shadow.
    pub live_fuel: u64,
    pub shadow_fuel: u64,
}
