//! The gateway's state machine: it stands between one framework and the master, and does no I/O.
//!
//! A [`FrameworkProxy`] takes the master's events and the framework's calls, and gives the events
//! and calls to forward. A message that it has no reason to change is forwarded byte for byte.
//!
//! To follow an offer:
//!
//! 1. [`FrameworkProxy::handle_event`] takes the offer from the master.
//! 2. If something is to be reserved in the offer's role, [`FrameworkProxy::poll_reservations`]
//!    first gives the offer to the [`Scheduler`](crate::Scheduler), which has the reservation
//!    manager.
//! 3. [`FrameworkProxy::poll_round`] puts the offer in a [`FilterRequest`], which
//!    [`Planner::filter`](crate::Planner::filter) decides, perhaps on another thread.
//! 4. [`FrameworkProxy::handle_filter_result`] shows the offer, whole or trimmed, or declines it. If the framework's
//!    queue has a limit, [`FrameworkProxy::poll_grants`] first asks the scheduler how much of the offer fits.
//! 5. [`FrameworkProxy::handle_call`] takes the framework's ACCEPT or DECLINE. Another round checks
//!    that call before it is forwarded.

mod admission;
mod calls;
mod cluster;
mod events;
mod grants;
mod lifecycle;
mod offer_table;
mod offers;
mod orders;
mod output;
mod own_operations;
mod reconciliation;
mod registration;
mod reserve;
mod responses;
mod rounds;
mod state;
mod usage;
mod validate_accept;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{FrameworkId, FrameworkInfo};
use haggle_mesos::{Offer, Raw};
use haggle_model::{Amounts, EffectiveRule, PolicySet, Timestamp, Usage, earliest};

use self::calls::QueuedCall;
use self::cluster::ClusterWatch;
use self::offer_table::OfferTable;
pub use self::output::{CallId, OfferAnswer, Output};
use self::own_operations::OwnOperations;
use self::reconciliation::TaskReconciler;
pub use self::registration::{Driver, Registration};
pub use self::state::{GatewayChange, GatewayState};
use self::usage::UsageTracker;
pub use self::usage::{Allocation, Allocations};
use crate::grant::GatewayOrders;
use crate::revive::ReviveManager;
use crate::round::VisibleOffer;
pub use crate::round::{FilterRequest, FilterResult};

/// One framework behind the gateway, as a state machine.
///
/// # Order of calls
///
/// Call [`Self::handle_subscribed`] when the master accepts a subscription in the framework's name,
/// and [`Self::handle_disconnect`] when that subscription ends. Between the two, give the master's
/// events to [`Self::handle_event`] and its answers to calls to [`Self::handle_answer`]. The
/// framework's calls can go to [`Self::handle_call`] at any time.
///
/// After any method that changes the proxy, and when [`Self::poll_timeout`] is reached, call:
///
/// 1. [`Self::poll_output`], and carry out the [`Output`].
/// 2. [`Self::poll_grants`]. Give its answer to [`Self::handle_grants`] before anything else, and start again from 1.
/// 3. [`Self::poll_reservations`]. The answer to its request goes to
///    [`Self::handle_offer_operations`].
/// 4. [`Self::poll_round`]. The result of its request goes to [`Self::handle_filter_result`].
///
/// Neither of the last two gives another request until its previous one has been answered. Every
/// other method can be called meanwhile.
pub struct FrameworkProxy {
    id: FrameworkId,
    registration: Registration,
    /// Whether `registration` has changed since it was last stored.
    is_registration_unsaved: bool,
    /// The framework's description of itself, decoded from `registration`.
    info: FrameworkInfo,
    /// Whether there is a subscription to the master.
    is_subscribed: bool,
    /// Whether the framework's v0 driver has aborted.
    is_deactivated: bool,

    policy_set: Arc<PolicySet>,
    /// The rule that matches the framework. Without one, offers and calls pass unchecked.
    effective_rule: Option<Arc<EffectiveRule>>,
    /// Whether a [`FilterRequest`] has been given out, and its result has not come back.
    is_round_under_way: bool,
    /// Whether, in the last round, some constraint looked at where the framework's tasks are.
    placements_matter: bool,
    cluster: ClusterWatch,

    offers: OfferTable,
    revive: ReviveManager,
    /// Whether a policy has hidden or trimmed an offer, or changed a refusal. If so, a change of
    /// policies needs a revive.
    filtered_by_policy: bool,
    /// Whether a cap or the framework's placements have hidden or trimmed an offer. If so, the end
    /// of a task needs a revive.
    filtered_by_cap: bool,

    /// The offers that a round would show, and that wait for the scheduler's grants.
    awaiting_grants: Vec<(Offer, VisibleOffer)>,
    /// What the scheduler takes the framework's outstanding offers to be, if the proxy knows that.
    reported_outstanding: Option<Amounts>,
    orders: GatewayOrders,
    /// Whether an offer has been refused because its agent is kept for a claim or cordoned. If so, the end of that
    /// needs a revive.
    has_refused_withheld_agent: bool,
    /// When the kills of preempted tasks are next sent.
    next_kill: Option<Timestamp>,

    /// The roles in which the reservation manager wants offers before the framework sees them.
    reservation_roles: BTreeSet<String>,
    /// Whether the reservation manager has been given offers, and has not answered.
    is_reserving: bool,
    own_operations: OwnOperations,

    tracker: UsageTracker,
    reconciler: TaskReconciler,
    /// For how long an unreachable task goes on counting against the caps.
    unreachable_grace: Duration,

    /// The framework's calls that have not been forwarded. The first stays here while a round
    /// checks it.
    queued_calls: VecDeque<QueuedCall>,
    /// The UPDATE_FRAMEWORK that the master has yet to answer. Later calls wait for that answer.
    update_in_flight: Option<QueuedCall>,

    output: Output,
}

/// Some of a framework's tasks or offers.
#[derive(Clone, Copy, Debug)]
pub struct CountAndUsage {
    /// How many there are.
    pub count: usize,
    /// The sum of their resources.
    pub usage: Usage,
}

/// The size of a queue of calls.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    /// How many calls there are.
    pub calls: usize,
    /// Their size, as they were received.
    pub bytes: usize,
}

impl FrameworkProxy {
    /// A proxy for the framework that the master knows as `id`, and that is running `allocations`.
    /// A task that has been unreachable for `unreachable_grace` stops counting against the caps.
    pub fn new(
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
        policy_set: Arc<PolicySet>,
        unreachable_grace: Duration,
    ) -> Self {
        let mut proxy = Self {
            id,
            info: registration.info(),
            registration,
            is_registration_unsaved: true,
            is_subscribed: false,
            is_deactivated: false,
            policy_set,
            effective_rule: None,
            is_round_under_way: false,
            placements_matter: false,
            cluster: ClusterWatch::default(),
            offers: OfferTable::default(),
            revive: ReviveManager::default(),
            filtered_by_policy: false,
            filtered_by_cap: false,
            awaiting_grants: Vec::new(),
            reported_outstanding: None,
            orders: GatewayOrders::default(),
            has_refused_withheld_agent: false,
            next_kill: None,
            reservation_roles: BTreeSet::new(),
            is_reserving: false,
            own_operations: OwnOperations::default(),
            tracker: UsageTracker::new(allocations),
            reconciler: TaskReconciler::default(),
            unreachable_grace,
            queued_calls: VecDeque::new(),
            update_in_flight: None,
            output: Output::default(),
        };
        proxy.match_rule();
        proxy
    }

    /// Does whatever is due at `now`, and gives what is to be stored, sent and logged.
    pub fn poll_output(&mut self, now: Timestamp) -> Output {
        if self.is_subscribed {
            self.drain_calls(now);
            if self.tracker.give_up_unreachable(now, self.unreachable_grace) {
                self.note_freed();
            }
            self.expire_offers(now);
            self.kill_when_due(now);
            self.reconcile_when_due(now);
            self.revive_when_due(now);
        }

        let mut output = mem::take(&mut self.output);
        if mem::take(&mut self.is_registration_unsaved) {
            let registration = Box::new(self.registration.clone());
            output.changes.push(GatewayChange::Registration(self.id.clone(), Some(registration)));
        }
        output.changes.extend(self.tracker.take_changes(&self.id));
        output
    }

    /// When [`Self::poll_output`] or [`Self::poll_round`] will have something to do, if nothing
    /// happens before then.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        if !self.is_subscribed {
            return None;
        }
        let mut timeout = earliest(self.reconciler.timeout(), self.hold_timeout());
        timeout = earliest(timeout, self.next_kill);
        if let Some(since) = self.tracker.first_unreachable() {
            timeout = earliest(timeout, Some(since + self.unreachable_grace));
        }
        if !self.is_reserving {
            timeout = earliest(timeout, self.own_operations.timeout());
        }
        if !self.is_round_under_way {
            timeout = earliest(timeout, self.revive.timeout());
            if self.effective_rule.is_some() {
                timeout = earliest(timeout, self.offers.timeout());
            }
        }
        timeout
    }

    /// The framework's id at the master.
    pub fn id(&self) -> &FrameworkId {
        &self.id
    }

    /// How the framework subscribed.
    pub fn registration(&self) -> &Registration {
        &self.registration
    }

    /// The tasks and executors that the framework is known to have.
    pub fn allocations(&self) -> &Allocations {
        self.tracker.allocations()
    }

    /// The framework's description of itself.
    pub fn info(&self) -> &FrameworkInfo {
        &self.info
    }

    /// The policies and caps that apply to the framework, if a rule matches it.
    pub fn effective_rule(&self) -> Option<&EffectiveRule> {
        self.effective_rule.as_deref()
    }

    /// The tasks that the framework runs, with the resources that they and their executors hold.
    pub fn running(&self) -> CountAndUsage {
        CountAndUsage { count: self.tracker.counted_tasks().count(), usage: self.tracker.used() }
    }

    /// The offers that the framework has yet to answer, with the resources that it was shown in them.
    pub fn outstanding(&self) -> CountAndUsage {
        CountAndUsage { count: self.offers.all_shown().len(), usage: self.offers.outstanding() }
    }

    /// The ids of the framework's calls that have not been forwarded yet. Those calls stay queued
    /// when a subscription is lost.
    pub fn waiting_call_ids(&self) -> impl Iterator<Item = CallId> {
        self.queued_calls.iter().filter_map(|queued| queued.call_id)
    }

    /// The framework's calls that have not been forwarded yet.
    pub fn backlog(&self) -> Backlog {
        let bytes = self.queued_calls.iter().map(|queued| queued.raw.bytes.len()).sum();
        Backlog { calls: self.queued_calls.len(), bytes }
    }

    /// Asks the master again about the operations and tasks for which its answer is overdue.
    fn reconcile_when_due(&mut self, now: Timestamp) {
        // Until the reservation manager has answered, some of its operations may not have been
        // sent.
        if !self.is_reserving
            && let Some(reconciliation) = self.own_operations.poll(now)
        {
            self.send_to_master(reconciliation);
        }
        if let Some(reconciliation) = self.reconciler.poll(now, &self.tracker) {
            self.send_to_master(reconciliation);
        }
    }

    /// Revives the roles in which the framework wants offers, if a revive is due.
    fn revive_when_due(&mut self, now: Timestamp) {
        // A round under way may yet refuse offers for reasons that a revive is meant to undo.
        if self.is_round_under_way {
            return;
        }
        let mut roles = if self.is_deactivated { Vec::new() } else { self.info.all_roles() };
        roles.retain(|role| !self.registration.suppressed.contains(role));
        // Only the framework suppresses its roles, so every role that is left wants offers.
        let mut calls = Vec::new();
        self.revive.poll(now, &roles, |_| true, &mut calls);
        for call in calls {
            self.send_to_master(call);
        }
    }

    /// Sends the master a call of haggle's own, in the framework's name.
    fn send_to_master(&mut self, call: Call) {
        let call = Call { framework_id: Some(self.id.clone()), ..call };
        self.output.calls.push((Raw::new(self.registration.subscribe.encoding, &call), None));
    }

    /// Sends the framework an event of haggle's own.
    fn send_to_framework(&mut self, event: &Event) {
        self.output.events.push(Raw::new(self.registration.events, event));
    }
}
