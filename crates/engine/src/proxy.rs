//! Standing between one framework and the master, without I/O.
//!
//! A [`FrameworkProxy`] takes the master's events and the framework's calls, and gives the events and calls
//! that go on. What it has no reason to change goes on as the bytes it came in. To follow an offer:
//!
//! 1. [`FrameworkProxy::handle_event`] takes it from the master.
//! 2. If something is to be reserved in its role, [`FrameworkProxy::poll_reservations`] first lends it to the
//!    [`Scheduler`](crate::scheduler::Scheduler), which keeps all reservations.
//! 3. [`FrameworkProxy::poll_round`] puts it in a [`FilterRequest`], which [`Planner::filter`](crate::round::Planner::filter)
//!    decides, perhaps on another thread. [`FrameworkProxy::handle_filter_result`] then shows, trims or hides it.
//! 4. [`FrameworkProxy::handle_call`] takes the framework's answer, and another round checks that.

mod calls;
mod offers;
mod own_operations;
mod registration;
mod state;
mod updates;
mod usage;
mod validate_accept;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::scheduler::event::Failure;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{FrameworkId, FrameworkInfo, OperationStatus, TaskId};
use haggle_mesos::{DecodeError, Raw, call, event};
use haggle_model::{EffectiveRule, PolicySet, Timestamp, Usage, earliest};

use self::offers::Offers;
use self::own_operations::{OWN_OPERATION, OwnOperations};
pub use self::registration::{Driver, Registration};
pub use self::state::{GatewayChange, GatewayState};
use self::updates::Asker;
use self::usage::UsageTracker;
pub use self::usage::{Allocation, Allocations};
use crate::decision::Decision;
use crate::reservations::ReservationInterest;
use crate::revive::ReviveManager;
use crate::round::FilterKind;
pub use crate::round::{FilterRequest, FilterResult};

/// The caller's number for a framework's call, by which it learns what became of it.
pub type CallId = u64;

/// What a gate wants done, in this order.
#[derive(Debug, Default)]
pub struct Output {
    /// To be stored, all or nothing.
    pub changes: Vec<GatewayChange>,
    /// What the master says of haggle's own operations, for the scheduler.
    pub operation_updates: Vec<OperationStatus>,
    /// For the master, once all that is stored. The framework awaits the answers with tickets.
    pub calls: Vec<(Raw, Option<CallId>)>,
    /// Calls that have been dealt with here, and count as accepted.
    pub answered_locally: Vec<CallId>,
    /// For the framework.
    pub events: Vec<Raw>,
    /// To be logged.
    pub decisions: Vec<Decision>,
}

/// One framework behind the gateway, as a state machine.
///
/// After any `handle_*` call, and at [`Self::poll_timeout`], call [`Self::poll_output`],
/// [`Self::poll_reservations`] and [`Self::poll_round`]. A loan and a round must each come back before there
/// is another; everything else can go on meanwhile.
pub struct FrameworkProxy {
    id: FrameworkId,
    registration: Registration,
    info: FrameworkInfo,
    policy_set: Arc<PolicySet>,
    /// `None` if no rule matches, and then everything passes.
    effective_rule: Option<Arc<EffectiveRule>>,
    /// The roles in which the scheduler wants to see offers first.
    reservation_roles: BTreeSet<String>,
    own_operations: OwnOperations,
    /// Whether there is a subscription to the master.
    subscribed: bool,
    /// Whether its driver has aborted.
    deactivated: bool,
    offers: Offers,
    tracker: UsageTracker,
    /// For how long an unreachable task goes on counting against the caps.
    unreachable_grace: Duration,
    /// The tasks that haggle has asked the master about, and has had no answer for.
    asked: HashMap<TaskId, Asker>,
    /// Calls that wait their turn. While a round checks the first, it stays here.
    calls: VecDeque<Request>,
    /// The UPDATE_FRAMEWORK that the master has yet to answer. Later calls wait for that answer.
    updating: Option<Request>,
    in_round: bool,
    revive: ReviveManager,
    unsaved: bool,
    output: Output,
}

struct Request {
    call: Call,
    raw: Raw,
    call_id: Option<CallId>,
}

impl Request {
    fn is_update(&self) -> bool {
        self.call.r#type() == Type::UpdateFramework
    }
}

impl FrameworkProxy {
    /// A gate for a framework that the master knows as `id`, with what it is known to be running.
    pub fn new(
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
        policy_set: Arc<PolicySet>,
        unreachable_grace: Duration,
    ) -> Self {
        let mut proxy = Self {
            id,
            info: FrameworkInfo::default(),
            registration: registration.clone(),
            policy_set,
            effective_rule: None,
            reservation_roles: BTreeSet::new(),
            own_operations: OwnOperations::default(),
            subscribed: false,
            deactivated: false,
            offers: Offers::default(),
            tracker: UsageTracker::new(allocations),
            unreachable_grace,
            asked: HashMap::default(),
            calls: VecDeque::new(),
            updating: None,
            in_round: false,
            revive: ReviveManager::default(),
            unsaved: false,
            output: Output::default(),
        };
        proxy.describe(registration);
        proxy
    }

    /// The framework has subscribed afresh. That describes it in full, so it replaces any
    /// UPDATE_FRAMEWORK that still waits.
    pub fn register(&mut self, registration: Registration) {
        let (updates, others): (VecDeque<_>, _) =
            mem::take(&mut self.calls).into_iter().partition(Request::is_update);
        self.calls = others;
        self.output
            .answered_locally
            .extend(updates.into_iter().filter_map(|request| request.call_id));
        self.deactivated = false;
        self.describe(Registration { pending_update: None, ..registration });
    }

    /// Notes the id of the stream that the master has just opened, to tell it from a stranger's later.
    pub fn set_stream_id(&mut self, id: Option<String>) {
        self.registration.stream_id = id;
        self.unsaved = true;
    }

    /// Swaps the policies and the rules. Offers that they would not have shown are taken back.
    pub fn set_policies(&mut self, policy_set: Arc<PolicySet>) {
        let effective_rule = policy_set.effective_rule(&self.info).map(Arc::new);
        self.policy_set = policy_set;
        if effective_rule != self.effective_rule {
            self.effective_rule = effective_rule;
            self.offers.recheck = Some(Timestamp::default());
            self.note_freed();
            self.revive_if_filtered();
        }
    }

    /// Takes what the reservation manager now wants of frameworks.
    pub fn set_reservation_interest(&mut self, now: Timestamp, interest: &ReservationInterest) {
        let is_new = |role| interest.roles.contains(role) && !self.reservation_roles.contains(role);
        if self.effective_rule.is_some() && self.info.all_roles().iter().any(is_new) {
            self.revive.request_revive();
        }
        self.reservation_roles.clone_from(&interest.roles);
        let pending = interest.pending_operations.get(&self.id).map_or(&[][..], Vec::as_slice);
        self.own_operations.set_pending(now, pending);
    }

    /// The master has taken a subscription. Whatever was on its way over the last may be lost.
    /// If haggle has `resumed` it, the master may still have the last one's filters.
    pub fn handle_subscribed(&mut self, now: Timestamp, resumed: bool) {
        self.subscribed = true;
        self.tracker.next_question = None;
        if resumed && self.effective_rule.is_some() {
            self.revive.request_revive();
        }
        self.ask_about_tasks(now);
        if self.deactivated {
            self.call(call::suppress(Vec::new()));
        }
    }

    /// The subscription has ended. A driver cannot be told so, so its offers are taken back singly.
    pub fn handle_disconnect(&mut self) {
        self.subscribed = false;
        if let Some(unanswered) = self.updating.take() {
            self.calls.push_front(unanswered);
        }
        // A v1 framework sees its UPDATE_FRAMEWORK fail, and repeats it. A driver would never know.
        if self.registration.driver.is_none() {
            self.calls.retain(|request| !request.is_update());
        }
        self.output.calls.clear();
        for id in self.offers.void() {
            self.tell(&event::rescind(id));
        }
    }

    /// The framework has gone, and is to be torn down at `deadline` unless it comes back.
    pub fn handle_departure(&mut self, deadline: Timestamp) {
        (self.registration.deadline, self.unsaved) = (Some(deadline), true);
    }

    /// Its driver has aborted. As on a master, it gets no more offers and keeps its tasks.
    pub fn handle_deactivation(&mut self) {
        self.deactivated = true;
        if self.subscribed {
            self.call(call::suppress(Vec::new()));
            self.take_back(self.offers.shown.keys().cloned().collect(), None);
        }
    }

    /// Takes an event from the master, other than SUBSCRIBED and ERROR.
    pub fn handle_event(
        &mut self,
        now: Timestamp,
        event: Event,
        raw: Raw,
    ) -> Result<(), DecodeError> {
        let goes_on = if let Some(offers) = event.offers {
            self.handle_offers(now, offers.offers, &raw)?
        } else if let Some(rescind) = event.rescind {
            self.offers.forget(&rescind.offer_id) || self.effective_rule.is_none()
        } else if let Some(update) = event.update {
            self.handle_update(now, &update.status)
        } else if let Some(update) = event.update_operation_status {
            self.handle_operation_update(update.status)
        } else {
            if let Some(Failure { agent_id: Some(agent), executor_id, .. }) = event.failure {
                self.handle_failure(&agent, executor_id.as_ref());
            }
            true
        };
        self.output.events.extend(goes_on.then_some(raw));
        Ok(())
    }

    /// Takes a call from the framework, other than SUBSCRIBE and TEARDOWN. Calls keep their order,
    /// except that acknowledgements never wait for a policy.
    pub fn handle_call(&mut self, call: Call, raw: Raw, call_id: Option<CallId>) {
        match call.r#type() {
            Type::UpdateFramework if self.registration.driver.is_some() => {
                self.registration.pending_update = Some(raw.clone());
                self.unsaved = true;
            }
            Type::Acknowledge | Type::AcknowledgeOperationStatus if self.subscribed => {
                return self.output.calls.push((raw, call_id));
            }
            _ => {}
        }
        self.calls.push_back(Request { call, raw, call_id });
    }

    /// The master has accepted or refused the call with this ticket.
    pub fn handle_answer(&mut self, call_id: CallId, accepted: bool) {
        let Some(update) = self.updating.take_if(|it| it.call_id == Some(call_id)) else { return };
        if self.registration.pending_update.take_if(|pending| *pending == update.raw).is_some() {
            self.unsaved = true;
        }
        if accepted && let Ok(registration) = self.registration.updated(&update.raw) {
            self.describe(registration);
        }
    }

    /// What is to be stored, sent and logged.
    pub fn poll_output(&mut self, now: Timestamp) -> Output {
        if self.subscribed {
            self.pass_calls(now);
            if self.tracker.give_up_unreachable(now, self.unreachable_grace) {
                self.note_freed();
            }
            self.expire_offers(now);
            // Until the reservation manager has answered, some of its operations may not have been sent.
            if !self.offers.is_reserving
                && let Some(reconciliation) = self.own_operations.poll(now)
            {
                self.call(reconciliation);
            }
            if self.tracker.next_question.is_some_and(|due| due <= now) {
                self.ask_about_tasks(now);
            }
        }
        if self.subscribed && !self.in_round {
            let (mut roles, mut calls) = (self.info.all_roles(), Vec::new());
            roles.retain(|role| !self.deactivated && !self.registration.suppressed.contains(role));
            self.revive.poll(now, &roles, |_| true, &mut calls);
            calls.into_iter().for_each(|call| self.call(call));
        }
        let mut output = mem::take(&mut self.output);
        let registration =
            mem::take(&mut self.unsaved).then(|| Box::new(self.registration.clone()));
        output
            .changes
            .extend(registration.map(|it| GatewayChange::Registration(self.id.clone(), Some(it))));
        output.changes.extend(self.tracker.take_changes(&self.id));
        output
    }

    /// The next round, if the policies have anything to decide and none is under way.
    pub fn poll_round(&mut self, now: Timestamp) -> Option<FilterRequest> {
        let effective_rule =
            self.effective_rule.clone().filter(|_| self.subscribed && !self.in_round)?;
        let (filter_kind, offers) = (self.offers.poll_recheck(now))
            .or_else(|| self.answer_to_check())
            .or_else(|| self.offers.poll_unseen(now))?;
        self.in_round = true;
        let needs_placements = !matches!(filter_kind, FilterKind::Answer { tasks: 0, .. });
        Some(FilterRequest {
            now,
            effective_rule,
            used: self.tracker.used(),
            placements: if needs_placements { self.tracker.placements() } else { Vec::new() },
            streaks: offers.iter().map(|offer| self.offers.streak(offer.id())).collect(),
            offers,
            filter_kind,
        })
    }

    /// Takes what was made of the last round.
    pub fn handle_filter_result(
        &mut self,
        now: Timestamp,
        filter_result: FilterResult,
    ) -> Result<(), DecodeError> {
        self.in_round = false;
        // After a swap, everything that the round was about is still waiting, and is asked again.
        if !self.subscribed
            || self
                .effective_rule
                .as_ref()
                .is_none_or(|it| !Arc::ptr_eq(it, &filter_result.effective_rule))
        {
            return Ok(());
        }
        match filter_result.filter_kind {
            FilterKind::Show { .. } => self.show(now, filter_result)?,
            FilterKind::Recheck => self.recheck(now, filter_result),
            FilterKind::Answer { .. } => self.settle_answer(now, filter_result)?,
        }
        Ok(())
    }

    /// When there will be something to do, if nothing happens before then.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let idle = [
            self.revive.timeout(),
            self.offers.timeout().filter(|_| self.effective_rule.is_some()),
        ];
        let idle = idle.into_iter().filter(|_| !self.in_round);
        let grace_end =
            self.tracker.first_unreachable().map(|since| since + self.unreachable_grace);
        let operations =
            if self.offers.is_reserving { None } else { self.own_operations.timeout() };
        let timeouts =
            idle.chain([self.tracker.next_question, self.hold_timeout(), grace_end, operations]);
        timeouts.fold(None, earliest).filter(|_| self.subscribed)
    }

    /// The changes that remove every trace of the framework.
    pub fn forget(mut self) -> Vec<GatewayChange> {
        self.tracker.clear();
        let mut changes = self.tracker.take_changes(&self.id);
        changes.push(GatewayChange::Registration(self.id, None));
        changes
    }

    /// The master's name for the framework.
    pub fn id(&self) -> &FrameworkId {
        &self.id
    }

    /// How it subscribed.
    pub fn registration(&self) -> &Registration {
        &self.registration
    }

    /// What it is known to be running.
    pub fn allocations(&self) -> &Allocations {
        self.tracker.allocations()
    }

    /// How it describes itself.
    pub fn info(&self) -> &FrameworkInfo {
        &self.info
    }

    /// What it is held to, if a rule matches it.
    pub fn effective_rule(&self) -> Option<&EffectiveRule> {
        self.effective_rule.as_deref()
    }

    /// How many tasks it runs, and what they and their executors hold.
    pub fn running(&self) -> (usize, Usage) {
        (self.tracker.tasks().count(), self.tracker.used())
    }

    /// How many offers it holds, and what it was shown of them.
    pub fn outstanding(&self) -> (usize, Usage) {
        (self.offers.shown.len(), self.offers.outstanding())
    }

    /// The tickets of the calls that have not been sent yet. They outlast a lost subscription.
    pub fn waiting_call_ids(&self) -> impl Iterator<Item = CallId> {
        self.calls.iter().filter_map(|request| request.call_id)
    }

    /// How many of its calls wait their turn, and their bytes.
    pub fn backlog(&self) -> (usize, usize) {
        (self.calls.len(), self.calls.iter().map(|request| request.raw.bytes.len()).sum())
    }

    fn describe(&mut self, registration: Registration) {
        self.info = registration.info();
        self.registration = registration;
        self.unsaved = true;
        self.set_policies(self.policy_set.clone());
    }

    /// Makes a call of haggle's own, in the framework's name.
    fn call(&mut self, call: Call) {
        let call = Call { framework_id: Some(self.id.clone()), ..call };
        self.output.calls.push((Raw::new(self.registration.subscribe.encoding, &call), None));
    }

    /// Sends the framework an event of haggle's own.
    fn tell(&mut self, event: &Event) {
        self.output.events.push(Raw::new(self.registration.events, event));
    }
}
