//! What haggle writes to disk: the values in its [`state`], and the lines of a [`recording`].
//!
//! Every later release must read these, so they have types of their own, which convert to and from
//! the types that the rest of haggle works with. The latter can then be renamed and reshaped
//! freely. Some plain values are used as they are, because their JSON is fixed elsewhere: Mesos'
//! messages, amounts, times, ids, signatures, and the names of jobs, queues and stages.
//!
//! To change a format:
//!
//! - A new field needs `#[serde(default)]`, so that older data still reads.
//! - Any other change needs a step in [`migrate`], which raises [`migrate::CURRENT`].
//! - So does a new field that an older release must not ignore. Its step has nothing to do.

mod agent;
mod claim;
mod convert;
mod job;
mod lifecycle;
pub mod migrate;
pub mod policy;
mod queue;
pub mod recording;
mod resources;
mod rule;
pub mod state;

pub use queue::Queues;
pub use rule::RuleSpec;
