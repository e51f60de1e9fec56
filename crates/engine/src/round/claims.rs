//! The claims' part in a round: their tasks go first, and the room of the others is kept from every job.

use foldhash::HashMap;
use haggle_model::JobId;

use super::Round;
use super::equivalence_class::EquivalenceClasses;
use super::pending_job::JobProgress;
use super::place::Turn;
use crate::claim::Claim;

impl Round<'_> {
    /// Tries each claim's task on the claim's agent, and then keeps the room of those that do not fit yet. A task for
    /// which the agent is only kept comes after that, so it never gets room that was preempted for another.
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
        let (keeps, preemptions): (Vec<&Claim>, Vec<&Claim>) =
            claims.iter().partition(|claim| claim.is_keep());
        for mut unmet in [preemptions, keeps] {
            unmet.retain(|claim| {
                let progress = index_by_id.get(&claim.job).and_then(|&index| jobs.get_mut(index));
                !progress.is_some_and(|progress| self.place_on_claim(claim, classes, progress))
            });
            for claim in unmet {
                self.keep_claimed_room(claim);
            }
        }
    }

    /// Tries to place the task of `claim`, and returns whether it did. Preemption was decided for the least that the
    /// task needs. If an elastic task took more, it could be preempted in its turn, and so on for ever.
    fn place_on_claim(
        &mut self,
        claim: &Claim,
        classes: &mut EquivalenceClasses,
        progress: &mut JobProgress,
    ) -> bool {
        let has_offers = !self.offers_of(&claim.agent.id).is_empty();
        let Some(class) = classes.of(progress).filter(|_| has_offers) else { return false };
        self.takes_least = !claim.is_keep();
        let has_placed = self.take_turn(class, progress, Turn::OneTaskOn(&claim.agent.id));
        self.takes_least = false;
        has_placed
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
