//! The words that all of haggle shares: jobs, their needs and caps, time, stages, and the contract
//! with a policy. It is plain data, with no I/O and no decisions.

mod caps;
mod holding;
mod invariant;
mod job;
mod job_handler;
mod job_state;
mod need;
mod options;
pub mod policy;
mod reason_count;
mod rule;
pub mod text;
mod time;

pub use caps::{Caps, Usage};
pub use holding::{HoldingId, KEY_LABEL, POLICY_LABEL, Quantities, TENANT_LABEL};
pub use job::{
    Identity, JobId, JobKind, JobName, JobSpec, NameError, PlacementSpec, Restart, TaskTemplate,
};
pub use job_handler::{JobHandler, LaunchContext};
pub use job_state::{AttemptState, Counts, JobState};
pub use need::{Need, Span, Want};
pub use options::{Options, is_secret, masked};
pub use reason_count::{Example, ReasonCount};
pub use rule::{EffectiveRule, OnFault, PolicySet, Rule, RuleSpec};
pub use time::{Timestamp, doubled, earliest};
