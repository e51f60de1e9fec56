//! Policies, and the contract with them.
//!
//! A [`Component`] is code, a [`ConfiguredPolicy`] is a component with a name and settings, and
//! [`Policies`] are the configured policies of every [`Stage`]. All three are immutable, so a swap
//! is the exchange of one `Arc`. A [`Guest`] is a running instance of a component.

mod calls;
mod configured;
mod contract;
mod fault;
mod handle;
mod limits;
mod manifest;
mod message;
mod projection;
mod stage;

pub use calls::{
    Appetite, Batch, CandidateVerdict, ConstraintResult, DeclineRequest, DemandView, HoldingView,
    Interest, JobView, Obstacles, Opening, Placement, ReviewResult, SliceAnswer, Source, Tenancy,
    Trim, Volume, Waiter,
};
pub use configured::{Chain, ConfiguredPolicy, Policies, PolicyError};
pub use contract::{Component, Guest};
pub use fault::Fault;
pub use handle::{AgentHandle, JobHandle, KindHandle};
pub use limits::{FuelUsed, Limits};
pub use manifest::{JobField, Manifest};
pub use message::{MessageParts, PolicyMessage};
pub use projection::AgentProjection;
pub use stage::{Cardinality, Stage, StageInfo};
