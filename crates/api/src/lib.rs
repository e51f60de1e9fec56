//! The requests and responses of the daemon's HTTP API, and a [`client`] for it.
//!
//! The commands print the same types for `--json`. None of them holds a job's command or
//! environment, since those may contain secrets.
//!
//! There is one module for each subject, such as `jobs` or `policies`. The types derive their own
//! OpenAPI schemas, so their doc comments also appear in `/openapi.json`. Types from other crates
//! are described in [`schema`].

mod agents;
mod audit;
pub mod client;
mod comparison;
mod decisions;
mod frameworks;
mod history;
mod job_changes;
mod job_filter;
mod jobs;
mod logs;
mod overview;
mod policies;
mod queues;
mod reservations;
mod resources;
mod rollouts;
pub mod schema;
mod status;
mod tokens;
mod volumes;

pub use self::agents::{
    AgentDetails, AgentFilter, AgentState, AgentTask, AgentView, CordonRequest, CordonView,
    DrainRequest, MovingInstance, RoleShare,
};
pub use self::audit::{AuditEntry, AuditOutcome};
pub use self::comparison::{Comparison, Difference, ShadowReport};
pub use self::decisions::{DecisionView, Timeline, TimelineBucket};
pub use self::frameworks::FrameworkView;
pub use self::history::{HistoryAction, HistoryEntry, HistoryScope, PolicyRef, Quarantine, USER};
pub use self::job_changes::{Applied, ApplyOutcome, RestartRequest};
pub use self::job_filter::{JobFilter, JobOrder, TOTAL};
pub use self::jobs::{
    AttemptView, DeleteOptions, Deletion, JobDetails, JobSummary, Scale, Submitted, Why,
};
pub use self::logs::{LogChunk, LogQuery, Stream};
pub use self::overview::{
    AgentCounts, ClusterTotals, InstanceTotals, JobTotals, Overview, ResourceTotals,
};
pub use self::policies::{
    ChangeReport, DataView, Force, KeyView, PolicyChoice, PolicyList, PolicyStats, PolicyView,
    Promotion, RefusedJob, ShadowView, Swap, SwapMode,
};
pub use self::queues::{ClaimView, HolderView, PreemptedForView, QueueView, QueueWait};
pub use self::reservations::{Release, Released, ReservationView, TenantView};
pub use self::resources::{ResourceView, format_amount};
pub use self::rollouts::RolloutView;
pub use self::status::Status;
pub use self::tokens::{CreatedToken, JobLimits, NewToken, Scope, TokenView};
pub use self::volumes::VolumeView;
