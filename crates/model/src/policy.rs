//! Policies, and the contract with them.
//!
//! A [`Component`] is code, a [`ConfiguredPolicy`] is a component with a name and settings, and
//! [`Policies`] are the configured policies of every [`Stage`]. All three are immutable, so a swap
//! is the exchange of one `Arc`. A [`Guest`] is a running instance of a component.

mod calls;
mod configured;
mod contract;
mod count;
mod data;
mod error;
mod fault;
mod handle;
mod job_query;
mod job_view;
mod limits;
mod manifest;
mod message;
mod policies;
mod projection;
mod provenance;
mod stage;

pub use calls::{
    AdmissionRequest, AgentFacts, AgentView, Appetite, Batch, CandidateVerdict, CandidateView,
    ConstraintResult, DeclineRequest, DemandView, FoundJobs, HoldingView, Interest, JobList,
    JobView, Obstacles, Opening, Placement, QueueView, ReserveRequest, ReviewResult, RoomAnswer,
    RoomRequest, SharingView, ShownTotals, SliceAnswer, Source, TaskView, Tenancy, Trim, Volume,
    Waiter, WaitingJob,
};
pub use configured::ConfiguredPolicy;
pub use contract::{Component, Guest};
pub use count::{Count, Grouping, Measure};
pub use data::PolicyData;
pub use error::PolicyError;
pub use fault::Fault;
pub use handle::{AgentHandle, JobHandle, KindHandle};
pub use job_query::{JobQuery, Scope, Selector};
pub use limits::{FuelUsed, Limits};
pub use manifest::{JobField, Manifest};
pub use message::{MessageParts, PolicyMessage};
pub use policies::{Chain, DataFiles, Policies};
pub use projection::{AgentProjection, Shown};
pub use provenance::{Provenance, Signatures, SimpleSigning};
pub use stage::{Cardinality, Stage, StageInfo};
