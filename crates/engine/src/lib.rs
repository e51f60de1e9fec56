//! haggle's scheduler, without I/O: events and the time go in, and calls come out.
//!
//! To follow an offer from event to call:
//!
//! 1. [`Scheduler::handle_event`] takes it from the master.
//! 2. [`Scheduler::poll_round`] puts it in a [`Snapshot`], with the jobs that wait.
//! 3. [`Judge::judge`] makes a [`Plan`] of that. It asks the [policies](policy), and every slice
//!    that they propose goes through the [verifier](verify). This step can run on another thread.
//! 4. [`Scheduler::handle_plan`] checks the plan against what has happened since, and builds tasks.
//! 5. [`Scheduler::poll_output`] gives the changes to store, and the calls to send after that.
//!
//! The [gateway] is a second state machine, around the same judge.

mod decision;
mod funnel;
pub mod gateway;
mod holding;
mod job;
mod liveness;
mod need;
pub mod policy;
mod reason;
mod round;
mod scheduler;
pub mod text;
mod time;
pub mod verify;

pub use decision::{Decision, Passage, Placed};
pub use funnel::{Example, Funnel, Step};
pub use holding::{
    Holding, HoldingId, Orphan, POLICY_LABEL, PendingOperation, Quantities, TENANT_LABEL, Tenant,
};
pub use job::{
    Caps, Identity, Job, JobId, JobKind, JobName, NameError, Restart, Shape, Template, Usage,
};
pub use need::{Exclusion, Need, Shortage, Span, Unusable, Want};
pub use reason::{Blame, Cause, Reason, Remark};
pub use round::{
    Bill, Business, Demand, Docket, Errand, Estate, Evidence, Executor, Hearing, Held, Inquiry,
    Judge, Outcome, Plan, PortHistories, PortHistory, Seat, Snapshot,
};
pub use scheduler::{
    Attempt, AttemptState, Change, Config, Counts, Entry, Framework, Instance, JobError, JobState,
    Link, Loan, Output, Record, ReleaseError, Repayment, Scheduler, Stop, Stored,
};
pub use time::Timestamp;
