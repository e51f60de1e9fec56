//! haggle's scheduler, without I/O: events and the time go in, and calls come out.
//!
//! To follow an offer from event to call:
//!
//! 1. [`Scheduler::handle_event`] takes it from the master.
//! 2. [`Scheduler::poll_round`] puts it in a [`Snapshot`], with the jobs that wait.
//! 3. [`Planner::plan`] makes a [`Plan`] of that. It asks the
//!    [policies](haggle_model::policy), and every slice that they propose goes through the
//!    [verifier](verify). This step can run on another thread.
//! 4. [`Scheduler::handle_plan`] checks the plan against what has happened since, and builds tasks.
//! 5. [`Scheduler::poll_output`] gives the changes to store, and the calls to send after that.
//!
//! The [proxy] is a second state machine, for a framework behind the gateway. Its rounds are decided
//! by [`Planner::filter`]. Before any of that, [`Planner::admit`] decides whether a job may be submitted.
//!
//! Start reading at `round.rs` for how an offer is decided, or at `scheduler.rs` for what happens
//! before and after. The modules depend on one another in this order:
//!
//! | Module | Job |
//! |---|---|
//! | `scheduler`, `proxy` | The two state machines. |
//! | `reservations` | The holdings, and the operations that bring them about. |
//! | `round` | Deciding a set of offers. |
//! | `runner` | Calling one policy, and caching its answers. |
//! | `cluster` | What a round shows its policies of totals and running jobs. |
//! | `claim`, `grant` | What preemption decides, and what holds frameworks to their queues. |
//! | `cordon` | The hosts that an operator has taken out of use. |
//! | `verify` | Checking the slices that a policy proposes. |

mod activity;
mod check;
mod claim;
mod cluster;
mod cordon;
mod decision;
mod grant;
mod identity;
mod pending_reasons;
pub mod proxy;
mod reason;
mod reservations;
mod revive;
mod round;
mod runner;
mod scheduler;
mod shortage;
pub mod verify;
pub mod virtual_time;

pub use activity::{Activity, TaskRef};
pub use check::{check_appetite, check_data, check_defaults, check_policy, check_rule};
pub use claim::{Claim, ClaimKind, PreemptedFor, Preemption, Victim};
pub use cluster::ClusterInputs;
pub use cordon::{Cordon, Cordons, Drain};
pub use decision::{Decision, GatewayDecision, Placed};
pub use grant::{GatewayOrders, GrantRequest, Grants};
pub use pending_reasons::PendingReasons;
pub use reason::{Cause, QueueLimit, Reason};
pub use reservations::{
    Holding, HoldingState, OfferOperations, Orphan, PendingOperation, ReleaseError,
    ReservationInterest, ReservationManager, ReservationRound, ReserveOnOffers, Tenant,
};
pub use round::{
    AdmissionResult, AgentLoad, Choice, ClusterView, Deferral, DryRun, Executor, FilterKind,
    FreeResources, HoldingChange, HoldingCheck, HoldingsSnapshot, JobTrace, OfferTrace, Outcome,
    PendingJob, Plan, Planner, PolicyTrace, PortHistories, PortHistory, PreemptionInput,
    QueueSnapshot, QueueUsage, ReservedInstance, RoundInput, RoundKind, RoundResult, RunningTask,
    Snapshot, Submission, TracedVerdict,
};
pub use runner::{CheckMode, HoldingInfo, PolicyUsage, refuses_job};
pub use scheduler::{
    Attempt, Check, Config, ConnectionState, DesiredState, DrainStep, DrainTrial, Health, Holder,
    HostReport, HostTask, Immovable, Instance, JobError, JobRecord, Output, QueueStatus,
    Replacement, Retention, Rollout, Scheduler, SchedulerChange, SchedulerMeta, SchedulerState,
    Stop, UpdateBasis, UpdateOutcome, VolumeHandling,
};
pub use shortage::{Exclusion, Shortage, Unusable};
