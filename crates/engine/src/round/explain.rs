//! After placing: why each offer takes no more, why each job still waits, and for how long each
//! offer is refused.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use haggle_model::JobId;
use haggle_model::policy::{
    AgentHandle, DeclineRequest, JobHandle, Obstacles, PolicyMessage, Stage, Waiter,
};

use super::equivalence_class::JobBindings;
use super::rejections::Rejections;
use super::tally::{Repeats, Tally};
use super::{Answer, EquivalenceClass, JobProgress, PendingJob, Round};
use crate::pending_reasons::PendingReasons;
use crate::reason::{Cause, Reason};

/// For how long an offer is refused after a fault.
pub(super) const FAULT_REFUSAL: Duration = Duration::from_secs(5);

/// The obstacles that waiting jobs have met, by the id under which the decline policy knows each job.
/// However long the queue, that is all that the policy needs to hear of it.
type ObstaclesByJob = BTreeMap<JobHandle, OffersByObstacles>;

/// For each combination of obstacles, the positions of the offers on which a job has met it.
#[derive(Default)]
struct OffersByObstacles {
    /// Indexed by the combination's bits. The set is empty for a combination that has not been met.
    offers: Vec<FixedBitSet>,
}

impl OffersByObstacles {
    fn insert(&mut self, obstacles: Obstacles, position: usize, offer_count: usize) {
        let index = usize::from(obstacles.bits());
        if self.offers.len() <= index {
            self.offers.resize_with(index + 1, FixedBitSet::new);
        }
        if let Some(offers) = self.offers.get_mut(index) {
            offers.grow(offer_count);
            offers.insert(position);
        }
    }

    /// The combinations that have been met, each with its offers.
    fn iter(&self) -> impl Iterator<Item = (Obstacles, &FixedBitSet)> {
        let met = (0..).zip(&self.offers).filter(|(_, offers)| !offers.is_empty());
        met.map(|(bits, offers)| (Obstacles::from_bits_retain(bits), offers))
    }
}

impl Round<'_> {
    pub(super) fn explain(
        &mut self,
        classes: &mut [EquivalenceClass],
        all_progress: &[JobProgress],
        streaks: &[u32],
    ) -> (Vec<Answer>, Vec<(JobId, Arc<PendingReasons>)>) {
        let mut reasons = Vec::from_iter(
            self.offer_states.iter_mut().map(|state| state.fault.take().map(|it| *it)),
        );
        let mut met = ObstaclesByJob::new();
        let mut shared = HashMap::<_, Arc<PendingReasons>>::default();
        let mut reasons_by_job = Vec::new();
        for progress in jobs_that_affect_refusals(all_progress) {
            let Some(class) = classes.get_mut(progress.class) else { continue };
            let pending = &progress.pending;
            let placed = self.own_placements(class, pending);
            let likeness = (progress.class, progress.was_idle, progress.is_waiting(), placed);
            let pending_reasons = shared.entry(likeness).or_insert_with(|| {
                Arc::new(self.record_reasons(class, progress, &mut reasons, &mut met))
            });
            if progress.is_waiting() {
                reasons_by_job.push((pending.id, pending_reasons.clone()));
            }
        }
        (self.answers(reasons, &met, streaks), reasons_by_job)
    }

    /// The job's id, if where its tasks are sets it apart from the others of its group.
    pub(super) fn own_placements(
        &mut self,
        class: &mut EquivalenceClass,
        pending: &PendingJob,
    ) -> Option<JobId> {
        let matter =
            class.bindings(self.planner).is_ok_and(|it| it.placements || it.requirement.is_some());
        (matter && !pending.placements.is_empty()).then_some(pending.id)
    }

    /// Charges every offer to the first thing that keeps this job off it: constraints, then caps,
    /// then amounts, as Spark does.
    fn record_reasons(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &JobProgress,
        reasons: &mut [Option<Reason>],
        met: &mut ObstaclesByJob,
    ) -> PendingReasons {
        let pending = &progress.pending;
        let waiter = self.planner.only(Stage::Decline).put_job(&pending.job).map(|job| job.handle);
        let bindings = waiter.clone().and_then(|_| class.bindings(self.planner));
        let (rejections, requirement) = match &bindings {
            Ok(bindings) => (self.rejections(bindings, progress), bindings.requirement.as_ref()),
            Err(message) => {
                let fault = Cause::Fault(message.clone());
                (Rejections::of_all(self.offer_states.len(), |_| &fault), None)
            }
        };

        let mut tally = progress.is_waiting().then(|| {
            let repeats = self.repeats.get_or_init(|| Repeats::of(self.context.offers));
            Tally::new(repeats, &pending.job.placement.needs)
        });
        let mut met = waiter.ok().map(|id| met.entry(id).or_default());
        let caps = [false, true].map(|new_executor| pending.cap_reached(new_executor));
        let offers = self.offer_states.iter().zip(rejections.iter()).zip(reasons).enumerate();
        for (position, ((state, rejection), reason)) in offers {
            let executor = pending.executor_on(state.offer);
            let cap = if executor.is_some() { &caps[0] } else { &caps[1] };
            let shortage = || {
                let shortage = state.shortage(&class.request(requirement, executor));
                shortage.or_else(|| class.failures.get(&position).cloned())
            };
            let by_totals = bindings
                .as_ref()
                .ok()
                .filter(|_| self.shortcuts && !matches!(rejection, Some(Cause::Role(_))));
            let is_short =
                match by_totals.and_then(|bindings| class.fits_by_totals(bindings, state)) {
                    Some(fits) => !fits || class.failures.contains_key(&position),
                    None => shortage().is_some(),
                };
            if let Some(met) = &mut met {
                let obstacles = obstacles(progress, rejection, cap.is_some(), is_short);
                met.insert(obstacles, position, self.offer_states.len());
            }
            // An offer is not too small for a job that wants no more.
            let shortage = || (is_short && progress.is_waiting()).then(shortage).flatten();
            let cause = rejection.or(cap.as_ref()).map(Cow::Borrowed);
            let Some(cause) = cause.or_else(|| shortage().map(Cow::Owned)) else { continue };
            if let Some(tally) = &mut tally {
                tally.add(position, state.offer.agent(), &cause);
            }
            if reason.as_ref().is_none_or(|known| rank(&cause) > rank(&known.cause)) {
                *reason = Some(cause.into_owned().about(&pending.job.name));
            }
        }
        tally.map(Tally::finish).unwrap_or_default()
    }

    /// For each offer, what keeps the job off it however much it holds.
    pub(super) fn rejections(
        &mut self,
        bindings: &JobBindings,
        progress: &JobProgress,
    ) -> Rejections {
        let pending = &progress.pending;
        if bindings.requirement.is_some() && pending.waiting == 0 {
            // Every instance has a holding, or has just asked for one, and can use nothing else.
            let just_asked = Cause::Reservation("waits for its new reservation".into());
            let elsewhere = progress.reservation_cause.as_ref().unwrap_or(&just_asked);
            let cause = |position| progress.failures.get(&position).unwrap_or(elsewhere);
            return Rejections::of_all(self.offer_states.len(), cause);
        }
        let mut rejections = Rejections::new(self.offer_states.len());
        let mut open = Vec::with_capacity(self.offer_states.len());
        for (position, state) in self.offer_states.iter().enumerate() {
            match pending.barred_from(state.offer) {
                Some(cause) => rejections.set(position, &cause),
                None => open.push(position),
            }
        }
        self.filter_and_score(&bindings.constraints, pending, open, |at, cause| {
            rejections.set(at, cause)
        });
        rejections
    }

    /// Asks the decline policy, once for each distinct question.
    fn answers(
        &mut self,
        reasons: Vec<Option<Reason>>,
        met: &ObstaclesByJob,
        streaks: &[u32],
    ) -> Vec<Answer> {
        let runner = self.planner.only(Stage::Decline);
        let projection = runner.default_projection();
        let mut waiters = Vec::new();
        for (&job, met) in met {
            waiters.extend(met.iter().map(|(obstacles, offers)| (job, obstacles, offers)));
        }
        let mut asked =
            HashMap::<DeclineRequest, Result<Option<Duration>, PolicyMessage>>::default();
        let mut question = DeclineRequest {
            agent: AgentHandle(0),
            leftover: false,
            streak: 0,
            waiters: Vec::new(),
            requested: None,
        };
        let offers = self.offer_states.iter().zip(reasons).zip(streaks).enumerate();
        let answers = offers.map(|(position, ((state, reason), &streak))| {
            let reason = reason.unwrap_or(Cause::NoWork.into());
            if matches!(reason.cause, Cause::Fault(_)) {
                return Answer { reason, refusal: Some(FAULT_REFUSAL) };
            }
            let refusal = projection.clone().and_then(|projection| {
                question.agent = runner.agent_handle_at(projection, self.context, position);
                (question.leftover, question.streak) = (state.is_used(), streak);
                question.waiters.clear();
                for &(job, obstacles, offers) in &waiters {
                    if offers.contains(position) {
                        question.waiters.push(Waiter { job, obstacles });
                    }
                }
                if let Some(answer) = asked.get(&question) {
                    return answer.clone();
                }
                asked.entry(question.clone()).or_insert(runner.refuse(&question)).clone()
            });
            match refusal {
                Ok(refusal) => Answer { reason, refusal },
                Err(message) => {
                    Answer { reason: Cause::Fault(message).into(), refusal: Some(FAULT_REFUSAL) }
                }
            }
        });
        answers.collect()
    }
}

/// The jobs that have a say in refusals: those that still wait, and applications. If there are
/// none, the first job stands in, so that an offer which it passed over is still explained.
fn jobs_that_affect_refusals(all_progress: &[JobProgress]) -> Vec<&JobProgress> {
    let speaks = |progress: &&JobProgress| {
        progress.is_waiting() || progress.pending.job.placement.kind.is_application()
    };
    let speaking: Vec<&JobProgress> = all_progress.iter().filter(speaks).collect();
    if speaking.is_empty() { all_progress.iter().take(1).collect() } else { speaking }
}

fn obstacles(
    progress: &JobProgress,
    rejection: Option<&Cause>,
    capped: bool,
    short: bool,
) -> Obstacles {
    let mut obstacles = match rejection {
        Some(Cause::Role(_)) => Obstacles::ROLE,
        Some(_) => Obstacles::CONSTRAINT,
        None => Obstacles::empty(),
    };
    obstacles.set(Obstacles::IDLE, progress.was_idle);
    obstacles.set(Obstacles::SATISFIED, !progress.is_waiting());
    obstacles.set(Obstacles::CAP, capped);
    obstacles.set(Obstacles::RESOURCES, short);
    obstacles
}

/// Which job's cause is given for an offer: a fault above all, and a wrong role least.
fn rank(cause: &Cause) -> u8 {
    match cause {
        Cause::Fault(_) => 2,
        Cause::Role(_) => 0,
        _ => 1,
    }
}
