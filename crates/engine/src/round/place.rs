//! Finding offers for a job's instances.

use std::borrow::Cow;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use haggle_model::policy::{JobHandle, Stage};
use haggle_model::{Caps, Need, earliest};
use haggle_resources::Remainder;

use super::equivalence_class::{EquivalenceClass, JobBindings};
use super::ports::ask_with_best_ports;
use super::ranking::Ranking;
use super::{Executor, JobProgress, Launch, PendingJob, Round};
use crate::reason::Cause;
use crate::runner::{Carving, SliceQuestion, Verdict};
use crate::verify::{Access, ResourceRequest, Verified};

/// What one task would take of an offer.
pub(super) struct Carved {
    task: Verified,
    /// The executor that it would start, and what that takes.
    executor: Option<(Verified, Executor)>,
    /// What they would leave.
    left: Remainder,
}

impl Round<'_> {
    /// Deals the job's instances round-robin over the offers, until none waits or none fits.
    pub(super) fn place(&mut self, class: &mut EquivalenceClass, progress: &mut JobProgress) {
        let bindings = class.bindings(self.planner);
        if let Ok(bindings @ JobBindings { requirement: Some(requirement), .. }) =
            bindings.as_deref()
        {
            self.place_reserved_instances(bindings, requirement, progress);
        }
        let (pending, mut next) = (&mut progress.pending, 0);
        while pending.waiting > 0 && pending.cap_reached(pending.executors.is_empty()).is_none() {
            let Ok(bindings) = &bindings else { break };
            class.catch_up(bindings, self.offer_states.len(), &self.launches, &self.proposals);
            if !self.shortcuts {
                class.start_afresh();
            }
            let placed = match bindings.scores {
                true => self.best_fit(class, bindings, pending, next),
                false => self.first_fit(
                    class,
                    bindings,
                    pending,
                    [next..self.offer_states.len(), 0..next],
                ),
            };
            let Some(position) = placed else { break };
            next = position + 1;
        }
        // An offer that was of no use may be now, under the new placements or beside a new executor.
        let unsettles =
            bindings.is_ok_and(|bindings| bindings.placements) || !pending.executors.is_empty();
        if next > 0 && pending.waiting > 0 && unsettles {
            self.valid_until = Some(self.context.now);
        }
        class.next_turn();
    }

    /// Asks the constraints about the offers at `positions`. It gives those that pass, with their
    /// scores, and tells `reject` about the others.
    pub(super) fn filter_and_score(
        &mut self,
        constraints: &[Option<(JobHandle, bool)>],
        pending: &PendingJob,
        mut positions: Vec<usize>,
        mut reject: impl FnMut(usize, &Cause),
    ) -> Vec<(usize, f64)> {
        let mut passed: Vec<(usize, f64)> =
            positions.iter().map(|&position| (position, 0.0)).collect();
        let free = |position: usize, name: &str| {
            self.offer_states
                .get(position)
                .map(|state| state.free(name, pending.job.placement.revocable))
                .unwrap_or_default()
        };
        for (runner, asked) in self.planner.stage(Stage::Constraint).zip(constraints) {
            let Some((job, scores)) = *asked else { continue };
            let (soft, weight) = (runner.policy.soft, runner.policy.weight);
            let mut candidates =
                std::mem::replace(&mut passed, Vec::with_capacity(positions.len())).into_iter();
            let placements = &pending.placements;
            let valid_until =
                runner.verdicts(job, self.context, placements, &positions, free, |verdict| {
                    let Some((position, score)) = candidates.next() else { return };
                    match verdict {
                        Verdict::Fit(own) => {
                            let own = f64::from(soft) + if scores { *own } else { 0.0 };
                            passed.push((position, score + weight * own));
                        }
                        Verdict::Unfit(Cause::Constraint(_)) if soft => {
                            passed.push((position, score))
                        }
                        Verdict::Unfit(Cause::Fault(_)) if self.lenient => {
                            passed.push((position, score))
                        }
                        Verdict::Unfit(cause) => reject(position, cause),
                    }
                });
            self.valid_until = earliest(self.valid_until, valid_until);
            positions.clear();
            positions.extend(passed.iter().map(|candidate| candidate.0));
        }
        passed
    }

    /// Tries ever more offers at a time: the first usually fits, and if not, batches are cheaper.
    fn first_fit(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        mut order: [Range<usize>; 2],
    ) -> Option<usize> {
        let mut count = 1;
        loop {
            let positions = self.prefilter(class, bindings, pending, &mut order, count);
            if positions.is_empty() {
                return None;
            }
            let candidates = self.candidates(class, bindings, pending, positions);
            let mut positions = candidates.into_iter().map(|candidate| candidate.0);
            if let Some(position) = positions.find(|&at| self.launch(class, bindings, pending, at))
            {
                return Some(position);
            }
            count *= 4;
        }
    }

    /// Equal scores keep the round-robin order, which goes on at `next`.
    fn best_fit(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        next: usize,
    ) -> Option<usize> {
        let (mut ranking, positions) = match class.ranking.take() {
            Some(mut ranking) => {
                let mut positions = ranking.take_unsettled();
                positions.retain(|&at| {
                    !class.infeasible.contains(at) && self.could_take(class, bindings, pending, at)
                });
                (ranking, positions)
            }
            None => (
                Ranking::default(),
                self.prefilter(
                    class,
                    bindings,
                    pending,
                    &mut [0..self.offer_states.len(), 0..0],
                    usize::MAX,
                ),
            ),
        };
        ranking.add(self.candidates(class, bindings, pending, positions));
        let placed = loop {
            let Some(position) = ranking.best(next) else { break None };
            if self.launch(class, bindings, pending, position) {
                break Some(position);
            }
            ranking.remove(position);
        };
        let lasts = !bindings.placements
            && bindings.requirement.is_none()
            && pending.job.placement.executor.is_none();
        class.ranking = lasts.then_some(ranking);
        placed
    }

    /// Takes from `order` the next `count` offers against which the host has nothing.
    fn prefilter(
        &self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        order: &mut [Range<usize>; 2],
        count: usize,
    ) -> Vec<usize> {
        let mut positions = Vec::with_capacity(count.min(self.offer_states.len()));
        for range in order {
            while let Some(position) =
                (positions.len() < count).then(|| next_unset(&class.infeasible, range)).flatten()
            {
                match self.could_take(class, bindings, pending, position) {
                    true => positions.push(position),
                    false => class.infeasible.insert(position),
                }
            }
        }
        positions
    }

    /// Whether the host sees no reason against one more task on the offer at `position`.
    #[inline(always)]
    fn could_take(
        &self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> bool {
        let Some(state) = self.offer_states.get(position) else { return false };
        let fits = class.fits_by_totals(bindings, state).filter(|_| self.shortcuts);
        if fits == Some(false) || pending.barred_from(state.offer).is_some() {
            return false;
        }
        // Offers are accepted in their order, and an executor must be paid for before it is used.
        let executor = pending.executor_on(state.offer);
        fits.unwrap_or_else(|| {
            executor.is_none_or(|executor| executor.paid_by <= Some(position))
                && pending.cap_reached(executor.is_none()).is_none()
                && class
                    .request(bindings.requirement.as_ref(), executor)
                    .shortage(state.offer, state.left())
                    .is_none()
        })
    }

    /// Those of the offers at `positions` that pass the constraints, with their scores.
    fn candidates(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        positions: Vec<usize>,
    ) -> Vec<(usize, f64)> {
        // A verdict that rests on placements may change with the next one, wherever that is.
        let lasting = !bindings.placements;
        let mut faults = Vec::new();
        let passed =
            self.filter_and_score(&bindings.constraints, pending, positions, |position, cause| {
                class.infeasible.set(position, lasting);
                if matches!(cause, Cause::Fault(_)) {
                    faults.push((position, cause.clone()));
                }
            });
        faults.iter().for_each(|(position, cause)| self.note(*position, pending, cause));
        passed
    }

    fn note(&mut self, position: usize, pending: &PendingJob, cause: &Cause) {
        if let Some(state) = self.offer_states.get_mut(position) {
            state.note(Some(&pending.job.name), cause);
        }
    }

    /// Puts one task, or its reservation, on the offer at `position`, if the policy finds a way.
    fn launch(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        position: usize,
    ) -> bool {
        let result = match &bindings.requirement {
            Some(requirement) => self.reserve_for_next_instance(requirement, pending, position),
            None => self.carve(bindings, pending, position).map(|launch| {
                if launch.executor.is_some() {
                    // Its agent's other offers no longer have to hold an executor.
                    class.infeasible.clear();
                }
                self.launches.push(launch);
            }),
        };
        match result {
            Ok(()) => {
                class.failures.remove(&position);
                true
            }
            Err(cause) => {
                self.note(position, pending, &cause);
                class.infeasible.insert(position);
                class.failures.insert(position, cause);
                false
            }
        }
    }

    /// Changes nothing unless both the task and its executor are verified.
    fn carve(
        &mut self,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<Launch, Cause> {
        let Carved { task, executor, left } = self.ask_partition(bindings, pending, position)?;
        let state = self.offer_states.get_mut(position).ok_or(Cause::NoWork)?;
        let agent = state.offer.agent();
        state.leave(left);
        pending.waiting -= 1;
        pending.used += task.usage();
        pending.placements.push(agent.clone());
        let executor = executor.map(|(slices, executor)| {
            pending.used += slices.usage();
            pending.executors.insert(agent.id.clone(), executor);
            slices
        });
        Ok(Launch {
            job: pending.id,
            name: pending.job.name.clone(),
            instance: None,
            offer: position,
            task,
            executor,
        })
    }

    /// Asks the partition policy what one more task would take of the offer at `position`.
    /// Nothing is taken yet.
    pub(super) fn ask_partition(
        &mut self,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Result<Carved, Cause> {
        let state = self.offer_states.get(position).ok_or(Cause::NoWork)?;
        let (offer, placement, runner) =
            (state.offer, &pending.job.placement, self.planner.only(Stage::Partition));
        let mut carve = |left: &_, request: ResourceRequest<'_>| {
            ask_with_best_ports(self.ports.as_ref(), offer, left, &request, |shown| {
                runner
                    .carve(
                        bindings.partition,
                        self.context,
                        SliceQuestion { request: &request, offer, position, available: shown },
                    )
                    .map(|Carving { slices, left }| (slices, left))
            })
        };
        let mut request = ResourceRequest {
            needs: &[],
            revocable: placement.revocable,
            remaining_caps: pending.remaining_caps(),
            executor: &[],
            access: placement.role.as_deref().map_or(Access::Open, Access::Role),
        };

        let running = pending.executor_on(offer);
        let mut started = None;
        if let Some(needs) = placement.executor.as_ref().filter(|_| running.is_none()) {
            let (slices, left) = carve(state.left(), ResourceRequest { needs, ..request })?;
            request.remaining_caps = request.remaining_caps.less(slices.usage());
            let executor = Executor {
                role: offer.role().map(Into::into),
                resources: slices.resources(offer),
                paid_by: Some(position),
            };
            started = Some((slices, left, executor));
        }
        let executor = started.as_ref().map(|started| &started.2).or(running);
        let needs: Cow<'_, [Need]> = match request.remaining_caps == Caps::default() {
            true => placement.needs.as_slice().into(),
            false => {
                placement.needs.iter().map(|need| need.within(&request.remaining_caps)).collect()
            }
        };
        let request = ResourceRequest {
            needs: &needs,
            executor: executor.map_or(&[], |e| &e.resources),
            ..request
        };
        let (task, left) =
            carve(started.as_ref().map_or(state.left(), |started| &started.1), request)?;
        let executor = started.map(|(slices, _, executor)| (slices, executor));
        Ok(Carved { task, executor, left })
    }
}

/// Takes from `range` the first position that is not in `set`, passing over whole words of it.
fn next_unset(set: &FixedBitSet, range: &mut Range<usize>) -> Option<usize> {
    const BITS: usize = usize::BITS as usize;
    while range.start < range.end {
        let (word, offset) = (set.as_slice().get(range.start / BITS)?, range.start % BITS);
        let skipped = (word >> offset).trailing_ones() as usize;
        range.start += skipped;
        if offset + skipped < BITS {
            return range.next();
        }
    }
    None
}
