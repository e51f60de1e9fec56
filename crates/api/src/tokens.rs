//! Named tokens, and what each allows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What kind of requests a token allows. Each scope includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    /// Sees listings and metrics.
    Read,
    /// Also runs jobs, and changes its own.
    Submit,
    /// Does everything.
    Admin,
}

/// What the jobs of a `submit` token are limited to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobLimits {
    /// The Mesos roles that the jobs may run in. An empty list allows any.
    pub roles: Vec<String>,
    /// The users that the tasks may run as. An empty list allows any.
    pub users: Vec<String>,
    /// The queues that the jobs may be in. An empty list allows any.
    pub queues: Vec<String>,
    /// The highest priority that a job may have.
    pub max_priority: Option<f64>,
}

/// A request for a new token.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// The token's name, which becomes the owner of its jobs.
    pub name: String,
    /// What kind of requests the token allows.
    pub scope: Scope,
    /// What the token's jobs are limited to. Only a `submit` token can have limits.
    #[serde(default)]
    pub limits: JobLimits,
}

/// A named token, without its secret.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Token)]
pub struct TokenView {
    /// The token's name, which is the owner of its jobs.
    pub name: String,
    /// What kind of requests the token allows.
    pub scope: Scope,
    /// What the token's jobs are limited to.
    pub limits: JobLimits,
    /// When the token was made, in RFC 3339.
    #[schema(format = DateTime)]
    pub created: String,
    /// The name of the token that made this one.
    pub created_by: String,
}

/// A token that has just been made.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    /// The secret. The daemon keeps only its hash, and cannot show it again.
    pub token: String,
    /// What a list shows of the token.
    #[serde(flatten)]
    pub view: TokenView,
}

impl JobLimits {
    /// The limits in words, as in `roles web, batch; priority up to 5`. Empty if there are none.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        if !self.roles.is_empty() {
            parts.push(format!("roles {}", self.roles.join(", ")));
        }
        if !self.users.is_empty() {
            parts.push(format!("users {}", self.users.join(", ")));
        }
        if !self.queues.is_empty() {
            parts.push(format!("queues {}", self.queues.join(", ")));
        }
        if let Some(priority) = self.max_priority {
            parts.push(format!("priority up to {priority}"));
        }
        parts.join("; ")
    }
}
