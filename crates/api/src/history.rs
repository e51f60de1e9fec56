//! The history: changes to the policies, and quarantines.

use std::fmt;
use std::sync::Arc;

use haggle_model::policy::Stage;
use haggle_model::{Options, text};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::schema;

/// The header in which a client names the user that it acts for. A daemon with no token puts that name
/// into the history.
pub const USER: http::HeaderName = http::HeaderName::from_static("haggle-user");

/// The most characters in a description of policies or rules.
const MAX_DESCRIPTION: usize = 2000;

/// One change to the policies.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Change)]
pub struct HistoryEntry {
    /// When the change was made, in RFC 3339.
    #[schema(format = DateTime)]
    pub time: String,
    /// Who made the change, and from where. Unless the daemon has no token, this is a token's name.
    pub who: String,
    /// How the change was made.
    pub action: HistoryAction,
    /// What was changed.
    pub scope: HistoryScope,
    /// The stage that was changed. A change to the rules has none.
    #[schema(required, value_type = Option<schema::Stage>)]
    pub stage: Option<Stage>,
    /// The policies after the change.
    pub policies: Vec<PolicyRef>,
    /// A description of what was there before. Entries from the first release have none.
    pub before: Option<String>,
    /// A description of what was there afterwards. Entries from the first release have none.
    pub after: Option<String>,
}

/// How a change to the policies was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HistoryAction {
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

/// What a change to the policies applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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

/// A policy, as the history records it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyRef {
    /// The policy's name.
    #[schema(value_type = String)]
    pub name: Arc<str>,
    /// The SHA-256 of the policy's component.
    pub digest: String,
    /// Where the component came from: a path, a URL, or an `oci://` reference with its digest. A stock
    /// policy has none.
    #[serde(default)]
    #[schema(required)]
    pub source: Option<String>,
    /// The key of the config file's `[trust]` that has signed the component.
    #[serde(default)]
    #[schema(required)]
    pub signer: Option<String>,
    /// The policy's settings, with secrets masked. Settings of over 512 bytes are not kept.
    #[schema(required, value_type = Option<Object>)]
    pub settings: Option<Options>,
}

/// A policy that was taken out of service for faulting.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Quarantine {
    /// When the policy was taken out of service, in RFC 3339.
    #[schema(format = DateTime)]
    pub time: String,
    /// The stage that the policy served.
    #[schema(value_type = schema::Stage)]
    pub stage: Stage,
    /// The policy's name.
    pub policy: String,
    /// The SHA-256 of the policy's component.
    pub digest: String,
    /// The message of one of the policy's faults.
    pub fault: String,
    /// Whether the stage went back to its earlier policies. If not, the stage fails closed.
    pub fell_back: bool,
}

impl HistoryEntry {
    /// What was changed, in words.
    pub fn subject(&self) -> String {
        match (self.stage, self.scope) {
            (Some(stage), HistoryScope::Shadow) => format!("{stage} shadow"),
            (Some(stage), _) => stage.to_string(),
            (None, HistoryScope::Queues) => "queues".to_owned(),
            (None, _) => "rules".to_owned(),
        }
    }

    /// The policies or rules that were in place after the change, in words.
    pub fn outcome(&self) -> String {
        match (&self.after, self.scope) {
            (Some(after), _) => after.clone(),
            (None, HistoryScope::Rules) => String::new(),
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
            Some(settings) if settings.is_empty() => {}
            Some(settings) => write!(f, " {}", json!(settings))?,
            None => f.write_str(" {…}")?,
        }
        if let Some(source) = &self.source {
            write!(f, " from {}", text::one_line(source, 300))?;
        }
        if let Some(signer) = &self.signer {
            write!(f, " signed by {}", text::one_line(signer, 200))?;
        }
        Ok(())
    }
}
