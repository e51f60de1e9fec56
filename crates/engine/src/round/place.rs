//! Step 3 of a round: finding an offer for each of a job's waiting instances.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use haggle_mesos::proto::AgentId;

use super::bindings::JobBindings;
use super::constraints::ScoredOffer;
use super::equivalence_class::EquivalenceClass;
use super::pending_job::JobProgress;
use super::ranking::Ranking;
use super::{Choice, PendingJob, Round};
use crate::reason::Cause;

/// How many times larger each batch of offers is than the last, in a search for the first fit.
const BATCH_GROWTH: usize = 4;

/// The most offers that a search for the first fit may pass over for each task, on average, before it
/// turns to [buckets](super::buckets). Those take a pass over all the offers to fill, so the search must
/// also have passed over at least that many.
const MAX_SKIPS_PER_TASK: usize = 8;

/// How much a job places in one turn. Its bounds and its fuel are for all of its turns together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn<'a> {
    /// As many tasks as fit.
    Whole,
    OneTask,
    /// One task, on this agent.
    OneTaskOn(&'a AgentId),
    /// Only the instances that have holdings. Every kind of turn starts with those.
    OnlyHoldings,
}

impl Round<'_> {
    /// Gives a job a turn, unless it is finished, and returns whether it has placed a waiting instance. If a policy
    /// refuses the job, this places nothing, and the step that explains reports the refusal.
    pub(super) fn take_turn(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &mut JobProgress,
        turn: Turn<'_>,
    ) -> bool {
        if progress.is_finished {
            return false;
        }
        if turn == Turn::Whole && self.may_skip_turn(class, progress) {
            progress.is_finished = true;
            class.finish_job();
            return false;
        }
        self.trace_job(class, &progress.pending);
        let mut has_placed = false;
        let mut goes_on = false;
        if self.begin_turn(progress) {
            if let Ok(bindings) = class.bindings(self.runners) {
                if let Some(requirement) = &bindings.requirement
                    && !progress.pending.reserved_instances.is_empty()
                {
                    self.place_reserved_instances(&bindings, requirement, progress);
                }
                has_placed = match turn {
                    Turn::Whole => {
                        self.place_waiting_instances(class, &bindings, progress, usize::MAX)
                    }
                    Turn::OneTask => self.place_waiting_instances(class, &bindings, progress, 1),
                    Turn::OneTaskOn(agent) => {
                        self.place_on_agent(class, &bindings, progress, agent)
                    }
                    Turn::OnlyHoldings => false,
                };
                goes_on = match turn {
                    Turn::Whole => false,
                    Turn::OneTask => has_placed && progress.pending.waiting > 0,
                    Turn::OneTaskOn(_) | Turn::OnlyHoldings => true,
                };
                if progress.cutoff.is_some() {
                    self.keep_room(class, &bindings, &progress.pending);
                } else if goes_on {
                    self.runners.carry_over_turn();
                }
            }
            self.end_turn(class, progress);
        }
        if class.has_failed_for_limit {
            class.forget_failures();
        }
        if !goes_on || progress.cutoff.is_some() {
            progress.is_finished = true;
            class.finish_job();
        }
        has_placed
    }

    /// Whether the job's turn would change nothing. In a busy cluster that is so for nearly every waiting job.
    fn may_skip_turn(&self, class: &mut EquivalenceClass, progress: &JobProgress) -> bool {
        let pending = &progress.pending;
        let is_plain = progress.placed == 0 && pending.deferral.is_none() && !pending.is_demoted();
        self.use_shortcuts
            && self.tracer.is_none()
            && is_plain
            && class.is_known_to_fit_nowhere(&self.offer_states)
            && !self.is_full_for_all()
    }

    /// Whether a job has a task that it may place, under its caps, its queue's limit and the round's bounds.
    fn may_place_next(&mut self, class: &EquivalenceClass, progress: &mut JobProgress) -> bool {
        let pending = &progress.pending;
        class.wants_task(pending)
            && self.queues.has_room(progress, class.size(pending))
            && self.may_continue(progress)
    }

    /// Places one instance on an offer of `agent`, and returns whether that worked.
    fn place_on_agent(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        progress: &mut JobProgress,
        agent: &AgentId,
    ) -> bool {
        if !self.may_place_next(class, progress) {
            return false;
        }
        let pending = &mut progress.pending;
        class.catch_up(bindings, self);
        let mut positions = self.offers_of(agent).to_vec();
        positions.retain(|&position| self.may_take_task(class, bindings, pending, position));
        let candidates = self.candidates(class, bindings, pending, positions);
        candidates.iter().any(|offer| self.try_offer(class, bindings, pending, offer.position))
    }

    /// Deals up to `most` instances round-robin over the offers, until none waits, the job reaches a cap, a limit or
    /// the end of its turn, or no offer fits. Returns whether it has placed any.
    fn place_waiting_instances(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        progress: &mut JobProgress,
        most: usize,
    ) -> bool {
        let can_use_buckets = self.use_shortcuts
            && self.tracer.is_none()
            && bindings.uses_placements
            && !bindings.uses_placement_list;
        let mut tasks = 0;
        let mut skips = 0;
        while tasks < most && self.may_place_next(class, progress) {
            // Each search starts just after the offer that took the previous instance.
            let start = progress.next_offer;
            let pending = &mut progress.pending;
            class.catch_up(bindings, self);
            if !self.use_shortcuts {
                class.forget_offers();
            }
            let offer_count = self.offer_states.len();
            let are_buckets_faster = if bindings.uses_scores {
                !pending.placements.is_empty() && pending.waiting > 1
            } else {
                skips > offer_count.max(MAX_SKIPS_PER_TASK * tasks)
            };
            let placed =
                if class.counted_search.is_some() || (can_use_buckets && are_buckets_faster) {
                    self.place_by_counts(class, bindings, pending, start)
                } else if bindings.uses_scores {
                    self.place_on_best_fit(class, bindings, pending, start)
                } else {
                    self.place_on_first_fit(class, bindings, pending, start)
                };
            let Some(position) = placed else { break };
            tasks += 1;
            skips += (position + offer_count - start) % offer_count;
            progress.next_offer = position + 1;
        }

        // An offer that was of no use before may be of use under the new placements, or beside a new
        // executor. Expiring the plan at once has the scheduler ask for such offers again.
        let pending = &progress.pending;
        let depends_on_own_tasks = bindings.uses_placements || !pending.executors.is_empty();
        if tasks < most && progress.next_offer > 0 && pending.waiting > 0 && depends_on_own_tasks {
            self.valid_until = Some(self.context.now);
        }
        tasks > 0
    }

    /// Places one instance on the first offer from `start` on that takes it, and returns its position.
    ///
    /// The constraints are asked about ever larger batches. The first offer usually fits, and when it
    /// does not, a few large calls are cheaper than many small ones.
    fn place_on_first_fit(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        start: usize,
    ) -> Option<usize> {
        let mut unvisited = [start..self.offer_states.len(), 0..start];
        let mut batch_size = 1;
        loop {
            let positions = self.prefilter(class, bindings, pending, &mut unvisited, batch_size);
            if positions.is_empty() {
                return None;
            }
            for ScoredOffer { position, .. } in self.candidates(class, bindings, pending, positions)
            {
                if self.try_offer(class, bindings, pending, position) {
                    if let Some(tracer) = &mut self.tracer {
                        tracer.add_choice(Choice { offer: position, score: None, runner_up: None });
                    }
                    return Some(position);
                }
            }
            batch_size *= BATCH_GROWTH;
        }
    }

    /// Places one instance on the offer with the best score that takes it, and returns its position.
    /// Among equal scores, the first offer from `start` on wins.
    fn place_on_best_fit(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        start: usize,
    ) -> Option<usize> {
        // If the last search left its ranking, only the offers that have changed are scored again.
        let shares_ranking = !bindings.uses_placements || pending.placements.is_empty();
        let (mut ranking, to_score) = match class.ranking.take_if(|_| shares_ranking) {
            Some(mut ranking) => {
                let mut changed = ranking.take_changed();
                changed.retain(|&position| self.may_take_task(class, bindings, pending, position));
                (ranking, changed)
            }
            None => {
                let mut all = 0..self.offer_states.len();
                let unvisited = std::slice::from_mut(&mut all);
                (
                    Ranking::default(),
                    self.prefilter(class, bindings, pending, unvisited, usize::MAX),
                )
            }
        };
        ranking.add(&self.candidates(class, bindings, pending, to_score));
        if self.must_wait_for_scores(bindings, pending) {
            return None;
        }

        let placed = loop {
            let Some(position) = ranking.best(start) else { break None };
            if self.try_ranked_offer(class, bindings, pending, position) {
                if let Some(tracer) = &mut self.tracer {
                    tracer.add_choice(ranking.choice(position));
                }
                break Some(position);
            }
            ranking.remove(position);
        };

        if shares_ranking {
            class.ranking = Some(ranking);
        }
        placed
    }

    /// Takes positions from the front of `unvisited` until `count` of them pass the host's checks, and
    /// returns those. The others are marked infeasible.
    fn prefilter(
        &self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        unvisited: &mut [Range<usize>],
        count: usize,
    ) -> Vec<usize> {
        let mut positions = Vec::with_capacity(count.min(self.offer_states.len()));
        for range in unvisited {
            while positions.len() < count
                && let Some(position) = next_unset(&class.infeasible, range)
            {
                if self.passes_host_checks(class, bindings, pending, position) {
                    positions.push(position);
                } else {
                    class.infeasible.insert(position);
                }
            }
        }
        positions
    }

    /// Whether the offer at `position` passes the host's checks, and is not known to be infeasible.
    pub(super) fn may_take_task(
        &self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> bool {
        !class.infeasible.contains(position)
            && self.passes_host_checks(class, bindings, pending, position)
    }

    /// Whether one more task could go on the offer at `position`, as far as the host can tell without
    /// asking a policy.
    #[inline(always)]
    pub(super) fn passes_host_checks(
        &self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> bool {
        let Ok(state) = self.offer_states.get(position) else { return false };
        let fits = if self.use_shortcuts { class.fits_by_totals(bindings, state) } else { None };
        if fits == Some(false) || pending.barred_from(state.offer).is_some() {
            return false;
        }
        if fits == Some(true) {
            return true;
        }

        // Offers are accepted in their order, so a task cannot use an executor that a later one starts.
        let executor = pending.executor_on(state.offer);
        if executor.is_some_and(|executor| executor.paid_by > Some(position)) {
            return false;
        }
        let request = class.request(bindings.requirement.as_ref(), executor);
        pending.cap_reached(executor.is_none()).is_none()
            && request.shortage(state.offer, state.left()).is_none()
    }

    /// Those of the offers at `positions` that pass the constraints.
    pub(super) fn candidates(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        positions: Vec<usize>,
    ) -> Vec<ScoredOffer> {
        let mut faults = Vec::new();
        let on_reject = |position, cause: &Cause| {
            // A rejection that depends on placements may be lifted by the next task, wherever it goes.
            if !bindings.uses_placements {
                class.infeasible.insert(position);
            }
            if matches!(cause, Cause::Fault(_)) {
                faults.push((position, cause.clone()));
            }
        };
        let passed = self.filter_and_score(&bindings.constraints, pending, positions, on_reject);
        for (position, cause) in &faults {
            self.record_if_fault(*position, pending, cause);
        }
        passed
    }

    /// [`Self::try_offer`], for an offer that may have been ranked some tasks ago. Those tasks may have
    /// left no room under the job's caps for a new executor.
    pub(super) fn try_ranked_offer(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        position: usize,
    ) -> bool {
        let needs_new_check = pending.job.placement.executor.is_some();
        (!needs_new_check || self.passes_host_checks(class, bindings, pending, position))
            && self.try_offer(class, bindings, pending, position)
    }

    /// Tries to put one task on the offer at `position`, and returns whether that worked. For a job
    /// that needs holdings, it is the holding of one instance that goes there.
    fn try_offer(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        position: usize,
    ) -> bool {
        let free = self.offer_states.totals(position);
        let result = match &bindings.requirement {
            _ if !self.kept_room.allows(position, free, class.least) => Err(Cause::Deferred),
            Some(requirement) => self.reserve_for_next_instance(requirement, pending, position),
            None => {
                self.take_task(bindings, pending, position).map(|launch| self.launches.push(launch))
            }
        };
        match result {
            Ok(()) => {
                self.kept_room.take(position, free, self.offer_states.totals(position));
                class.failures.remove(&position);
                true
            }
            Err(cause) => {
                self.record_if_fault(position, pending, &cause);
                class.has_failed_for_limit |= matches!(cause, Cause::Limit(_));
                class.infeasible.insert(position);
                class.failures.insert(position, cause);
                false
            }
        }
    }

    fn record_if_fault(&mut self, position: usize, pending: &PendingJob, cause: &Cause) {
        if let Ok(state) = self.offer_states.get_mut(position) {
            state.record_if_fault(Some(&pending.job.name), cause);
        }
    }
}

/// Advances `range` past the first position that is not in `set`, and returns that position. It skips
/// a whole word of `set` at a time.
fn next_unset(set: &FixedBitSet, range: &mut Range<usize>) -> Option<usize> {
    const BITS: usize = usize::BITS as usize;
    while range.start < range.end {
        let word = set.as_slice().get(range.start / BITS)?;
        let offset = range.start % BITS;
        let skipped = (word >> offset).trailing_ones() as usize;
        range.start += skipped;
        if offset + skipped < BITS {
            return range.next();
        }
    }
    None
}
