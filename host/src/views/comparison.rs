//! How the same rounds come out under two sets of policies: what a replay and a shadow report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub(crate) rounds: u64,
    /// Rounds that could not be compared, because the recorder or the shadow fell behind.
    pub(crate) missed: u64,
    pub(crate) decisions: u64,
    pub(crate) changed: u64,
    /// The changes, counted by hostname and by the new outcome's reason.
    pub(crate) agents: BTreeMap<String, u64>,
    pub(crate) reasons: BTreeMap<String, u64>,
    /// The second set's faults, by the rounds that they came in.
    pub(crate) faults: BTreeMap<String, u64>,
    /// The latest changes.
    pub(crate) examples: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub(crate) time: String,
    pub(crate) offer_id: String,
    pub(crate) hostname: String,
    pub(crate) before: String,
    pub(crate) after: String,
}

/// What a shadow has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ShadowReport {
    pub(crate) since: String,
    #[serde(flatten)]
    pub(crate) comparison: Comparison,
    /// The fuel that the stage burnt in those rounds: live, and in the shadow.
    pub(crate) live_fuel: u64,
    pub(crate) shadow_fuel: u64,
}
