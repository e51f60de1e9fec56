//! How a framework behind the gateway has its offers used for reservations.
//!
//! The holdings are haggle's, whichever framework's offer they were made on. So they outlive that
//! framework, and a pool's total holds however many frameworks share its role.

use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::OfferId;
use haggle_mesos::proto::offer::Operation;

use super::PoolsVersion;

/// A framework's offers, for the reservation manager to use before the framework sees them.
#[derive(Debug)]
pub struct ReserveOnOffers {
    pub(crate) offers: Vec<Offer>,
    /// The framework's principal. Mesos wants it on whatever is reserved through that framework.
    pub(crate) principal: Option<String>,
    /// The names of the policies that may reserve on these offers.
    pub(crate) policies: Vec<Arc<str>>,
}

/// The answer to a [`ReserveOnOffers`]: the operations to send on each offer, which may be none. An
/// offer that is left out could not be decided, and must be asked about again.
pub type OfferOperations = Vec<(OfferId, Vec<Operation>)>;

/// A [`ReserveOnOffers`] whose round is under way.
#[derive(Debug)]
pub struct ReservationRound {
    /// The offers that existing holdings needed, which are not in the round.
    pub(crate) decided: OfferOperations,
    pub(crate) principal: Option<String>,
    pub(crate) pools_version: PoolsVersion,
}
