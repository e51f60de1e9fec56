//! A round for a framework behind the gateway: what it may see of its offers, and whether its answer
//! to them may stand.
//!
//! The policies see the framework as a job. Constraints hide whole offers, the partition policy and the
//! caps cut down the rest, and the decline policy says for how long an offer is refused.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{DeclineRequest, Obstacles, Policies, PolicyMessage, Stage, Waiter};
use haggle_model::{
    Caps, ClusterState, EffectiveRule, JobSpec, Need, OnFault, Timestamp, Usage, Want, earliest,
    impossible,
};
use haggle_resources::{Scalar, Slice};

use super::admission::approve;
use super::bindings::ConstraintBinding;
use super::constraints::ScoredOffer;
use super::refusals::FAULT_REFUSAL;
use super::visible_offer::{VisibleOffer, whole_slices};
use super::{PendingJob, Planner, Round};
use crate::cluster::{ClusterInputs, RoundCluster};
use crate::reason::Cause;
use crate::runner::{PolicyUsage, RoundContext, RoundShape, Selection, SliceQuestion};
use crate::verify::{Access, ResourceRequest};

/// For how long an offer is refused if the framework is likely to have room for it soon.
pub(crate) const BRIEF_REFUSAL: Duration = Duration::from_secs(1);

/// Everything that a framework's round depends on.
#[derive(Clone, Debug)]
pub struct FilterRequest {
    pub(crate) now: Timestamp,
    pub(crate) effective_rule: Arc<EffectiveRule>,
    /// What the framework's tasks and executors use.
    pub(crate) used: Usage,
    /// The agent of each of the framework's tasks, the oldest first.
    pub(crate) placements: Vec<Arc<Agent>>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    pub(crate) cluster: ClusterState,
    pub(crate) filter_kind: FilterKind,
}

/// What is to be decided about the offers of a framework's round.
#[derive(Clone, Debug)]
pub enum FilterKind {
    /// What to show of offers that the framework has not seen.
    Show {
        /// What the framework was shown of the offers that it has yet to answer.
        outstanding: Usage,
        /// For each offer, whether it has waited for room under the caps for as long as it may.
        overdue: Vec<bool>,
    },
    /// What the policies would now show of offers that the framework holds.
    Recheck,
    /// Whether the framework's ACCEPT or DECLINE may go on, and for how long the offers are refused.
    Response {
        /// How many tasks the response launches.
        tasks: usize,
        /// For each of those tasks, what the admission policies must approve: the task, and then its
        /// executor if that has a user or an image of its own. The first release recorded none.
        launches: Vec<Vec<Arc<JobSpec>>>,
        /// Whether the response uses part of the offers, so that only the rest is refused.
        leftover: bool,
        /// The refusal that the framework asks for.
        requested: Duration,
    },
}

/// What a framework's round decided.
#[derive(Debug)]
pub struct FilterResult {
    pub(crate) effective_rule: Arc<EffectiveRule>,
    /// A copy of [`FilterRequest::used`].
    pub(crate) used: Usage,
    pub(crate) filter_kind: FilterKind,
    /// What to do with each offer, the best offer first. For [`FilterKind::Response`], every action is
    /// `Hide`, and only its refusal has a meaning.
    pub(crate) actions: Vec<(Offer, OfferAction)>,
    /// For [`FilterKind::Response`], the constraint that the response's tasks break.
    pub(crate) violation: Option<Cause>,
    /// For [`FilterKind::Response`], the position of each launch that is not admitted, and why.
    pub(crate) refused_launches: Vec<(usize, Cause)>,
    pub(crate) cluster_inputs: ClusterInputs,
    /// Whether some constraint looks at where the framework's tasks are.
    pub(crate) placements_matter: bool,
    /// The earliest time at which a constraint's verdict may change.
    pub(crate) valid_until: Option<Timestamp>,
    pub(super) policy_usage: Vec<PolicyUsage>,
}

/// What the gateway does with one offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OfferAction {
    /// Show this much of the offer to the framework.
    Show(VisibleOffer),
    /// Hold the offer back: those that the framework has yet to answer leave no room under its caps.
    Wait,
    /// Decline the offer for this cause, with this refusal.
    Hide(Cause, Option<Duration>),
}

impl FilterResult {
    /// The cost of each policy that ran or faulted in the round.
    pub fn policy_usage(&self) -> &[PolicyUsage] {
        &self.policy_usage
    }

    /// What the policies were shown of the cluster.
    pub fn cluster_inputs(&self) -> ClusterInputs {
        self.cluster_inputs
    }

    /// The policies that decided the round.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.effective_rule.policies
    }

    /// A log message about the first task of the ACCEPT that admission refused, if it refused any.
    pub fn describe_refusal(&self) -> Option<String> {
        let (_, cause) = self.refused_launches.first()?;
        Some(format!("a task of framework `{}` is refused: {cause}", self.effective_rule.job.name))
    }

    /// The offers that the round decided.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.actions.iter().map(|(offer, _)| offer)
    }
}

impl Planner {
    /// Decides a round of a framework behind the gateway.
    pub fn filter(&mut self, request: FilterRequest) -> FilterResult {
        let FilterRequest {
            now,
            effective_rule,
            used,
            placements,
            offers,
            streaks,
            cluster,
            filter_kind,
        } = request;
        let shape = RoundShape { offers: offers.len(), ..RoundShape::default() };
        self.runners.begin_round(&effective_rule.policies, shape);
        let cluster = RoundCluster::new(cluster);
        let mut round =
            Round::new(&mut self.runners, RoundContext { now, offers: &offers, cluster: &cluster });
        round.on_fault = effective_rule.on_fault;
        let mut filter = FilterRound {
            round,
            framework: PendingJob::idle(effective_rule.job.clone(), used, placements),
            streaks,
            placements_matter: false,
        };

        let mut violation = None;
        let mut refused_launches = Vec::new();
        if let FilterKind::Response { launches, .. } = &filter_kind {
            refused_launches = filter.refused_launches(launches);
        }
        filter.round.runners.begin_turn(&effective_rule.job.name);
        let actions = match &filter_kind {
            FilterKind::Show { outstanding, overdue } => {
                filter.show(filter.framework.remaining_caps(), *outstanding, overdue)
            }
            FilterKind::Recheck => filter.show(Caps::default(), Usage::default(), &[]),
            FilterKind::Response { tasks, leftover, requested, .. } => {
                violation = filter.find_violation(tasks.saturating_sub(refused_launches.len()));
                filter.refuse_answered(*leftover, *requested)
            }
        };

        let FilterRound { round: Round { valid_until, .. }, placements_matter, .. } = filter;
        FilterResult {
            effective_rule,
            used,
            filter_kind,
            actions: pair_with_offers(actions, offers),
            violation,
            refused_launches,
            cluster_inputs: cluster.inputs(),
            placements_matter,
            valid_until: earliest(valid_until, self.runners.valid_until()),
            policy_usage: self.runners.usage(),
        }
    }
}

/// Actions by the position of their offer, in the order in which they were decided.
type Actions = Vec<(usize, OfferAction)>;

/// A framework's round under way.
struct FilterRound<'a> {
    round: Round<'a>,
    framework: PendingJob,
    streaks: Vec<u32>,
    placements_matter: bool,
}

/// The room under a framework's caps, as a round shares it out among the offers.
struct Room {
    /// What the framework's tasks and executors leave of its caps.
    remaining_caps: Caps,
    /// What the framework has been shown and has not answered, this round's offers included.
    outstanding: Usage,
    /// Whether a better offer of this round waits for room. If so, the later ones wait behind it.
    has_queue: bool,
}

/// Which policies of the constraint chain are asked.
#[derive(Clone, Copy, PartialEq)]
enum Constraints {
    All,
    /// Only those that look at where tasks are: the framework's own, or those of other jobs.
    OnPlacements,
}

impl FilterRound<'_> {
    /// Decides what the framework sees of each offer. The offers with the best scores are decided
    /// first, so they get what room there is under the caps.
    fn show(&mut self, remaining_caps: Caps, outstanding: Usage, overdue: &[bool]) -> Actions {
        let mut hidden = Vec::new();
        let mut passed = self.apply_constraints(&mut hidden);
        passed.sort_by(|one, other| other.score.total_cmp(&one.score));

        let mut room = Room { remaining_caps, outstanding, has_queue: false };
        let mut actions = Vec::new();
        for ScoredOffer { position, .. } in passed {
            let may_wait = overdue.get(position) == Some(&false);
            match self.show_offer(position, may_wait, &mut room) {
                Ok(action) => actions.push((position, action)),
                Err(cause) => hidden.push((position, cause)),
            }
        }
        for (position, cause) in hidden {
            actions.push((position, self.hide(position, cause)));
        }
        actions
    }

    /// Returns the offers that pass the constraints, and adds each other's position and cause to
    /// `rejected`.
    fn apply_constraints(&mut self, rejected: &mut Vec<(usize, Cause)>) -> Vec<ScoredOffer> {
        let positions = 0..self.round.offer_states.len();
        match self.bind_constraints(Constraints::All) {
            Ok(bindings) => {
                let on_reject = |position, cause: &Cause| rejected.push((position, cause.clone()));
                self.round.filter_and_score(
                    &bindings,
                    &self.framework,
                    positions.collect(),
                    on_reject,
                )
            }
            Err(message) => {
                rejected
                    .extend(positions.map(|position| (position, Cause::Fault(message.clone()))));
                Vec::new()
            }
        }
    }

    /// Decides about one offer that has passed the constraints. An error means that the offer is to be
    /// hidden, for as long as the decline policy says.
    fn show_offer(
        &mut self,
        position: usize,
        may_wait: bool,
        room: &mut Room,
    ) -> Result<OfferAction, Cause> {
        if let Some(cause) = self.exhausted_cap(room.remaining_caps) {
            return Err(cause);
        }
        // Outstanding offers take up room only until they are answered, so that room is worth a wait.
        let room_now = room.remaining_caps.less(room.outstanding);
        let exhausted_for_now = self.exhausted_cap(room_now);
        if may_wait && (room.has_queue || exhausted_for_now.is_some()) {
            return Ok(OfferAction::Wait);
        }
        if let Some(cause) = exhausted_for_now {
            return Ok(OfferAction::Hide(cause, Some(BRIEF_REFUSAL)));
        }

        let offer = self.round.offer_states.get(position)?.offer;
        let granted = self.grant(position, offer)?;
        let without_outstanding = VisibleOffer::within(offer, &granted, room.remaining_caps);
        let would_gain_by_waiting = !room_now.admit(without_outstanding.usage);
        if may_wait && would_gain_by_waiting {
            room.has_queue = true;
            return Ok(OfferAction::Wait);
        }
        let mut visible = VisibleOffer::within(offer, &granted, room_now);
        visible.cap_has_grown = would_gain_by_waiting;
        room.outstanding += visible.usage;
        Ok(OfferAction::Show(visible))
    }

    /// The cap on cpus or memory that `remaining` has nothing left of. No task runs without both, so
    /// then there is nothing worth showing.
    fn exhausted_cap(&self, remaining: Caps) -> Option<Cause> {
        let name =
            ["cpus", "mem"].into_iter().find(|name| remaining.on(name) == Some(Scalar::ZERO))?;
        Some(Cause::Cap(name, self.framework.job.caps.on(name)?))
    }

    /// The slices of `offer` that the partition policy lets the framework see.
    fn grant(&mut self, position: usize, offer: &Offer) -> Result<Vec<Slice>, Cause> {
        let mut names: Vec<&str> =
            offer.resources().iter().map(|resource| &*resource.name).collect();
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
        let question =
            SliceQuestion { request: &request, offer, position, available: offer.amounts() };

        let runner = self.round.runners.only(Stage::Partition);
        let selection = match runner.put_job(&self.framework.job, None) {
            Ok(job) => runner.carve(job.handle, self.round.context, question),
            Err(message) => Err(Cause::Fault(message)),
        };
        match selection {
            Ok(Selection { slices, .. }) if slices.slices().is_empty() => {
                Err(Cause::Partition(runner.policy.message("none of the offer may be seen")))
            }
            Ok(Selection { slices, .. }) => Ok(slices.slices().to_vec()),
            Err(Cause::Fault(_)) if self.round.on_fault == OnFault::Open => {
                // Grant all that the policy could have, which leaves out instances' holdings.
                let mut slices = whole_slices(offer);
                slices.retain(|slice| {
                    let resource = offer.resources().get(slice.index);
                    resource.is_some_and(|resource| request.need_served_by(resource).is_some())
                });
                Ok(slices)
            }
            Err(cause) => Err(cause),
        }
    }

    /// Hides the offer at `position` for `cause`, for as long as the decline policy says.
    fn hide(&mut self, position: usize, cause: Cause) -> OfferAction {
        let obstacles = match cause {
            Cause::Fault(_) => return OfferAction::Hide(cause, Some(FAULT_REFUSAL)),
            Cause::AwaitingTotals => return OfferAction::Hide(cause, Some(BRIEF_REFUSAL)),
            Cause::Constraint(_) => Obstacles::CONSTRAINT,
            Cause::Cap(..) => Obstacles::CAP,
            _ => Obstacles::RESOURCES,
        };
        let refusal = self.decline_request(position, obstacles).and_then(|request| {
            self.round.runners.only(Stage::Decline).refuse(self.round.context.now, &request)
        });
        OfferAction::Hide(cause, refusal.unwrap_or(Some(FAULT_REFUSAL)))
    }

    /// The position of each of `launches` that the admission policies refuse, with the cause. A fault
    /// refuses a task whatever the rule's `on_fault` says.
    fn refused_launches(&mut self, launches: &[Vec<Arc<JobSpec>>]) -> Vec<(usize, Cause)> {
        let mut refused = Vec::new();
        let now = self.round.context.now;
        for (position, jobs) in launches.iter().enumerate() {
            if let Err(refusal) =
                jobs.iter().try_for_each(|job| approve(self.round.runners, now, job, None))
            {
                refused.push((position, refusal.into()));
            }
        }
        refused
    }

    /// Checks an ACCEPT that launches `tasks` tasks on the agent of the round's offers, and returns
    /// the first constraint that it breaks. Each task is checked with those before it in place.
    ///
    /// Only constraints on placements are asked, since the others passed the offer when it was shown.
    fn find_violation(&mut self, tasks: usize) -> Option<Cause> {
        if tasks == 0 {
            return None;
        }
        let agent = self.round.context.offers.first()?.agent();
        let bindings = match self.bind_constraints(Constraints::OnPlacements) {
            Ok(bindings) => bindings,
            Err(message) => return Some(Cause::Fault(message)),
        };
        if bindings.iter().all(Option::is_none) {
            return None;
        }
        for _ in 0..tasks {
            let mut violation = None;
            self.round.filter_and_score(&bindings, &self.framework, vec![0], |_, cause| {
                violation = Some(cause.clone());
            });
            if violation.is_some() {
                return violation;
            }
            self.framework.placements.push(agent.clone());
            self.round.context.cluster.add_task(agent, &self.framework.job);
        }
        None
    }

    /// Asks the decline policy for how long each offer that the framework has answered is refused. If
    /// the policy faults, the refusal that the framework `requested` stands.
    fn refuse_answered(&mut self, leftover: bool, requested: Duration) -> Actions {
        let requested = Some(requested);
        let mut actions = Vec::with_capacity(self.round.offer_states.len());
        for position in 0..self.round.offer_states.len() {
            let refusal = self.decline_request(position, Obstacles::empty()).and_then(|request| {
                let request = DeclineRequest { leftover, requested, ..request };
                self.round.runners.only(Stage::Decline).refuse(self.round.context.now, &request)
            });
            actions
                .push((position, OfferAction::Hide(Cause::NoWork, refusal.unwrap_or(requested))));
        }
        actions
    }

    /// The question to the decline policy about all of the offer at `position`, with the framework as
    /// its only waiter.
    fn decline_request(
        &mut self,
        position: usize,
        obstacles: Obstacles,
    ) -> Result<DeclineRequest, PolicyMessage> {
        let runner = self.round.runners.only(Stage::Decline);
        let job = runner.put_job(&self.framework.job, None)?.handle;
        let projection = runner.default_projection()?;
        Ok(DeclineRequest {
            agent: runner.agent_handle_at(projection, self.round.context, position),
            leftover: false,
            streak: self.streaks.get(position).copied().unwrap_or_default(),
            waiters: vec![Waiter { job, obstacles }],
            requested: None,
        })
    }

    /// Puts the framework to each constraint that applies to it, and returns how to ask those that are
    /// `wanted`. Under [`OnFault::Open`], a policy that refuses the framework is skipped.
    fn bind_constraints(
        &mut self,
        wanted: Constraints,
    ) -> Result<Vec<Option<ConstraintBinding>>, PolicyMessage> {
        let job = &self.framework.job;
        let mut bindings = Vec::new();
        for runner in self.round.runners.chain(Stage::Constraint) {
            if !runner.policy.applies_to(job) {
                bindings.push(None);
                continue;
            }
            match runner.put_job(job, None) {
                Ok(accepted) => {
                    let interest = &accepted.interest;
                    self.placements_matter |= interest.uses_placements();
                    let is_on_placements =
                        interest.uses_placements() || !interest.projection.jobs.is_empty();
                    let is_wanted = wanted == Constraints::All || is_on_placements;
                    bindings.push(is_wanted.then_some(ConstraintBinding::of(&accepted)));
                }
                Err(_) if self.round.on_fault == OnFault::Open => bindings.push(None),
                Err(message) => return Err(message),
            }
        }
        Ok(bindings)
    }
}

/// Replaces the position in each of `actions` with the offer itself.
fn pair_with_offers(actions: Actions, offers: Vec<Offer>) -> Vec<(Offer, OfferAction)> {
    let mut offers: Vec<Option<Offer>> = offers.into_iter().map(Some).collect();
    let mut pairs = Vec::with_capacity(actions.len());
    for (position, action) in actions {
        match offers.get_mut(position).and_then(Option::take) {
            Some(offer) => pairs.push((offer, action)),
            None => {
                impossible!("the offer at position {position} is missing, or was decided twice")
            }
        }
    }
    pairs
}
