//! Keeping room for deferred jobs, so that bounding a round does not upset the order of the queue.
//!
//! The room is judged by [`Totals`] alone. That errs both ways: it ignores how tasks pack, and how many
//! of them the job's constraints on placements allow.

use fixedbitset::FixedBitSet;
use haggle_mesos::Totals;

use super::bindings::JobBindings;
use super::equivalence_class::EquivalenceClass;
use super::{PendingJob, Round};

/// The room that is kept for each of a round's deferred jobs.
#[derive(Default)]
pub(super) struct KeptRoom(Vec<Claim>);

struct Claim {
    /// The positions of the offers that the job could use.
    offers: FixedBitSet,
    /// How much more those offers have than deferred jobs need. It only ever shrinks.
    spare: Totals,
}

impl KeptRoom {
    /// Whether a task that needs `least` may go on the offer at `position`.
    pub(super) fn allows(&self, position: usize, least: &Totals) -> bool {
        self.0.iter().all(|claim| !claim.offers.contains(position) || claim.spare.covers(least))
    }

    /// Notes that a task that needs `least` has gone on the offer at `position`.
    pub(super) fn take(&mut self, position: usize, least: Totals) {
        for claim in self.0.iter_mut().filter(|claim| claim.offers.contains(position)) {
            claim.spare = claim.spare.less(least, 1);
        }
    }
}

impl Round<'_> {
    /// Keeps room for the instances of a deferred job that still wait.
    pub(super) fn keep_room(
        &mut self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) {
        let offer_count = self.offer_states.len();
        let mut positions: Vec<usize> = (0..offer_count).collect();
        positions.retain(|&position| self.passes_host_checks(class, bindings, pending, position));
        // A rejection that depends on placements may be lifted by the job's next task.
        let mut lasting = bindings.constraints.clone();
        for binding in &mut lasting {
            binding.take_if(|binding| binding.interest.uses_placements());
        }
        let mut claim =
            Claim { offers: FixedBitSet::with_capacity(offer_count), spare: Totals::default() };
        for offer in self.filter_and_score(&lasting, pending, positions, |_, _| {}) {
            claim.offers.insert(offer.position);
            if let Ok(state) = self.offer_states.get(offer.position) {
                claim.spare += state.totals();
            }
        }

        let tasks = pending.tasks_within_caps(&class.least);
        claim.spare = claim.spare.less(class.least, tasks);
        for earlier in &mut self.kept_room.0 {
            if !earlier.offers.is_disjoint(&claim.offers) {
                earlier.spare = earlier.spare.less(class.least, tasks);
            }
        }
        self.kept_room.0.push(claim);
    }
}
