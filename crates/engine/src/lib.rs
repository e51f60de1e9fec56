//! haggle's scheduler, without I/O: events and the time go in, and calls come out.
//!
//! To follow an offer from event to call:
//!
//! 1. [`Scheduler::handle_event`] takes it from the master.
//! 2. [`Scheduler::poll_round`] puts it in a [`Snapshot`], with the jobs that wait.
//! 3. [`Planner::plan`] makes a [`Plan`] of that. It asks the [policies](policy), and every slice
//!    that they propose goes through the [verifier](verify). This step can run on another thread.
//! 4. [`Scheduler::handle_plan`] checks the plan against what has happened since, and builds tasks.
//! 5. [`Scheduler::poll_output`] gives the changes to store, and the calls to send after that.
//!
//! The [proxy] is a second state machine, around the same judge.

mod decision;
mod holding;
mod job;
mod need;
mod pending_reasons;
pub mod policy;
pub mod proxy;
mod reason;
mod revive;
mod round;
mod scheduler;
pub mod text;
mod time;
pub mod verify;

pub use decision::{Decision, GatewayDecision, Placed};
pub use holding::{
    Holding, HoldingId, Orphan, POLICY_LABEL, PendingOperation, Quantities, TENANT_LABEL, Tenant,
};
pub use job::{
    Caps, Identity, JobId, JobKind, JobName, JobSpec, NameError, PlacementSpec, Restart,
    TaskTemplate, Usage,
};
pub use need::{Exclusion, Need, Shortage, Span, Unusable, Want};
pub use pending_reasons::{Example, PendingReasons, ReasonCount};
pub use reason::{Cause, MessageParts, PolicyMessage, Reason};
pub use round::{
    ClusterView, DryRun, Executor, FilterKind, HoldingInfo, HoldingsSnapshot, Outcome, PendingJob,
    Plan, Planner, PolicyUsage, PortHistories, PortHistory, ReservedInstance, RoundInput,
    RoundKind, RoundResult, Snapshot,
};
pub use scheduler::{
    Attempt, AttemptState, Change, Config, ConnectionState, Counts, DesiredState, Instance,
    JobError, JobRecord, JobState, Loan, Output, ReleaseError, Repayment, Scheduler, SchedulerMeta,
    Stop, Stored,
};
pub use time::Timestamp;
