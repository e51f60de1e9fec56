//! Keeping room for deferred jobs, so that bounding a round does not upset the order of the jobs.
//!
//! Room is the number of a job's tasks that fit in the [`Totals`] of the offers that its constraints pass.
//! That ignores ports and other resources, and how many tasks a constraint on placements allows.

use fixedbitset::FixedBitSet;
use haggle_mesos::Totals;
use haggle_model::JobId;

use super::bindings::JobBindings;
use super::equivalence_class::EquivalenceClass;
use super::{PendingJob, Round};

/// An id that no job has. Counts are kept by id, so a copy of a job with other tasks needs its own.
const COPY_ID: JobId = JobId(u64::MAX);

/// The room that is kept for each of a round's deferred jobs.
#[derive(Default)]
pub(super) struct KeptRoom(Vec<DeferredJob>);

struct DeferredJob {
    /// The least that one of the job's tasks takes.
    task: Totals,
    /// The positions of the offers that the job could use.
    offers: FixedBitSet,
    /// For how many more of the job's tasks those offers have room than is needed.
    spare: u64,
}

impl KeptRoom {
    /// Whether `task` may go on the offer at `position`, which has `free` left.
    pub(super) fn allows(&self, position: usize, free: Totals, task: Totals) -> bool {
        self.0.iter().all(|job| job.loss(position, free, free.less(task)) <= job.spare)
    }

    /// Notes that a task has taken the offer at `position` from `before` to `after`.
    pub(super) fn take(&mut self, position: usize, before: Totals, after: Totals) {
        for job in &mut self.0 {
            job.spare = job.spare.saturating_sub(job.loss(position, before, after));
        }
    }
}

impl DeferredJob {
    /// How many fewer of the job's tasks fit once the offer at `position` has gone from `before` to `after`.
    fn loss(&self, position: usize, before: Totals, after: Totals) -> u64 {
        if !self.offers.contains(position) {
            return 0;
        }
        before.room_for(self.task).saturating_sub(after.room_for(self.task))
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
        // A rejection that depends on placements may be lifted by the job's next task, so the constraints
        // are asked about the job as if it had none.
        let unplaced = PendingJob::idle(pending.job.clone(), pending.used, Vec::new());
        let unplaced = PendingJob { id: COPY_ID, ..unplaced };
        let mut offers = FixedBitSet::with_capacity(offer_count);
        let mut room = 0_u64;
        for offer in self.filter_and_score(&bindings.constraints, &unplaced, positions, |_, _| {}) {
            offers.insert(offer.position);
            room =
                room.saturating_add(self.offer_states.totals(offer.position).room_for(class.least));
        }

        let needed = pending.tasks_within_caps(&class.least);
        for earlier in &mut self.kept_room.0 {
            if !earlier.offers.is_disjoint(&offers) {
                let displaced = (needed as f64 * class.least.size_in(earlier.task)).ceil();
                earlier.spare = earlier.spare.saturating_sub(displaced as u64);
            }
        }
        self.kept_room.0.push(DeferredJob {
            task: class.least,
            offers,
            spare: room.saturating_sub(needed),
        });
    }
}
