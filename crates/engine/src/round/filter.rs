//! A round for a framework behind the gateway: what it may see of its offers, and whether its answer
//! to them may stand.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{
    DeclineRequest, JobHandle, Obstacles, Policies, PolicyMessage, Stage, Waiter,
};
use haggle_model::{Caps, EffectiveRule, Need, OnFault, Timestamp, Usage, Want};
use haggle_resources::{Amount, Remainder, Scalar, Slice};

use super::explain::FAULT_REFUSAL;
use super::{PendingJob, Planner, Round};
use crate::reason::Cause;
use crate::runner::{AcceptedJob, Carving, PolicyUsage, RoundContext, SliceQuestion};
use crate::verify::{Access, ResourceRequest};

/// For how long an offer is refused if the framework is likely to have room for it soon.
pub(crate) const BRIEF_REFUSAL: Duration = Duration::from_secs(1);

/// Everything that a framework's round depends on.
#[derive(Clone, Debug)]
pub struct FilterRequest {
    pub(crate) now: Timestamp,
    pub(crate) effective_rule: Arc<EffectiveRule>,
    /// What its tasks and executors hold.
    pub(crate) used: Usage,
    /// The agent of each of its tasks, the oldest first.
    pub(crate) placements: Vec<Arc<Agent>>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    pub(crate) filter_kind: FilterKind,
}

/// What is to be decided about a round's offers.
#[derive(Clone, Debug)]
pub enum FilterKind {
    /// What to show of offers that the framework has not seen.
    Show {
        /// What it was shown of the offers that it has yet to answer.
        outstanding: Usage,
        /// For each offer, whether it has waited long enough for room under the caps.
        overdue: Vec<bool>,
    },
    /// What the policies would now show of offers that the framework holds.
    Recheck,
    /// Whether the framework's ACCEPT or DECLINE may go on, and for how long the offers are refused.
    Answer {
        /// How many tasks it launches.
        tasks: usize,
        /// Whether it uses part of the offers, so that only the rest is refused.
        leftover: bool,
        /// The refusal that it asks for.
        requested: Duration,
    },
}

/// What a framework's round decided.
#[derive(Debug)]
pub struct FilterResult {
    pub(crate) effective_rule: Arc<EffectiveRule>,
    pub(crate) used: Usage,
    pub(crate) filter_kind: FilterKind,
    /// The best offer first. For an answer, each is hidden for as long as it is to be refused.
    pub(crate) actions: Vec<(Offer, OfferAction)>,
    /// What an answer's tasks break.
    pub(crate) violation: Option<Cause>,
    pub(crate) placements_matter: bool,
    /// When a verdict that it rests on may change.
    pub(crate) valid_until: Option<Timestamp>,
    pub(super) policy_usage: Vec<PolicyUsage>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OfferAction {
    Show(VisibleOffer),
    /// Offers that the framework has yet to answer leave no room for it.
    Wait,
    Hide(Cause, Option<Duration>),
}

/// What a framework sees of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VisibleOffer {
    /// At most one of each resource, in the offer's order.
    pub(crate) slices: Vec<Slice>,
    pub(crate) usage: Usage,
    /// What it would see without its caps.
    pub(crate) granted: Vec<Slice>,
    /// Whether the caps cut anything off, and whether they would now cut less.
    pub(crate) capped: bool,
    pub(crate) cap_has_grown: bool,
}

impl FilterResult {
    /// The policies that ran or faulted in the round.
    pub fn policy_usage(&self) -> &[PolicyUsage] {
        &self.policy_usage
    }

    /// The policies that made it.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.effective_rule.policies
    }

    /// The offers that it is about.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.actions.iter().map(|action| &action.0)
    }
}

impl VisibleOffer {
    pub(crate) fn whole(offer: &Offer) -> Self {
        Self::of(offer, &everything(offer), Caps::default())
    }

    pub(crate) fn resources(&self, offer: &Offer) -> Vec<Resource> {
        self.slices.iter().filter_map(|slice| offer.resource(slice)).collect()
    }

    /// As much of `granted` as fits in `room`, taken in the policy's order.
    fn of(offer: &Offer, granted: &[Slice], room: Caps) -> Self {
        let (mut usage, mut cut) = (Usage::default(), Vec::new());
        for (slice, resource) in
            granted.iter().filter_map(|it| Some((it, offer.resources().get(it.index)?)))
        {
            let amount = match (&slice.amount, room.less(usage).on(&resource.name)) {
                (&Amount::Scalar(amount), Some(left)) => Amount::Scalar(amount.min(left)),
                (amount, _) => amount.clone(),
            };
            usage += Usage::from_iter([(&*resource.name, amount.scalar())]);
            cut.push(Slice { index: slice.index, amount });
        }
        let (slices, granted) = (merged(cut), merged(granted.to_vec()));
        Self { capped: slices != granted, cap_has_grown: false, slices, usage, granted }
    }
}

impl Planner {
    /// Decides a round of a framework behind the gateway.
    pub fn filter(&mut self, filter_request: FilterRequest) -> FilterResult {
        let FilterRequest { now, effective_rule, used, placements, offers, streaks, filter_kind } =
            filter_request;
        self.begin(&effective_rule.policies, offers.len());
        let mut round = Round::new(self, RoundContext { now, offers: &offers });
        round.lenient = effective_rule.on_fault == OnFault::Open;
        let mut filter = FilterRound {
            round,
            pending: PendingJob::open(effective_rule.job.clone(), used, placements),
            streaks,
            placements_matter: false,
        };
        let (actions, violation) = match &filter_kind {
            FilterKind::Show { outstanding, overdue } => {
                (filter.show(filter.pending.remaining_caps(), *outstanding, overdue), None)
            }
            FilterKind::Recheck => (filter.show(Caps::default(), Usage::default(), &[]), None),
            &FilterKind::Answer { tasks, leftover, requested } => {
                let violation = filter.violation(tasks);
                let refusal = |position| {
                    let refusal =
                        filter.refusal(position, Obstacles::empty(), leftover, Some(requested));
                    (position, OfferAction::Hide(Cause::NoWork, refusal.unwrap_or(Some(requested))))
                };
                ((0..offers.len()).map(refusal).collect(), violation)
            }
        };
        let (placements_matter, valid_until) = (filter.placements_matter, filter.round.valid_until);
        let mut offers: Vec<Option<Offer>> = offers.into_iter().map(Some).collect();
        let actions = actions
            .into_iter()
            .filter_map(|(at, action)| Some((offers.get_mut(at)?.take()?, action)))
            .collect();
        FilterResult {
            effective_rule,
            used,
            filter_kind,
            actions,
            violation,
            placements_matter,
            valid_until,
            policy_usage: self.policy_usage(),
        }
    }
}

struct FilterRound<'a> {
    round: Round<'a>,
    pending: PendingJob,
    streaks: Vec<u32>,
    placements_matter: bool,
}

impl FilterRound<'_> {
    /// The offers with the best scores are shown first, and so get what room there is.
    fn show(
        &mut self,
        remaining_caps: Caps,
        mut outstanding: Usage,
        overdue: &[bool],
    ) -> Vec<(usize, OfferAction)> {
        let (all, mut hidden) = (Vec::from_iter(0..self.round.offer_states.len()), Vec::new());
        let mut passed = match self.constraints(false) {
            Ok(constraints) => {
                self.round.filter_and_score(&constraints, &self.pending, all, |at, cause| {
                    hidden.push((at, cause.clone()))
                })
            }
            Err(message) => {
                hidden.extend(all.into_iter().map(|at| (at, Cause::Fault(message.clone()))));
                Vec::new()
            }
        };
        passed.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (mut actions, mut queueing) = (Vec::new(), false);
        for (position, offer) in
            passed.into_iter().filter_map(|(at, _)| Some((at, self.round.context.offers.get(at)?)))
        {
            let (room, can_wait) =
                (remaining_caps.less(outstanding), overdue.get(position) == Some(&false));
            if let Some(cause) = self.cap_reached(remaining_caps) {
                hidden.push((position, cause));
            } else if can_wait && (queueing || self.cap_reached(room).is_some()) {
                actions.push((position, OfferAction::Wait));
            } else if let Some(cause) = self.cap_reached(room) {
                actions.push((position, OfferAction::Hide(cause, Some(BRIEF_REFUSAL))));
            } else {
                match self
                    .grant(position, offer)
                    .map(|it| (VisibleOffer::of(offer, &it, remaining_caps), it))
                {
                    Err(cause) => hidden.push((position, cause)),
                    Ok((visible, _)) if can_wait && !room.admit(visible.usage) => {
                        queueing = true;
                        actions.push((position, OfferAction::Wait));
                    }
                    Ok((visible, granted)) => {
                        let visible = VisibleOffer {
                            cap_has_grown: !room.admit(visible.usage),
                            ..VisibleOffer::of(offer, &granted, room)
                        };
                        outstanding += visible.usage;
                        actions.push((position, OfferAction::Show(visible)));
                    }
                }
            }
        }
        actions.extend(
            hidden.into_iter().map(|(position, cause)| (position, self.hide(position, cause))),
        );
        actions
    }

    /// What the first of so many tasks on the first offer's agent breaks, given those before it.
    fn violation(&mut self, tasks: usize) -> Option<Cause> {
        let agent = self.round.context.offers.first().filter(|_| tasks > 0)?.agent();
        let constraints = match self.constraints(true) {
            Ok(constraints) => constraints,
            Err(message) => return Some(Cause::Fault(message)),
        };
        (0..tasks).take_while(|_| self.placements_matter).find_map(|_| {
            let mut violation = None;
            self.round.filter_and_score(&constraints, &self.pending, vec![0], |_, cause| {
                violation = Some(cause.clone())
            });
            self.pending.placements.push(agent.clone());
            violation
        })
    }

    /// The framework's id with each constraint that has a say.
    fn constraints(
        &mut self,
        only_of_placements: bool,
    ) -> Result<Vec<Option<(JobHandle, bool)>>, PolicyMessage> {
        let (job, lenient) = (&self.pending.job, self.round.lenient);
        let runners = self.round.planner.stage(Stage::Constraint).map(|runner| {
            match runner.policy.applies_to(job).then(|| runner.put_job(job)) {
                Some(Ok(AcceptedJob { handle: id, interest })) => {
                    self.placements_matter |= interest.placements;
                    Ok((interest.placements || !only_of_placements)
                        .then_some((id, interest.scores)))
                }
                Some(Err(message)) if !lenient => Err(message),
                _ => Ok(None),
            }
        });
        runners.collect()
    }

    /// No task runs without cpus and memory, so once either is used up there is nothing to show.
    fn cap_reached(&self, left: Caps) -> Option<Cause> {
        let name = ["cpus", "mem"].into_iter().find(|name| left.on(name) == Some(Scalar::ZERO))?;
        Some(Cause::Cap(name, self.pending.job.caps.on(name)?))
    }

    /// The slices that the partition policy lets the framework see.
    fn grant(&mut self, position: usize, offer: &Offer) -> Result<Vec<Slice>, Cause> {
        let mut names = Vec::from_iter(offer.resources().iter().map(|resource| &*resource.name));
        names.sort_unstable();
        names.dedup();
        let needs: Vec<Need> = names.into_iter().map(|name| Need::new(name, Want::Any)).collect();
        let request = ResourceRequest {
            needs: &needs,
            revocable: true,
            remaining_caps: Caps::default(),
            executor: &[],
            access: Access::Open,
        };
        let (runner, left): (_, &Remainder) =
            (self.round.planner.only(Stage::Partition), offer.amounts());
        let carved = (runner.put_job(&self.pending.job).map_err(Cause::Fault)).and_then(|job| {
            runner.carve(
                job.handle,
                self.round.context,
                SliceQuestion { request: &request, offer, position, available: left },
            )
        });
        match carved {
            Ok(Carving { slices, .. }) if slices.slices().is_empty() => {
                Err(Cause::Partition(runner.policy.message("none of the offer may be seen")))
            }
            Ok(Carving { slices, .. }) => Ok(slices.slices().to_vec()),
            Err(Cause::Fault(_)) if self.round.lenient => {
                let open = |it: &Slice| {
                    offer
                        .resources()
                        .get(it.index)
                        .and_then(|it| request.need_served_by(it))
                        .is_some()
                };
                Ok(everything(offer).into_iter().filter(open).collect())
            }
            Err(cause) => Err(cause),
        }
    }

    fn hide(&mut self, position: usize, cause: Cause) -> OfferAction {
        let obstacles = match cause {
            Cause::Fault(_) => return OfferAction::Hide(cause, Some(FAULT_REFUSAL)),
            Cause::Constraint(_) => Obstacles::CONSTRAINT,
            Cause::Cap(..) => Obstacles::CAP,
            _ => Obstacles::RESOURCES,
        };
        OfferAction::Hide(
            cause,
            self.refusal(position, obstacles, false, None).unwrap_or(Some(FAULT_REFUSAL)),
        )
    }

    fn refusal(
        &mut self,
        position: usize,
        obstacles: Obstacles,
        leftover: bool,
        requested: Option<Duration>,
    ) -> Result<Option<Duration>, PolicyMessage> {
        let runner = self.round.planner.only(Stage::Decline);
        let (job, projection) =
            (runner.put_job(&self.pending.job)?.handle, runner.default_projection()?);
        let (agent, streak) = (
            runner.agent_handle_at(projection, self.round.context, position),
            self.streaks.get(position),
        );
        let waiters = vec![Waiter { job, obstacles }];
        runner.refuse(&DeclineRequest {
            agent,
            leftover,
            streak: streak.copied().unwrap_or_default(),
            waiters,
            requested,
        })
    }
}

fn everything(offer: &Offer) -> Vec<Slice> {
    let amounts = offer.amounts().amounts().iter().cloned().enumerate();
    amounts.map(|(index, amount)| Slice { index, amount }).collect()
}

/// One slice of each resource of which there is anything, in the offer's order.
fn merged(mut slices: Vec<Slice>) -> Vec<Slice> {
    slices.retain(|slice| !slice.amount.is_empty());
    slices.sort_by_key(|slice| slice.index);
    slices.dedup_by(|next, kept| {
        let sum = (next.index == kept.index).then(|| kept.amount.checked_add(&next.amount));
        sum.flatten().map(|sum| kept.amount = sum).is_some()
    });
    slices
}
