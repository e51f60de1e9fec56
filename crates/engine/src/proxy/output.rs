//! What a framework's proxy asks of whoever drives it.

use haggle_mesos::proto::OperationStatus;
use haggle_mesos::{Offer, Raw};
use haggle_model::Usage;

use super::state::GatewayChange;
use crate::decision::Decision;

/// The number that the gateway gives one of a framework's calls, to match the call with its answer.
pub type CallId = u64;

/// What a [`FrameworkProxy`](super::FrameworkProxy) wants done, in the order of these fields.
#[derive(Debug, Default)]
pub struct Output {
    /// The changes to store, all or nothing.
    pub changes: Vec<GatewayChange>,
    /// The master's updates on haggle's own operations, for
    /// [`Scheduler::handle_operation_update`](crate::Scheduler::handle_operation_update).
    pub operation_updates: Vec<OperationStatus>,
    /// The calls to send to the master, once the changes and the operation updates are stored. A
    /// call with an id is the framework's, and the framework waits for the master's answer to it.
    pub calls: Vec<(Raw, Option<CallId>)>,
    /// The framework's calls that will not be forwarded. It is to be told that they were accepted.
    pub answered_locally: Vec<CallId>,
    /// The events to send to the framework.
    pub events: Vec<Raw>,
    /// The decisions to log.
    pub decisions: Vec<Decision>,
    /// What the framework has itself done with offers that it was shown.
    pub answers: Vec<OfferAnswer>,
}

/// A framework's answer to an offer that it was shown.
#[derive(Debug)]
pub struct OfferAnswer {
    /// The offer, as the master made it.
    pub offer: Offer,
    /// If the framework used none of the offer, what it had been shown of it.
    pub declined: Option<Usage>,
}
