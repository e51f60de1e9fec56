//! How a framework behind the gateway has its offers used for reservations.
//!
//! The holdings are haggle's, whichever framework's offer they were made on. So they outlive that
//! framework, and a pool's total holds however many frameworks share its role.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{AgentId, FrameworkId, OfferId, OperationId};

use super::PoolsVersion;

/// What the reservation manager wants of the frameworks behind the gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationInterest {
    /// The roles in which the manager wants to see offers before the frameworks do.
    pub roles: BTreeSet<String>,
    /// The manager's unconfirmed operations, each with its agent, by the framework that sent them.
    /// Only that framework can reconcile them.
    pub pending_operations: BTreeMap<FrameworkId, Vec<(OperationId, AgentId)>>,
}

/// The framework on whose offer a reservation is made.
#[derive(Clone, Debug)]
pub(crate) struct OfferOwner {
    /// The framework behind the gateway, or `None` for haggle's own.
    pub(crate) framework: Option<FrameworkId>,
    /// The framework's principal. Mesos requires it on whatever the framework reserves.
    pub(crate) principal: Option<String>,
}

/// A framework's offers, for the reservation manager to use before the framework sees them.
#[derive(Debug)]
pub struct ReserveOnOffers {
    pub(crate) offers: Vec<Offer>,
    pub(crate) owner: OfferOwner,
    /// The names of the policies that may reserve on these offers.
    pub(crate) policies: Vec<Arc<str>>,
}

/// The answer to a [`ReserveOnOffers`]: the operations to send on each offer, which may be none. An
/// offer that is left out could not be decided, and must be asked about again.
pub type OfferOperations = Vec<(OfferId, Vec<Operation>)>;

/// A [`ReserveOnOffers`] whose round is under way.
#[derive(Debug)]
pub struct ReservationRound {
    /// The offers that existing holdings needed, with their operations. The round does not have
    /// these.
    pub(crate) decided: OfferOperations,
    pub(crate) owner: OfferOwner,
    /// The version of the pools when the round began.
    pub(crate) pools_version: PoolsVersion,
}
