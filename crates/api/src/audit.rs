//! What has happened to the policies.

use std::fmt;
use std::sync::Arc;

use haggle_model::policy::Stage;
use haggle_model::{Options, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The most characters in a description of policies or rules.
const MAX_DESCRIPTION: usize = 2000;

/// One change to the policies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    /// When it was made, in RFC 3339.
    pub time: String,
    /// Who made it.
    pub who: String,
    /// How it was made.
    pub action: AuditAction,
    /// What was changed.
    pub scope: AuditScope,
    /// The stage that was changed, unless it was the rules.
    pub stage: Option<Stage>,
    /// The policies after the change.
    pub policies: Vec<PolicyRef>,
    /// A description of what was there before. Entries from the first release have none.
    pub before: Option<String>,
    /// A description of what was there afterwards. Entries from the first release have none.
    pub after: Option<String>,
}

/// How a change to the policies was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AuditAction {
    /// By `policy set`.
    Set,
    /// By `policy rollback`.
    Rollback,
    /// By starting a shadow.
    Shadow,
    /// By stopping a shadow.
    Unshadow,
    /// By `policy promote`.
    Promote,
    /// By an edit of the config file.
    Reload,
    /// By haggle, because a policy kept faulting.
    Quarantine,
}

/// What an [`AuditEntry`] is about.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditScope {
    /// A stage's live policies.
    Live,
    /// A stage's shadow.
    Shadow,
    /// The gateway's rules.
    Rules,
}

/// A policy that an [`AuditEntry`] names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyRef {
    /// The policy's name.
    pub name: Arc<str>,
    /// The SHA-256 of its component.
    pub digest: String,
    /// Its settings with secrets masked, unless they were too long to keep.
    pub settings: Option<Options>,
}

/// A policy that was taken out of service for faulting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantine {
    /// When that happened, in RFC 3339.
    pub time: String,
    /// The stage that it served.
    pub stage: Stage,
    /// The policy's name.
    pub policy: String,
    /// The SHA-256 of its component.
    pub digest: String,
    /// One of its faults.
    pub fault: String,
    /// Whether the stage went back to its earlier policies. If not, it fails closed.
    pub fell_back: bool,
}

impl AuditEntry {
    /// What was changed, in words.
    pub fn subject(&self) -> String {
        match (self.stage, self.scope) {
            (Some(stage), AuditScope::Shadow) => format!("{stage} shadow"),
            (Some(stage), _) => stage.to_string(),
            (None, _) => "rules".to_owned(),
        }
    }

    /// What the subject had afterwards, in words.
    pub fn outcome(&self) -> String {
        match (&self.after, self.scope) {
            (Some(after), _) => after.clone(),
            (None, AuditScope::Rules) => String::new(),
            (None, _) => Self::describe_list(self.policies.iter().map(PolicyRef::to_string)),
        }
    }

    /// Joins descriptions of policies or rules into one line, as `before` and `after` have them.
    pub fn describe_list(items: impl Iterator<Item = String>) -> String {
        let items: Vec<String> = items.collect();
        if items.is_empty() {
            "nothing".to_owned()
        } else {
            text::one_line(&items.join(", "), MAX_DESCRIPTION)
        }
    }
}

impl fmt::Display for PolicyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:.12}", text::one_line(&self.name, 200), self.digest)?;
        match &self.settings {
            Some(settings) if settings.is_empty() => Ok(()),
            Some(settings) => write!(f, " {}", json!(settings)),
            None => f.write_str(" {…}"),
        }
    }
}
