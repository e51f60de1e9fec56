//! The named tokens, and the entries of the audit log.

use std::net::IpAddr;

use haggle_model::Timestamp;
use serde::{Deserialize, Serialize};

/// A named token. Its name is in its key.
///
/// A key that this release does not know is an error, since ignoring a limit would widen the token.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// The SHA-256 of the secret, in hexadecimal.
    pub sha256: String,
    /// What kind of requests the token allows.
    pub scope: Scope,
    /// The roles that the token's jobs may run in. An empty list allows any.
    pub roles: Vec<String>,
    /// The users that the token's tasks may run as. An empty list allows any.
    pub users: Vec<String>,
    /// The queues that the token's jobs may be in. An empty list allows any.
    #[serde(default)]
    pub queues: Vec<String>,
    /// The highest priority that the token's jobs may have.
    pub max_priority: Option<f64>,
    /// When the token was made, in RFC 3339.
    pub created: String,
    /// The name of the token that made this one.
    pub created_by: String,
}

/// What kind of requests a token allows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Sees listings and metrics.
    Read,
    /// Also runs jobs, and changes its own.
    Submit,
    /// Does everything.
    Admin,
}

/// One entry of the audit log. Its number is in its key.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    /// When it first happened.
    pub time: Timestamp,
    /// How often it happened.
    pub count: u64,
    /// What happened.
    pub event: AuditEvent,
}

/// A change, or a request that was refused.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEvent {
    /// Who asked, if that is known.
    pub who: Option<String>,
    /// Whether they had an admin's token.
    pub is_admin: bool,
    /// The address that the request came from.
    pub from: Option<IpAddr>,
    /// What was asked for, such as `job.submit`.
    pub action: String,
    /// What the action applies to.
    pub target: String,
    /// How it ended.
    pub outcome: AuditOutcome,
    /// More about the change, or why it was not made.
    pub detail: String,
}

/// How an audited request ended.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditOutcome {
    /// The change was made.
    Ok,
    /// The requester was not known, or not allowed to do this.
    Denied,
    /// The request could not be carried out.
    Failed,
}
