//! The rounds in which the reservation policies use the offers of a framework behind the gateway.

use std::sync::Arc;

use haggle_model::Timestamp;

use super::Scheduler;
use super::accept::at_position;
use crate::reservations::{OfferOperations, ReservationRound, ReserveOnOffers};
use crate::round::{Plan, QueueSnapshot, Snapshot};

impl Scheduler {
    /// Starts a round in which the reservation policies can use a framework's offers, and no job
    /// takes part. The round can run beside any other, and its plan goes to
    /// [`Self::commit_reservations`].
    pub fn prepare_reservations(
        &mut self,
        now: Timestamp,
        request: ReserveOnOffers,
    ) -> (ReservationRound, Snapshot) {
        let mut decided = Vec::new();
        let mut offers = Vec::new();
        for offer in request.offers {
            let operations =
                self.reservations.handle_offer(now, &offer, request.owner.framework.as_ref());
            if operations.is_empty() {
                offers.push(offer);
            } else {
                decided.push((offer.id().clone(), operations.clone()));
                self.log_operations(now, offer, operations);
            }
        }
        let mut holdings = self.holdings_snapshot(now, false);
        holdings.appetites.retain(|(policy, _)| request.policies.contains(policy));
        let snapshot = Snapshot {
            streaks: vec![0; offers.len()],
            offers,
            queues: QueueSnapshot {
                claims: self.preemption.claims.iter().cloned().collect(),
                ..QueueSnapshot::default()
            },
            holdings,
            ..Snapshot::empty(now, self.policies.clone(), self.cluster.state.clone())
        };
        let pools_version = self.reservations.pools_version();
        (ReservationRound { decided, owner: request.owner, pools_version }, snapshot)
    }

    /// Takes the plan that was made of the snapshot from [`Self::prepare_reservations`], and gives
    /// the operations for the framework's offers. The operations may be sent once the changes in
    /// the next [`Self::poll_output`] are stored.
    pub fn commit_reservations(
        &mut self,
        now: Timestamp,
        round: ReservationRound,
        plan: Plan,
    ) -> OfferOperations {
        let mut decided = round.decided;
        let mut proposals = plan.proposals;
        if self.paused || !Arc::ptr_eq(&plan.policies, &self.policies) {
            proposals.clear();
        }
        if !proposals.is_empty() && round.pools_version != self.reservations.pools_version() {
            // The round's offers are left out of the answer, so they will be asked about again.
            return decided;
        }

        let mut operations = vec![Vec::new(); plan.offers.len()];
        let identity = self.subscription.identity();
        for proposal in proposals {
            if let Some((offer, on_offer)) =
                at_position(&plan.offers, &mut operations, proposal.offer)
                && let Some(operation) =
                    self.reservations.reserve(offer, proposal, None, &round.owner, identity)
            {
                on_offer.push(operation);
            }
        }
        for (offer, operations) in plan.offers.into_iter().zip(operations) {
            decided.push((offer.id().clone(), operations.clone()));
            if !operations.is_empty() {
                self.log_operations(now, offer, operations);
            }
        }
        decided
    }
}
