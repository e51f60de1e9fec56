//! The claims' part in a round: their tasks go first, and the room of the others is kept from every job.

use foldhash::HashMap;
use haggle_model::JobId;

use super::Round;
use super::equivalence_class::EquivalenceClasses;
use super::pending_job::JobProgress;
use super::place::Turn;
use crate::claim::Claim;

impl Round<'_> {
    /// Tries each claim's task on the claim's agent, and then keeps the room of those that do not fit yet.
    pub(super) fn place_claimed(
        &mut self,
        claims: &[Claim],
        classes: &mut EquivalenceClasses,
        jobs: &mut [JobProgress],
    ) {
        if claims.is_empty() {
            return;
        }
        let index_by_id: HashMap<JobId, usize> =
            jobs.iter().enumerate().map(|(index, progress)| (progress.pending.id, index)).collect();
        let mut unmet = Vec::new();
        for claim in claims {
            let mut is_met = false;
            if !self.offers_of(&claim.agent.id).is_empty()
                && let Some(progress) =
                    index_by_id.get(&claim.job).and_then(|&index| jobs.get_mut(index))
                && let Some(class) = classes.of(progress)
            {
                is_met = self.take_turn(class, progress, Turn::OneTaskOn(&claim.agent.id));
            }
            if !is_met {
                unmet.push(claim);
            }
        }
        for claim in unmet {
            self.keep_claimed_room(claim);
        }
    }

    /// Takes the room of `claim` out of its agent's offers, and counts it against its queue's limit. Part of the
    /// room may be in an offer to someone else, so all of it is taken out of each offer.
    pub(super) fn keep_claimed_room(&mut self, claim: &Claim) {
        self.queues.add_claim(claim);
        for position in self.offers_of(&claim.agent.id).to_vec() {
            if let Ok(state) = self.offer_states.get_mut(position) {
                state.withhold(&claim.size);
                state.kept_for.get_or_insert_with(|| claim.name.clone());
            }
        }
    }
}
