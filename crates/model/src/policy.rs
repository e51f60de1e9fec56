//! Policies, and the contract with them.
//!
//! A [`Component`] is code, a [`ConfiguredPolicy`] is a component with a name and settings, and
//! [`Policies`] are the configured policies of every [`Stage`]. All three are immutable, so a swap
//! is the exchange of one `Arc`. A [`Guest`] is a running instance of a component.

mod configured;
mod contract;
mod manifest;
mod message;
mod projection;
mod stage;

pub use configured::{Chain, ConfiguredPolicy, Policies, PolicyError};
pub use contract::{
    Appetite, Batch, Component, ConstraintResult, DeclineRequest, DemandView, Fault, Guest,
    HoldingView, Interest, JobView, Limits, Obstacles, Opening, ReviewResult, Source, Tenancy,
    Volume,
};
pub use manifest::{JobField, Manifest};
pub use message::{MessageParts, PolicyMessage};
pub use projection::AgentProjection;
pub use stage::{Cardinality, Stage, StageInfo};
