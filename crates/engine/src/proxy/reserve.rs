//! Letting the reservation manager use a framework's offers before the framework sees them.

use std::time::Duration;

use haggle_mesos::{Offer, call};
use haggle_model::policy::Stage;
use haggle_model::{KEY_LABEL, Timestamp};

use super::{FrameworkProxy, own_operations};
use crate::reservations::{OfferOperations, OfferOwner, ReservationInterest, ReserveOnOffers};

impl FrameworkProxy {
    /// Takes what the reservation manager wants of the frameworks behind the gateway.
    pub fn set_reservation_interest(&mut self, now: Timestamp, interest: &ReservationInterest) {
        // Offers in a newly wanted role may have been refused for a long time.
        let is_newly_wanted =
            |role| interest.roles.contains(role) && !self.reservation_roles.contains(role);
        if self.effective_rule.is_some() && self.info.all_roles().iter().any(is_newly_wanted) {
            self.revive.request_revive();
        }
        self.reservation_roles.clone_from(&interest.roles);

        let pending = interest.pending_operations.get(&self.id).map(Vec::as_slice);
        self.own_operations.set_pending(now, pending.unwrap_or_default());
    }

    /// The offers that the reservation manager is to see before the framework does, as a request
    /// for [`Scheduler::prepare_reservations`](crate::Scheduler::prepare_reservations). `None` if
    /// there are none, or if the previous request has not been answered.
    pub fn poll_reservations(&mut self) -> Option<ReserveOnOffers> {
        if self.is_reserving {
            return None;
        }
        let effective_rule = self.effective_rule.as_ref()?;
        let offers: Vec<Offer> = self.offers.awaiting_reservations().map(Offer::refined).collect();
        if offers.is_empty() {
            return None;
        }
        self.is_reserving = true;
        let policies = effective_rule.policies.stage(Stage::Reservation);
        Some(ReserveOnOffers {
            offers,
            owner: OfferOwner {
                framework: Some(self.id.clone()),
                principal: self.info.principal.as_ref().map(Into::into),
            },
            policies: policies.iter().map(|policy| policy.name.clone()).collect(),
        })
    }

    /// Takes the answer to the last request from [`Self::poll_reservations`]. An offer without
    /// operations goes on to a round. An offer with operations is accepted with just those, and the
    /// framework sees the resources when the master offers them again.
    pub fn handle_offer_operations(&mut self, now: Timestamp, decided: OfferOperations) {
        self.is_reserving = false;
        self.offers.request_refilter();
        for (id, mut operations) in decided {
            // The master may have rescinded the offer meanwhile.
            if !self.offers.is_unseen(&id) {
                continue;
            }
            if operations.is_empty() {
                self.offers.mark_ready(now, &id);
                continue;
            }
            for operation_id in operations.iter_mut().filter_map(|operation| operation.id.as_mut())
            {
                own_operations::add_prefix(operation_id);
            }
            self.offers.remove(&id);
            self.send_to_master(call::accept(id, operations, Some(Duration::ZERO)));
        }
    }

    /// Whether the reservation manager must see `offer` first, because it wants offers in that role
    /// or the offer has resources that haggle has reserved.
    pub(super) fn is_wanted_for_reservations(&self, offer: &Offer) -> bool {
        offer.role().is_some_and(|role| self.reservation_roles.contains(role))
            || offer.resources().iter().any(|resource| resource.label(KEY_LABEL).is_some())
    }
}
