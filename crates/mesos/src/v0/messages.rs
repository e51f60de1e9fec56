//! The messages of the older protocol that v1 lacks, or writes differently.

use bytes::Bytes;

use crate::proto::{AgentId, ExecutorId, FrameworkId};

/// An event of which only the type is read.
#[derive(prost::Message)]
pub(super) struct Outline {
    #[prost(int32, tag = 1)]
    pub(super) r#type: i32,
}

/// A driver's `Call.Subscribe`. It has `force`, and its later fields have other numbers than v1's.
#[derive(prost::Message)]
pub(super) struct Subscribe {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) framework_info: Bytes,
    #[prost(bool, optional, tag = 2)]
    pub(super) force: Option<bool>,
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub(super) suppressed_roles: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 4)]
    pub(super) offer_constraints: Option<Bytes>,
}

/// v1's `Call.Subscribe`, with its fields left undecoded.
#[derive(prost::Message)]
pub(super) struct SubscribeV1 {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) framework_info: Bytes,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub(super) suppressed_roles: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub(super) offer_constraints: Option<Bytes>,
}

/// `FrameworkRegisteredMessage`.
#[derive(prost::Message)]
pub(super) struct Registered {
    #[prost(message, required, tag = 1)]
    pub(super) framework_id: FrameworkId,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) master_info: Bytes,
}

/// `StatusUpdateMessage`.
#[derive(prost::Message)]
pub(super) struct Update {
    #[prost(message, required, tag = 1)]
    pub(super) update: StatusUpdate,
    /// The master's pid. The driver acknowledges the update only if this is set.
    #[prost(string, optional, tag = 2)]
    pub(super) pid: Option<String>,
}

/// A task's status, as a master wraps it for a driver.
#[derive(prost::Message)]
pub(super) struct StatusUpdate {
    #[prost(message, required, tag = 1)]
    pub(super) framework_id: FrameworkId,
    #[prost(message, optional, tag = 2)]
    pub(super) executor_id: Option<ExecutorId>,
    #[prost(message, optional, tag = 3)]
    pub(super) agent_id: Option<AgentId>,
    #[prost(bytes = "bytes", tag = 4)]
    pub(super) status: Bytes,
    #[prost(double, required, tag = 5)]
    pub(super) timestamp: f64,
    #[prost(bytes = "vec", optional, tag = 6)]
    pub(super) uuid: Option<Vec<u8>>,
}
