//! The first half of step 4 of a round: why each offer takes no more tasks, and why each job still
//! waits.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_model::JobId;
use haggle_model::policy::{JobHandle, Obstacles, Stage};

use super::bindings::JobBindings;
use super::budget::Cutoff;
use super::equivalence_class::{EquivalenceClass, EquivalenceClasses};
use super::pending_job::JobProgress;
use super::refusals::{ObstaclesByJob, OfferExplanations};
use super::rejections::Rejections;
use super::tally::{RepeatedAgents, Tally};
use super::{PendingJob, Round};
use crate::pending_reasons::PendingReasons;
use crate::reason::{Cause, Reason};

/// Why a round placed no more than it did.
pub(super) struct Explanation {
    pub(super) offers: OfferExplanations,
    /// Why each job that still waits does so.
    pub(super) reasons_by_job: Vec<(JobId, Arc<PendingReasons>)>,
}

/// Jobs that agree on all of this wait for the same reasons, so only one of them is explained.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SameReasons {
    class: usize,
    was_idle: bool,
    is_waiting: bool,
    /// See [`Round::id_if_placements_matter`].
    sole_job: Option<JobId>,
    /// Whether one more task would take the job's queue past its limit.
    is_at_limit: bool,
}

/// The reasons of the jobs that have been explained.
#[derive(Default)]
struct Explained {
    reasons: HashMap<SameReasons, Arc<PendingReasons>>,
    /// For jobs at a limit, the reasons that name their own queue, by its index.
    by_queue: HashMap<(SameReasons, usize), Arc<PendingReasons>>,
}

/// What the policies have said about one job.
struct Answers {
    /// The job's handle with the decline policy, unless that has refused it.
    decline_handle: Option<JobHandle>,
    /// `None` if a policy has refused the job.
    bindings: Option<Arc<JobBindings>>,
    rejections: Rejections,
}

/// Which job's cause becomes an offer's reason. The highest wins, and among equals the job that is
/// first in the list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    WrongRole,
    Ordinary,
    Deferred,
    Fault,
}

impl Round<'_> {
    /// Compares the `jobs` with what is left of each offer.
    pub(super) fn explain(
        &mut self,
        classes: &mut EquivalenceClasses,
        jobs: &mut [JobProgress],
    ) -> Explanation {
        let faults = self.offer_states.iter_mut().map(|state| state.fault.take());
        let mut offers =
            OfferExplanations { reasons: faults.collect(), obstacles: ObstaclesByJob::new() };
        let mut reasons_by_job = Vec::new();
        let mut explained = Explained::default();
        let mut deferred = None;
        self.budget.has_cut_off_demoted_job = false;
        for progress in jobs_that_affect_refusals(jobs) {
            let Some(class) = classes.of(progress) else { continue };
            let reasons = match progress.cutoff {
                None => self.explain_unless_cut_off(class, progress, &mut explained, &mut offers),
                Some(_) => None,
            };
            if !progress.is_waiting() {
                continue;
            }
            let mut explain_cutoff = |cutoff: &Cutoff| {
                self.explain_cutoff(&cutoff.cause(), &progress.pending, &mut offers)
            };
            let reasons = match &progress.cutoff {
                Some(cutoff @ Cutoff::OutOfFuel(_)) => Some(explain_cutoff(cutoff)),
                Some(cutoff) => {
                    Some(deferred.get_or_insert_with(|| explain_cutoff(cutoff)).clone())
                }
                None => reasons,
            };
            reasons_by_job.extend(reasons.map(|reasons| (progress.pending.id, reasons)));
        }
        if deferred.is_some() {
            // The job may need offers that earlier rounds have refused.
            self.valid_until = Some(self.context.now);
        }
        Explanation { offers, reasons_by_job }
    }

    /// Explains a job that has had its whole turn, unless one with the same reasons has been `explained`.
    /// Returns `None`, and gives the job a cutoff, if there is too little fuel for that.
    fn explain_unless_cut_off(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &mut JobProgress,
        explained: &mut Explained,
        offers: &mut OfferExplanations,
    ) -> Option<Arc<PendingReasons>> {
        let pending = &progress.pending;
        let is_at_limit =
            pending.waiting > 0 && !self.queues.has_room(progress, class.size(pending));
        if is_at_limit && self.queues.has_offers(pending) {
            // The frameworks may have answered their offers in a moment.
            self.valid_until = Some(self.context.now);
        }
        let key = SameReasons {
            is_at_limit,
            class: progress.class,
            was_idle: progress.was_idle,
            is_waiting: progress.is_waiting(),
            sole_job: self.id_if_placements_matter(class, &progress.pending),
        };
        if let Some(reasons) = explained.reasons.get(&key)
            && pending.deferral.is_none()
        {
            if !is_at_limit {
                return Some(reasons.clone());
            }
            let for_own_queue = || match self.queues.limit_reached(pending, class.size(pending)) {
                Some(limit) => Arc::new(reasons.with_limit(&limit)),
                None => reasons.clone(),
            };
            return Some(
                explained
                    .by_queue
                    .entry((key, progress.queue))
                    .or_insert_with(for_own_queue)
                    .clone(),
            );
        }
        if !self.begin_explaining(progress) {
            return None;
        }
        let answers = self.ask_about_offers(class, progress);
        if self.stop_charging(class, progress) {
            return None;
        }
        let reasons = Arc::new(self.explain_job(class, progress, answers, offers));
        explained.reasons.insert(key, reasons.clone());
        Some(reasons)
    }

    /// Gives `cause` as what keeps a job that was cut off from every offer, and returns that as its reasons.
    fn explain_cutoff(
        &self,
        cause: &Cause,
        pending: &PendingJob,
        offers: &mut OfferExplanations,
    ) -> Arc<PendingReasons> {
        let own_reason = cause.clone().about(&pending.job.name);
        let mut tally = Tally::new(self.repeated_agents(), &[]);
        let rows = self.context.offers.iter().zip(&mut offers.reasons);
        for (position, (offer, reason)) in rows.enumerate() {
            tally.add(position, offer.agent(), cause);
            if Precedence::of(cause).outranks(reason) {
                *reason = Some(own_reason.clone());
            }
        }
        Arc::new(tally.finish())
    }

    /// Asks the policies all that it takes to explain a job.
    fn ask_about_offers(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &JobProgress,
    ) -> Answers {
        let pending = &progress.pending;
        let accepted =
            self.runners.only(Stage::Decline).put_job(&pending.job, pending.waiting_since);
        let decline_handle = accepted.map(|job| job.handle);
        let bindings = decline_handle.clone().and_then(|_| class.bindings(self.runners));
        let rejections = match &bindings {
            Ok(bindings) => self.rejections(bindings, progress),
            Err(message) => {
                let fault = Cause::Fault(message.clone());
                Rejections::of_all(&pending.job.name, self.offer_states.len(), |_| &fault)
            }
        };
        Answers { decline_handle: decline_handle.ok(), bindings: bindings.ok(), rejections }
    }

    fn repeated_agents(&self) -> &RepeatedAgents {
        self.repeated_agents.get_or_init(|| RepeatedAgents::of(self.context.offers))
    }

    /// The job's id, if where its tasks are can give it other reasons than the rest of its class.
    pub(super) fn id_if_placements_matter(
        &mut self,
        class: &mut EquivalenceClass,
        pending: &PendingJob,
    ) -> Option<JobId> {
        let bindings = class.bindings(self.runners).ok()?;
        let placements_matter = bindings.uses_placements || bindings.requirement.is_some();
        (placements_matter && !pending.placements.is_empty()).then_some(pending.id)
    }

    /// For each offer, what keeps the job off it however large it is.
    pub(super) fn rejections(
        &mut self,
        bindings: &JobBindings,
        progress: &JobProgress,
    ) -> Rejections {
        let pending = &progress.pending;
        let offer_count = self.offer_states.len();
        if bindings.requirement.is_some() && pending.waiting == 0 {
            // Every instance has a holding, or has just asked for one, and can use nothing else.
            let just_asked = Cause::Reservation("waits for its new reservation".into());
            let elsewhere = progress.reservation_cause.as_ref().unwrap_or(&just_asked);
            let cause_at = |position| progress.failures.get(&position).unwrap_or(elsewhere);
            return Rejections::of_all(&pending.job.name, offer_count, cause_at);
        }

        let mut rejections = Rejections::new(&pending.job.name, offer_count);
        let mut unbarred = Vec::with_capacity(offer_count);
        for (position, state) in self.offer_states.iter().enumerate() {
            match pending.barred_from(state.offer) {
                Some(cause) => rejections.set(position, &cause),
                None => unbarred.push(position),
            }
        }
        self.filter_and_score(&bindings.constraints, pending, unbarred, |position, cause| {
            rejections.set(position, cause);
        });
        rejections
    }

    /// Finds what keeps one job off each offer, adds that to `offers`, and returns why the job waits.
    ///
    /// The decline policy is told every obstacle. Users are told only the first, in the order that
    /// Spark checks them: constraints, then caps and the queue's limit, then amounts.
    fn explain_job(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &JobProgress,
        Answers { decline_handle, bindings, rejections }: Answers,
        offers: &mut OfferExplanations,
    ) -> PendingReasons {
        let pending = &progress.pending;
        let offer_count = self.offer_states.len();
        let bindings = bindings.as_deref();
        let requirement = bindings.and_then(|bindings| bindings.requirement.as_ref());

        let is_waiting = progress.is_waiting();
        // A task that was placed after the job's turn, or beside an offer of an earlier round, may have
        // made room for the job. Expiring the plan at once has the scheduler ask for those offers again.
        if is_waiting
            && bindings
                .is_some_and(|bindings| self.context.cluster.has_placed_any(&bindings.job_queries))
        {
            self.valid_until = Some(self.context.now);
        }
        let mut tally =
            is_waiting.then(|| Tally::new(self.repeated_agents(), &pending.job.placement.needs));
        let mut job_obstacles = decline_handle.map(|job| offers.obstacles.entry(job).or_default());
        let limit =
            self.queues.limit_reached(pending, class.size(pending)).filter(|_| pending.waiting > 0);
        let cap = |new_executor| {
            Some(
                pending
                    .cap_reached(new_executor)
                    .or_else(|| limit.clone())?
                    .about(&pending.job.name),
            )
        };
        let (cap_beside_executor, cap_with_new_executor) = (cap(false), cap(true));

        let rows = self.offer_states.iter().zip(rejections.iter()).zip(&mut offers.reasons);
        for (position, ((state, rejection), reason)) in rows.enumerate() {
            let rejected_for = rejection.map(|rejection| &rejection.cause);
            let executor = pending.executor_on(state.offer);
            let cap =
                if executor.is_some() { &cap_beside_executor } else { &cap_with_new_executor };

            // Describing a shortage is slow, so the totals say whether there is one, where they can.
            // They cannot for an offer in the wrong role, since they count what the job may not take.
            let shortage = || {
                let shortage = state.shortage(&class.request(requirement, executor));
                shortage.or_else(|| class.failures.get(&position).cloned())
            };
            let fits_by_totals = match bindings {
                Some(bindings)
                    if self.use_shortcuts && !rejected_for.is_some_and(Cause::is_wrong_role) =>
                {
                    class.fits_by_totals(bindings, state)
                }
                _ => None,
            };
            let is_short = match fits_by_totals {
                Some(fits) => !fits || class.failures.contains_key(&position),
                None => shortage().is_some(),
            };

            if let Some(job_obstacles) = &mut job_obstacles {
                let mut obstacles = obstacles(progress, rejected_for);
                obstacles.set(Obstacles::CAP, cap.is_some());
                obstacles.set(Obstacles::RESOURCES, is_short);
                job_obstacles.insert(obstacles, position, offer_count);
            }

            // A shortage is no cause for a job that wants no more tasks.
            if let Some(own_reason) = rejection.or(cap.as_ref()) {
                if let Some(tally) = &mut tally {
                    tally.add(position, state.offer.agent(), &own_reason.cause);
                }
                if Precedence::of(&own_reason.cause).outranks(reason) {
                    *reason = Some(own_reason.clone());
                }
            } else if is_short
                && let Some(tally) = &mut tally
                && let Some(shortage) = shortage()
            {
                tally.add(position, state.offer.agent(), &shortage);
                if Precedence::of(&shortage).outranks(reason) {
                    *reason = Some(shortage.about(&pending.job.name));
                }
            }
        }
        tally.map(Tally::finish).unwrap_or_default()
    }
}

impl Precedence {
    fn of(cause: &Cause) -> Self {
        match cause {
            Cause::Fault(_) => Self::Fault,
            Cause::Deferred => Self::Deferred,
            _ if cause.is_wrong_role() => Self::WrongRole,
            _ => Self::Ordinary,
        }
    }

    fn outranks(self, known: &Option<Arc<Reason>>) -> bool {
        known.as_ref().is_none_or(|known| self > Self::of(&known.cause))
    }
}

/// The jobs that the decline policy is told about: those that still wait, and applications. If there
/// are none, the first job stands in, so that an offer which it passed over is still explained.
fn jobs_that_affect_refusals(jobs: &mut [JobProgress]) -> Vec<&mut JobProgress> {
    let affects = |progress: &JobProgress| {
        progress.is_waiting() || progress.pending.job.placement.kind.is_application()
    };
    if jobs.iter().any(affects) {
        jobs.iter_mut().filter(|progress| affects(progress)).collect()
    } else {
        jobs.iter_mut().take(1).collect()
    }
}

/// The obstacles that follow from a job's state, and from its `rejection` by one offer.
fn obstacles(progress: &JobProgress, rejection: Option<&Cause>) -> Obstacles {
    let mut obstacles = match rejection {
        Some(cause) if cause.is_wrong_role() => Obstacles::ROLE,
        Some(_) => Obstacles::CONSTRAINT,
        None => Obstacles::empty(),
    };
    obstacles.set(Obstacles::IDLE, progress.was_idle);
    obstacles.set(Obstacles::SATISFIED, !progress.is_waiting());
    obstacles
}
