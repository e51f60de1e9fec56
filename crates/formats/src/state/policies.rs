//! The policies' part of the state: those in force, those before them, and who changed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_model::Options;
use haggle_model::policy::Stage;
use serde::{Deserialize, Serialize};

use crate::policy::{StoredPolicy, StoredProvenance};
use crate::queue::Queues;
use crate::rule::RuleSpec;

/// The value of the `policies` key. In each of its maps, a stage may be absent.
#[derive(Serialize, Deserialize)]
pub struct PolicyState {
    /// Each stage's chains, the oldest first. The last is in force.
    #[serde(rename = "history")]
    pub chains: BTreeMap<Stage, Vec<Vec<StoredPolicy>>>,
    /// What the config file said when it was last applied.
    pub applied: AppliedConfig,
    /// The rules for frameworks behind the gateway.
    pub rules: Vec<StoredRule>,
    /// The queues. A state without them has only `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queues: Option<Queues>,
    /// The shadow of each stage that has one.
    pub shadows: BTreeMap<Stage, Vec<StoredPolicy>>,
    /// The digest of each policy's data, by the policy's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<Arc<str>, String>,
    /// The keys under the config file's `[trust]`, if it had that table when it was last read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted_keys: Option<Vec<TrustedKey>>,
    /// What each `oci://` reference of the config file has been resolved to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pulled: BTreeMap<String, PulledArtifact>,
    /// The record of who changed what.
    #[serde(rename = "annals")]
    pub history: History,
}

/// A public key that may sign policies.
#[derive(Serialize, Deserialize)]
pub struct TrustedKey {
    /// The key's path, as the config file writes it.
    pub name: String,
    /// The key, in PEM.
    pub pem: String,
}

/// A component from a registry.
#[derive(Serialize, Deserialize)]
pub struct PulledArtifact {
    /// The SHA-256 of the component, which is kept in the same state.
    pub digest: String,
    /// The component's reference with its manifest's digest, and its signatures.
    pub provenance: StoredProvenance,
}

/// What the config file said when it was last applied. Only what differs from this counts as an
/// edit, so an edit to one part of the file never undoes a `policy set` of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedConfig {
    /// Whether there was a config file.
    pub from_file: bool,
    /// The policy names under `[stages]`.
    pub stages: BTreeMap<Stage, Vec<String>>,
    /// The policy that each name in the config file stood for.
    pub definitions: BTreeMap<String, StoredPolicy>,
    /// The digest of the data file of each name that had one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, String>,
}

/// A `[[framework]]` table.
#[derive(Serialize, Deserialize)]
pub struct StoredRule {
    /// Everything in the rule except for its policies.
    pub spec: RuleSpec,
    /// The policies that the rule chooses for itself.
    pub stages: BTreeMap<Stage, Vec<StoredPolicy>>,
}

/// What has happened to the policies.
#[derive(Serialize, Deserialize)]
pub struct History {
    /// The latest changes, the oldest first.
    pub changes: Vec<HistoryEntry>,
    /// The policies that are in quarantine.
    pub quarantined: Vec<Quarantine>,
}

/// One change to the policies.
#[derive(Serialize, Deserialize)]
pub struct HistoryEntry {
    /// When the change was made, in RFC 3339.
    pub time: String,
    /// Who made the change.
    pub who: String,
    /// How the change was made.
    pub action: HistoryAction,
    /// Whether live policies, a shadow, the rules or the queues were changed.
    pub scope: HistoryScope,
    /// The stage that was changed, or `None` if the rules or the queues were.
    pub stage: Option<Stage>,
    /// The policies after the change.
    pub policies: Vec<PolicyRef>,
    /// A description of what was there before. The first release wrote none.
    pub before: Option<String>,
    /// A description of what was there afterwards. The first release wrote none.
    pub after: Option<String>,
}

/// How a change to the policies was made.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HistoryAction {
    /// An operator ran `policy set`.
    Set,
    /// An operator ran `policy rollback`.
    Rollback,
    /// An operator started a shadow.
    Shadow,
    /// An operator stopped a shadow.
    Unshadow,
    /// An operator ran `policy promote`.
    Promote,
    /// The config file was edited.
    Reload,
    /// haggle took a policy out of service, because it kept faulting.
    Quarantine,
}

/// What an [`HistoryEntry`] is about.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HistoryScope {
    /// A stage's live policies.
    Live,
    /// A stage's shadow.
    Shadow,
    /// The gateway's rules.
    Rules,
    /// The queues, or the bounds on preemption.
    Queues,
}

/// A policy that an [`HistoryEntry`] names.
#[derive(Serialize, Deserialize)]
pub struct PolicyRef {
    /// The policy's name.
    pub name: Arc<str>,
    /// The SHA-256 of the policy's component.
    pub digest: String,
    /// Where the component came from, unless it is stock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The trusted key that had signed the component.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    /// The policy's settings with secrets masked, unless they were too long to keep.
    pub settings: Option<Options>,
}

/// A policy that was taken out of service for faulting.
#[derive(Serialize, Deserialize)]
pub struct Quarantine {
    /// When the policy was taken out of service, in RFC 3339.
    pub time: String,
    /// The stage that the policy served.
    pub stage: Stage,
    /// The policy's name.
    pub policy: String,
    /// The SHA-256 of the policy's component.
    pub digest: String,
    /// One of the policy's faults.
    pub fault: String,
    /// Whether the stage went back to its earlier policies.
    pub fell_back: bool,
}
