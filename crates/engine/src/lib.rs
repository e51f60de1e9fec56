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
mod identity;
mod invariant;
mod job;
mod job_handler;
mod job_state;
mod need;
mod pending_reasons;
pub mod policy;
pub mod proxy;
mod reason;
mod reservations;
mod revive;
mod round;
mod scheduler;
pub mod text;
mod time;
pub mod verify;

pub use decision::{Decision, GatewayDecision, Placed};
pub use holding::{HoldingId, KEY_LABEL, POLICY_LABEL, Quantities, TENANT_LABEL};
pub use job::{
    Caps, Identity, JobId, JobKind, JobName, JobSpec, NameError, PlacementSpec, Restart,
    TaskTemplate, Usage,
};
pub use job_handler::{JobHandler, LaunchContext};
pub use job_state::{AttemptState, Counts, JobState};
pub use need::{Exclusion, Need, Shortage, Span, Unusable, Want};
pub use pending_reasons::{Example, PendingReasons, ReasonCount};
pub use reason::{Cause, MessageParts, PolicyMessage, Reason};
pub use reservations::{
    Holding, HoldingState, OfferOperations, Orphan, PendingOperation, ReleaseError,
    ReservationInterest, ReservationManager, ReservationRound, ReserveOnOffers, Tenant,
};
pub use round::{
    ClusterView, DryRun, Executor, FilterKind, HoldingInfo, HoldingsSnapshot, Outcome, PendingJob,
    Plan, Planner, PolicyUsage, PortHistories, PortHistory, ReservedInstance, RoundInput,
    RoundKind, RoundResult, Snapshot,
};
pub use scheduler::{
    Attempt, Check, Config, ConnectionState, DesiredState, Instance, JobError, JobRecord, Output,
    Scheduler, SchedulerChange, SchedulerMeta, SchedulerState, Stop, VolumeHandling,
};
pub use time::Timestamp;
