//! The daemon's event loop and the gateway's sessions, in virtual time.
//!
//! The order is the daemon's. The scheduler's declines go at once, and its other calls only after
//! its changes are stored. A proxy's calls go after its own changes are stored, and after the
//! scheduler has stored whatever they rest on. A state machine is polled only after it has been
//! handed something or when its timeout is due, so work that it sets no timeout for is never done.

use std::sync::Arc;
use std::time::Duration;
use std::{convert, mem};

use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::call::Subscribe;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::{DecodeError, Raw, VirtualMaster};
use haggle_model::policy::PolicyMessage;
use haggle_model::{PolicySet, Timestamp};

use super::faults::{Crash, Faults, NoFaults};
use super::framework::Framework;
use super::run_round;
use crate::claim::Preemption;
use crate::decision::Decision;
use crate::grant::GatewayOrders;
use crate::proxy::{Allocations, FrameworkProxy, GatewayChange, GatewayState, Registration};
use crate::reservations::{OfferOperations, ReservationInterest, ReserveOnOffers};
use crate::round::Planner;
use crate::scheduler::{Config, ConnectionState, Scheduler, SchedulerChange, SchedulerState};

/// How far [`Cluster::run`] moves the clock at a time.
const TICK: Duration = Duration::from_millis(100);
/// A state machine that is polled this often at one instant, and still has work, would make the
/// daemon spin.
const MAX_TURNS: usize = 1000;

/// haggle and a master, in virtual time.
///
/// [`Self::run`] is enough for most tests. To interleave things in a particular way, a test can set
/// [`Self::now`] and call the parts of a turn itself: [`Self::receive`], [`Self::round`], and
/// [`Self::flush`] or its halves [`Self::store`] and [`Self::send`].
///
/// It is meant for tests, so it panics if the engine breaks its contract with the daemon.
pub struct Cluster<M, F = NoFaults> {
    /// The time.
    pub now: Timestamp,
    /// The master.
    pub master: M,
    /// Decides what goes wrong.
    pub faults: F,
    /// haggle's own framework.
    pub scheduler: Scheduler,
    /// Runs the scheduler's rounds.
    pub planner: Planner,
    /// The frameworks behind the gateway, in the order in which they were added.
    pub frameworks: Vec<Framework>,
    /// What the store holds.
    pub stored: Stored,
    /// Reads the store at a restart. A test can set this to go through a real storage format.
    pub reload: fn(Stored) -> Stored,
    /// Every call that the scheduler has sent, other than SUBSCRIBE.
    pub sent: Vec<Call>,
    /// The decision log, of the scheduler and the gateway together.
    pub decisions: Vec<Decision>,
    /// Every preemption that has been stored.
    pub preemptions: Vec<Preemption>,
    /// The scheduler's warnings, and the faults of the policies in its rounds.
    pub warnings: Vec<String>,

    /// The id under which the scheduler last subscribed.
    framework_id: FrameworkId,
    /// How many ids the scheduler has been assigned. It gets another if it loses its state.
    assigned_ids: u32,
    /// Whether the scheduler has been handed something since its last turn.
    scheduler_has_input: bool,
    policy_set: Arc<PolicySet>,
    /// Runs the reservation policies on the frameworks' offers.
    reservation_planner: Planner,
    /// What the reservation manager wanted of the frameworks at the scheduler's last output.
    reservation_interest: ReservationInterest,
}

/// Everything that outlives a crash.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The scheduler's part.
    pub scheduler: SchedulerState,
    /// The gateway's part.
    pub gateway: GatewayState,
}

/// [`Faults`] has crashed haggle, which must do nothing more until it is restarted.
struct Crashed;

impl<M: VirtualMaster, F: Faults<M>> Cluster<M, F> {
    /// A haggle with an empty store that has just subscribed to `master`, at time zero.
    pub fn new(master: M, faults: F, config: Config, policy_set: Arc<PolicySet>) -> Self {
        let policies = policy_set.policies.clone();
        let mut cluster = Self {
            now: Timestamp::EPOCH,
            master,
            faults,
            scheduler: Scheduler::new(config, policies, SchedulerState::default()),
            planner: Planner::default(),
            frameworks: Vec::new(),
            stored: Stored::default(),
            reload: convert::identity,
            sent: Vec::new(),
            decisions: Vec::new(),
            preemptions: Vec::new(),
            warnings: Vec::new(),
            framework_id: FrameworkId::default(),
            assigned_ids: 0,
            scheduler_has_input: false,
            policy_set,
            reservation_planner: Planner::default(),
            reservation_interest: ReservationInterest::default(),
        };
        cluster.scheduler.set_policy_set(&cluster.policy_set);
        cluster.subscribe();
        cluster
    }

    /// The id under which the scheduler last subscribed.
    pub fn framework_id(&self) -> &FrameworkId {
        &self.framework_id
    }

    /// Subscribes a new framework through the gateway, and adds it to [`Self::frameworks`].
    pub fn add_framework(&mut self, registration: Registration) {
        let id = self.master.subscribe(upstream_subscribe(&registration, None));
        let mut proxy = self.new_proxy(id, registration, Allocations::default());
        proxy.handle_subscribed(self.now, false);
        self.frameworks.push(Framework::new(proxy));
    }

    /// Swaps the policies of the scheduler, and the policies and rules of the gateway.
    pub fn set_policies(&mut self, policy_set: Arc<PolicySet>) {
        self.scheduler.set_policy_set(&policy_set);
        self.scheduler_has_input = true;
        for framework in &mut self.frameworks {
            framework.proxy.set_policies(policy_set.clone());
            framework.has_input = true;
        }
        self.policy_set = policy_set;
    }

    /// Lets `duration` pass, in ticks of 100 ms.
    pub fn run(&mut self, duration: Duration) {
        // The test may have just given a command to the scheduler or to a proxy.
        self.scheduler_has_input = true;
        for framework in &mut self.frameworks {
            framework.has_input = true;
        }
        for _ in 0..duration.as_millis() / TICK.as_millis() {
            self.tick(TICK);
        }
    }

    /// Moves the clock by `duration` in one jump, delivers the master's events, and does all the
    /// work that is then due.
    pub fn tick(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.receive();
        self.settle();
    }

    /// Advances the master to the present, and hands its events to the scheduler and the proxies.
    pub fn receive(&mut self) {
        self.master.advance(self.now.0);
        for event in take_events(&mut self.master, &mut self.faults, &self.framework_id) {
            self.scheduler.handle_event(self.now, event);
            self.scheduler_has_input = true;
        }
        for framework in &mut self.frameworks {
            let events = take_events(&mut self.master, &mut self.faults, framework.proxy.id());
            // The gateway deals with SUBSCRIBED and ERROR itself, and keeps them from the proxy.
            for event in events {
                if event.subscribed.is_none() && event.error.is_none() {
                    let raw = Raw::new(framework.proxy.registration().events, &event);
                    decoded(framework.proxy.handle_event(self.now, event, raw));
                    framework.has_input = true;
                }
            }
        }
    }

    /// Does all the work that is due, without moving the clock or receiving events.
    pub fn settle(&mut self) {
        for _ in 0..MAX_TURNS {
            let mut frameworks = mem::take(&mut self.frameworks);
            let result = self.take_turns(&mut frameworks);
            self.frameworks = frameworks;
            if let Err(Crashed) = result {
                self.restart();
                return;
            }
            if !self.has_work() {
                return;
            }
        }
        assert!(!self.has_work(), "a timeout stays due, so the daemon would spin");
    }

    /// Whether the scheduler's timeout is due.
    pub fn is_due(&self) -> bool {
        self.scheduler.poll_timeout().is_some_and(|due| due <= self.now)
    }

    /// Runs the scheduler's next round, if one is due. Returns whether one was.
    pub fn round(&mut self) -> bool {
        let overtaking_events = || {
            if self.faults.during_round(&mut self.master) {
                take_events(&mut self.master, &mut self.faults, &self.framework_id)
            } else {
                Vec::new()
            }
        };
        let faults = run_round(&mut self.scheduler, &mut self.planner, self.now, overtaking_events);
        self.warnings.extend(faults.iter().flatten().map(PolicyMessage::describe_fault));
        faults.is_some()
    }

    /// Stores and sends the scheduler's output. Returns false if haggle crashed and was restarted,
    /// in which case the user of the last command would have had no reply.
    pub fn flush(&mut self) -> bool {
        let has_crashed = self.try_flush().is_err();
        if has_crashed {
            self.restart();
        }
        !has_crashed
    }

    /// Sends the scheduler's declines and stores its changes. Returns the calls that may be sent
    /// now, of which there are none if haggle crashed and was restarted.
    pub fn store(&mut self) -> Vec<Call> {
        self.try_store().unwrap_or_else(|Crashed| {
            self.restart();
            Vec::new()
        })
    }

    /// Sends `calls` on the scheduler's subscription. Returns false if a request failed, in which
    /// case the later calls were dropped and the scheduler has subscribed again.
    pub fn send(&mut self, calls: Vec<Call>) -> bool {
        let framework = self.framework_id.clone();
        for call in calls {
            let has_succeeded = self.deliver(&framework, &call);
            self.sent.push(call);
            if !has_succeeded {
                self.subscribe();
                return false;
            }
        }
        true
    }

    /// Breaks the scheduler's subscription and opens another, unless the master has removed its
    /// framework. A scheduler that has no id is given one first, which is stored.
    pub fn subscribe(&mut self) {
        self.master.disconnect(&self.framework_id);
        self.scheduler.handle_disconnect("resubscribing".to_owned());
        self.scheduler_has_input = true;
        if *self.scheduler.connection() == ConnectionState::Removed {
            return;
        }
        if self.scheduler.meta().id.is_none() {
            self.assigned_ids += 1;
            let id = FrameworkId::from(format!("haggle-{}", self.assigned_ids));
            self.scheduler.assign_id(id.clone());
            self.stored.scheduler.meta.id = Some(id);
        }
        let framework_info = self.scheduler.framework_info();
        self.framework_id =
            self.master.subscribe(Subscribe { framework_info, suppressed_roles: Vec::new() });
    }

    /// Breaks each subscription that the gateway has with the master, and opens another. The
    /// frameworks stay connected to the gateway.
    pub fn resubscribe_frameworks(&mut self) {
        for framework in &mut self.frameworks {
            resubscribe(&mut self.master, self.now, framework);
        }
    }

    /// Crashes haggle and starts it again from the store. The planners are kept, since their caches
    /// never change a decision and their policies are slow to start.
    pub fn restart(&mut self) {
        let Stored { scheduler, mut gateway } = (self.reload)(self.stored.clone());
        let config = self.scheduler.config().clone();
        let totals = self.scheduler.cluster().totals.clone();
        self.scheduler = Scheduler::new(config, self.scheduler.policies().clone(), scheduler);
        let policies = self.scheduler.policies().clone();
        self.scheduler
            .set_policy_set(&PolicySet { policies, ..PolicySet::clone(&self.policy_set) });
        self.scheduler.restore_frameworks(&gateway);
        self.scheduler.set_totals(totals);
        self.reservation_interest = ReservationInterest::default();
        self.subscribe();

        for mut framework in mem::take(&mut self.frameworks) {
            let id = framework.proxy.id().clone();
            // A framework that was never stored comes back by subscribing as it did before.
            let (registration, allocations) = gateway.frameworks.remove(&id).unwrap_or_else(|| {
                (framework.proxy.registration().clone(), Allocations::default())
            });
            framework.proxy = self.new_proxy(id, registration, allocations);
            framework.reservation_interest = ReservationInterest::default();
            framework.orders = GatewayOrders::default();
            framework.offers.clear();
            resubscribe(&mut self.master, self.now, &mut framework);
            self.frameworks.push(framework);
        }
    }

    fn new_proxy(
        &self,
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
    ) -> FrameworkProxy {
        let grace = self.scheduler.config().unreachable_grace;
        FrameworkProxy::new(id, registration, allocations, self.policy_set.clone(), grace)
    }

    fn has_work(&self) -> bool {
        self.scheduler_has_work()
            || self.frameworks.iter().any(|framework| self.proxy_has_work(framework))
    }

    fn scheduler_has_work(&self) -> bool {
        self.scheduler_has_input || self.is_due()
    }

    fn proxy_has_work(&self, framework: &Framework) -> bool {
        framework.has_input
            || framework.reservation_interest != self.reservation_interest
            || framework.orders != *self.scheduler.gateway_orders()
            || framework.proxy.is_behind(self.scheduler.cluster())
            || framework.proxy.poll_timeout().is_some_and(|due| due <= self.now)
    }

    /// Polls the scheduler and each proxy once, if it has work.
    fn take_turns(&mut self, frameworks: &mut [Framework]) -> Result<(), Crashed> {
        if self.scheduler_has_work() {
            self.scheduler_has_input = false;
            self.try_flush()?;
            self.scheduler_has_input |= self.round();
        }
        for framework in frameworks {
            if self.proxy_has_work(framework) {
                self.take_proxy_turn(framework)?;
            }
        }
        Ok(())
    }

    fn try_flush(&mut self) -> Result<(), Crashed> {
        let calls = self.try_store()?;
        self.send(calls);
        Ok(())
    }

    fn try_store(&mut self) -> Result<Vec<Call>, Crashed> {
        let output = self.scheduler.poll_output(self.now);
        let is_same_subscription = self.send(output.declines);
        self.write(output.changes, Vec::new())?;
        self.decisions.extend(output.decisions);
        self.preemptions.extend(output.preemptions);
        self.warnings.extend(output.warnings);
        self.reservation_interest = self.scheduler.reservation_interest();
        Ok(if is_same_subscription { output.calls_after_store } else { Vec::new() })
    }

    /// Stores and sends a proxy's output, and does the work that the proxy asks for.
    fn take_proxy_turn(&mut self, framework: &mut Framework) -> Result<(), Crashed> {
        framework.has_input = false;
        if framework.reservation_interest != self.reservation_interest {
            framework.reservation_interest.clone_from(&self.reservation_interest);
            framework.proxy.set_reservation_interest(self.now, &self.reservation_interest);
        }

        if framework.orders != *self.scheduler.gateway_orders() {
            framework.orders.clone_from(self.scheduler.gateway_orders());
            framework.proxy.set_orders(&framework.orders);
        }
        framework.proxy.set_cluster(self.now, self.scheduler.cluster());
        let output = framework.proxy.poll_output(self.now);
        self.write(Vec::new(), output.changes)?;
        if !output.operation_updates.is_empty() {
            for status in &output.operation_updates {
                self.scheduler.handle_operation_update(self.now, status);
            }
            self.scheduler_has_input = true;
            self.try_flush()?;
        }
        for (raw, _call_id) in output.calls {
            let has_succeeded = self.deliver(framework.proxy.id(), &decoded(raw.decode()));
            framework.sent.push(raw);
            if !has_succeeded {
                resubscribe(&mut self.master, self.now, framework);
                break;
            }
        }
        for raw in output.events {
            framework.receive(decoded(raw.decode()));
        }
        self.decisions.extend(output.decisions);

        if let Some(request) = framework.proxy.poll_grants(self.now) {
            decoded(framework.proxy.handle_grants(self.now, self.scheduler.grant(request)));
            framework.has_input = true;
        }

        // A session starts its next round before it takes the calls that the events have prompted.
        // Here the proxy has those calls already, so its output is polled again first.
        if framework.has_input {
            return Ok(());
        }
        let reservations = framework.proxy.poll_reservations();
        let filter_request = framework.proxy.poll_round(self.now);
        framework.has_input = reservations.is_some() || filter_request.is_some();
        if let Some(request) = reservations {
            let operations = self.reserve(request)?;
            framework.proxy.handle_offer_operations(self.now, operations);
        }
        if let Some(request) = filter_request {
            let result = framework.planner.filter(request);
            decoded(framework.proxy.handle_filter_result(self.now, result));
        }
        Ok(())
    }

    /// Takes a framework's offers through the scheduler's reservation manager. The operations are
    /// returned only once their holdings are stored.
    fn reserve(&mut self, request: ReserveOnOffers) -> Result<OfferOperations, Crashed> {
        let (round, snapshot) = self.scheduler.prepare_reservations(self.now, request);
        self.try_flush()?;
        let plan = self.reservation_planner.plan(snapshot);
        let operations = self.scheduler.commit_reservations(self.now, round, plan);
        self.scheduler_has_input = true;
        self.try_flush()?;
        Ok(operations)
    }

    /// Stores the changes, all or nothing, if there are any.
    fn write(
        &mut self,
        scheduler: Vec<SchedulerChange>,
        gateway: Vec<GatewayChange>,
    ) -> Result<(), Crashed> {
        if scheduler.is_empty() && gateway.is_empty() {
            return Ok(());
        }
        let crash = self.faults.crash_at_write();
        if crash == Some(Crash::BeforeWrite) {
            return Err(Crashed);
        }
        for change in scheduler {
            assert!(
                self.stored.scheduler.apply(change),
                "the scheduler's changes are out of order"
            );
        }
        for change in gateway {
            self.scheduler.handle_gateway_change(self.now, &change);
            self.scheduler_has_input = true;
            assert!(self.stored.gateway.apply(change), "a proxy's changes are out of order");
        }
        if crash == Some(Crash::AfterWrite) { Err(Crashed) } else { Ok(()) }
    }

    /// Sends one call on a framework's subscription, and returns whether the request succeeded.
    fn deliver(&mut self, framework: &FrameworkId, call: &Call) -> bool {
        let delivery = self.faults.deliver_call(framework, call);
        for _ in 0..delivery.copies {
            self.master.call(self.now.0, framework, call.clone());
        }
        !delivery.fails
    }
}

/// The events that arrive on a framework's subscription, after `faults` has lost or repeated some.
fn take_events<M: VirtualMaster>(
    master: &mut M,
    faults: &mut impl Faults<M>,
    framework: &FrameworkId,
) -> Vec<Event> {
    let mut arrived = Vec::new();
    for event in master.take_events(framework) {
        let copies = faults.event_copies(framework, &event);
        arrived.extend(std::iter::repeat_n(event, copies));
    }
    arrived
}

/// Subscribes again in a framework's name, as the gateway does after it has lost the master.
fn resubscribe(master: &mut impl VirtualMaster, now: Timestamp, framework: &mut Framework) {
    let proxy = &mut framework.proxy;
    proxy.handle_disconnect();
    master.subscribe(upstream_subscribe(proxy.registration(), Some(proxy.id())));
    proxy.handle_subscribed(now, true);
    framework.has_input = true;
}

/// The body of the SUBSCRIBE that the gateway sends to the master for a framework.
fn upstream_subscribe(registration: &Registration, id: Option<&FrameworkId>) -> Subscribe {
    let call: Call = decoded(decoded(registration.upstream(id)).decode());
    *call.subscribe.unwrap_or_default()
}

#[track_caller]
#[expect(
    clippy::expect_used,
    reason = "only tests make a cluster, and it encodes every message itself"
)]
fn decoded<T>(result: Result<T, DecodeError>) -> T {
    result.expect("a message is garbled")
}
