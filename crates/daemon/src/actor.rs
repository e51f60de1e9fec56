//! The event loop: the one task that owns the [`Scheduler`].
//!
//! The event loop never waits for anything but its next input. Rounds run on the `planner` thread, and writes on
//! the `store` thread. Other tasks reach it through a [`SchedulerHandle`].

mod commands;
mod cordons;
mod drivers;
mod handle;
mod job_changes;
mod job_list;
mod master;
mod queries;
mod queue_views;
mod sandboxes;
mod user_commands;
mod views;

use std::sync::{Arc, OnceLock};
use std::{io, mem, thread};

use haggle_client::Update;
use haggle_engine::{
    ConnectionState, Decision, GatewayOrders, Output, Plan, Planner, ReservationInterest,
    Scheduler, Snapshot,
};
use haggle_mesos::proto::scheduler::event::Failure;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::{OperationKind, spell};
use haggle_model::{ClusterState, PolicySet, Timestamp, text};
use haggle_store::Store;
use haggle_util::{RequestError, clock, random_uuid};
use tokio::sync::{mpsc, watch};

use self::commands::{Command, Reply};
pub use self::cordons::{CordonChange, HostContents};
pub use self::drivers::{DriverState, DriverStatus, driver_id};
pub(crate) use self::handle::SchedulerHandle;
pub(crate) use self::job_changes::JobChange;
pub use self::job_list::JobPage;
use self::master::{MAX_UPDATES_AT_ONCE, MasterConnection};
use self::queries::Query;
pub use self::queries::{JobWait, WithDryRun};
pub use self::sandboxes::Sandbox;
pub(crate) use self::user_commands::AdmittedJob;
pub use self::user_commands::ReleaseKind;
use crate::audit::AuditLog;
use crate::heartbeat;
use crate::heartbeat::{Heartbeat, Heartbeats};
use crate::rounds::{Recorder, RoundRunner};
use crate::store_writer::{AfterCommit, StoreWriter, Write};
use crate::telemetry::Telemetry;

/// How many commands, and how many queries, may wait for the event loop. Further callers wait their turn.
const MAILBOX_SIZE: usize = 64;

/// What an event loop is started with.
pub(super) struct ActorParts {
    pub(super) scheduler: Scheduler,
    pub(super) store: Box<dyn Store>,
    pub(super) client: haggle_client::Config,
    /// The gateway's `mesos://` URL, if there is a gateway.
    pub(super) gateway_url: Option<String>,
    pub(super) policy_set: watch::Receiver<Arc<PolicySet>>,
    pub(super) rounds: Arc<RoundRunner>,
    pub(super) recorder: Option<Recorder>,
    pub(super) audit_log: Arc<AuditLog>,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) heartbeats: Heartbeats,
}

/// The event loop, and everything that only it touches.
pub(super) struct SchedulerActor {
    scheduler: Scheduler,
    master: MasterConnection,
    commands: mpsc::Receiver<Command>,
    queries: mpsc::Receiver<Query>,
    policy_set: watch::Receiver<Arc<PolicySet>>,
    /// Tells the gateway what the reservation manager wants of its frameworks.
    reservation_interest: watch::Sender<ReservationInterest>,
    /// Tells the gateway what preemption and the cordons want of its frameworks.
    orders: watch::Sender<GatewayOrders>,
    /// Tells the gateway the agents' totals and the running jobs.
    cluster: watch::Sender<ClusterState>,

    /// Sends each round's input to the `planner` thread.
    snapshots: std::sync::mpsc::Sender<Snapshot>,
    /// Receives each round's result from the `planner` thread.
    plans: mpsc::UnboundedReceiver<Plan>,
    /// The callers that wait for the current round to end. `None` between rounds.
    waiting_for_round: Option<Vec<Reply<()>>>,

    store_writer: StoreWriter,
    /// What goes to the store with the scheduler's next output.
    next_write: Write,
    audit_log: Arc<AuditLog>,

    recorder: Option<Recorder>,
    telemetry: Arc<Telemetry>,
    heartbeat: Heartbeat,
}

impl SchedulerActor {
    /// Starts the threads. The event loop itself runs only within [`Self::run`].
    pub(super) fn start(parts: ActorParts) -> io::Result<(Self, SchedulerHandle)> {
        let (command_sender, commands) = mpsc::channel(MAILBOX_SIZE);
        let (query_sender, queries) = mpsc::channel(MAILBOX_SIZE);
        let store_failure = Arc::new(OnceLock::new());
        let store_writer = StoreWriter::start(
            parts.store,
            store_failure.clone(),
            parts.heartbeats.store,
            parts.telemetry.clone(),
        )?;
        let (snapshots, plans) = start_planner_thread(parts.rounds)?;
        let actor = Self {
            cluster: watch::Sender::new(parts.scheduler.cluster().clone()),
            orders: watch::Sender::new(parts.scheduler.gateway_orders().clone()),
            scheduler: parts.scheduler,
            master: MasterConnection::new(parts.client, parts.gateway_url),
            commands,
            queries,
            policy_set: parts.policy_set,
            reservation_interest: watch::Sender::default(),
            snapshots,
            plans,
            waiting_for_round: None,
            store_writer,
            next_write: Write::default(),
            audit_log: parts.audit_log,
            recorder: parts.recorder,
            telemetry: parts.telemetry,
            heartbeat: parts.heartbeats.event_loop,
        };
        actor.request_checkpoint();
        let handle =
            SchedulerHandle { commands: command_sender, queries: query_sender, store_failure };
        Ok((actor, handle))
    }

    /// What the reservation manager wants of the gateway's frameworks.
    pub(super) fn reservation_interest(&self) -> watch::Receiver<ReservationInterest> {
        self.reservation_interest.subscribe()
    }

    /// What preemption and the cordons want of the gateway's frameworks.
    pub(super) fn orders(&self) -> watch::Receiver<GatewayOrders> {
        self.orders.subscribe()
    }

    /// The agents' totals and the running jobs.
    pub(super) fn cluster(&self) -> watch::Receiver<ClusterState> {
        self.cluster.subscribe()
    }

    /// Runs the event loop until the store, the client or the `planner` thread fails.
    pub(super) async fn run(&mut self) -> anyhow::Error {
        let stopped = |what: &str| RequestError::Unavailable(format!("{what} has stopped")).into();
        let mut updates = Vec::new();
        loop {
            self.follow_policies();
            self.flush_output(clock::now());
            self.start_round(clock::now());
            self.heartbeat.beat();

            let wait = match self.scheduler.poll_timeout() {
                Some(due) => due.since(clock::now()).min(heartbeat::INTERVAL),
                None => heartbeat::INTERVAL,
            };
            // Every event and command adds to the store's backlog, so none is taken while that is full.
            let has_room = !self.store_writer.is_full();
            tokio::select! {
                error = self.store_writer.failed() => return error,
                is_running = self.master.receive(&mut updates), if has_room => {
                    if !is_running {
                        return stopped("the link to the master");
                    }
                    for update in updates.drain(..) {
                        self.handle_update(clock::now(), update);
                    }
                }
                plan = self.plans.recv() => match plan {
                    Some(plan) => self.handle_plan(clock::now(), plan),
                    None => return stopped("the thread that runs rounds"),
                },
                Some(command) = self.commands.recv(), if has_room => self.execute(clock::now(), command),
                Some(query) = self.queries.recv() => self.answer(clock::now(), query),
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    /// Ends the subscription, and waits for the store to be closed. Tasks are left running.
    pub(super) async fn finish(mut self) {
        self.master.close();
        self.commands.close();
        self.queries.close();
        self.heartbeat.end();
        self.telemetry.metrics.subscribed.set(0);
        let batch = self.audit_log.add_and_take_changes([]);
        self.store_writer.write(Write { batch, ..Write::default() });
        self.store_writer.finish().await;
    }

    fn handle_update(&mut self, now: Timestamp, update: Update) {
        match update {
            Update::Subscribing(request) => self.master.subscribe_request = Some(request),
            Update::Connected(master, caller) => {
                let url_for_tasks = self.master.handle_connected(master, caller);
                self.scheduler.set_master_url(url_for_tasks);
            }
            Update::Event(event) => self.handle_event(now, *event),
            Update::Disconnected(reason) => {
                let reason = text::one_line(&reason, 500);
                self.telemetry.warn(format!("not subscribed: {reason}"));
                self.master.handle_disconnected();
                self.scheduler.handle_disconnect(reason);
            }
        }
    }

    fn handle_event(&mut self, now: Timestamp, event: Event) {
        if event.subscribed.is_some() {
            self.telemetry.forget_warnings();
            // Only a checkpoint records the master's region.
            self.request_checkpoint();
        }
        if let Some(Failure { agent_id: Some(agent), executor_id: None, .. }) = &event.failure {
            self.telemetry.decision_history().forget_agent(agent);
        }
        self.master.note_event(&event);
        self.scheduler.handle_event(now, event);
    }

    fn handle_plan(&mut self, now: Timestamp, plan: Plan) {
        // A rescind that has already arrived must be seen before the plan is acted on.
        for _ in 0..MAX_UPDATES_AT_ONCE {
            let Some(update) = self.master.try_receive() else { break };
            self.handle_update(now, update);
        }
        self.scheduler.handle_plan(now, plan);
        for reply in self.waiting_for_round.take().unwrap_or_default() {
            self.reply(reply, Ok(()));
        }
    }

    /// Gives the scheduler the latest policies, unless a round is under way with the earlier ones.
    fn follow_policies(&mut self) {
        if self.waiting_for_round.is_some() {
            return;
        }
        let latest = self.policy_set.borrow_and_update();
        if latest.has_changed() {
            self.scheduler.set_policy_set(&latest);
        }
    }

    fn start_round(&mut self, now: Timestamp) {
        if let Some(snapshot) = self.scheduler.poll_round(now) {
            self.waiting_for_round = Some(Vec::new());
            // If the thread has stopped, `plans` is closed too, and that ends the loop.
            _ = self.snapshots.send(snapshot);
        }
    }

    /// Sends the scheduler's declines, and queues the rest of its output for the store.
    fn flush_output(&mut self, now: Timestamp) {
        self.answer_subscribe_request();
        let output = self.scheduler.poll_output(now);
        let is_subscribed = *self.scheduler.connection() == ConnectionState::Up;
        self.telemetry.metrics.subscribed.set(is_subscribed.into());
        for offer in &output.unusable {
            self.master.take_arrival(&offer.id);
            let cause = text::one_line(&offer.cause, 500);
            self.telemetry.warn(format!("declined an unusable offer: {cause}"));
        }
        self.log_preemption(&output);
        self.send(output.declines, output.calls_after_store);
        self.log_decisions(output.decisions);
        self.telemetry.metrics.observe_waits(&output.activity, &self.scheduler);
        if let Some(recorder) = &self.recorder {
            recorder.write_activity(now, output.activity, &self.scheduler);
        }
        // This comes before the write, so that a framework whose launch is stored sees that task.
        if !self.cluster.borrow().is_same(self.scheduler.cluster()) {
            self.cluster.send_replace(self.scheduler.cluster().clone());
        }
        self.next_write.changes = output.changes;
        self.store_writer.write(mem::take(&mut self.next_write));

        let interest = self.scheduler.reservation_interest();
        if *self.reservation_interest.borrow() != interest {
            self.reservation_interest.send_replace(interest);
        }
        // This comes after the write is queued, so that what a framework's session then stores follows the claims.
        if *self.orders.borrow() != *self.scheduler.gateway_orders() {
            self.orders.send_replace(self.scheduler.gateway_orders().clone());
        }
    }

    /// Logs and counts what preemption has decided, and the scheduler's warnings.
    fn log_preemption(&self, Output { claims, preemptions, warnings, .. }: &Output) {
        for preemption in preemptions {
            self.telemetry.metrics.queues.count_preemption(&preemption.queue);
            tracing::info!(
                job = preemption.job.as_str(),
                task = preemption.task.value.as_str(),
                agent = preemption.agent.hostname.as_str(),
                "{}",
                preemption.preempted_for
            );
        }
        for claim in claims.iter().filter(|claim| claim.is_keep()) {
            tracing::info!(
                job = claim.name.as_str(),
                agent = claim.agent.hostname.as_str(),
                "keeping an agent"
            );
        }
        for warning in warnings {
            self.telemetry.warn(text::one_line(warning, 600));
        }
    }

    /// Has the recording, if there is one, restate the jobs and tasks that have not ended.
    fn request_checkpoint(&self) {
        if let Some(recorder) = &self.recorder {
            recorder.request_checkpoint();
        }
    }

    /// Gives the client the `FrameworkInfo` to subscribe with, once that is stored. A framework that
    /// the master has removed stays unsubscribed until it is renewed.
    fn answer_subscribe_request(&mut self) {
        if *self.scheduler.connection() == ConnectionState::Removed {
            return;
        }
        let Some(request) = self.master.subscribe_request.take() else { return };
        if let Some(uuid) = random_uuid() {
            self.scheduler.assign_id(uuid.into());
        }
        let framework = Box::new(self.scheduler.framework_info());
        self.next_write.after_commit.push(AfterCommit::Subscribe(request, framework));
    }

    /// Sends `declines` at once, and `calls_after_store` after the next commit.
    fn send(&mut self, declines: Vec<Call>, calls_after_store: Vec<Call>) {
        let Some(caller) = &self.master.caller else { return };
        for call in &declines {
            caller.send(call);
        }
        if !calls_after_store.is_empty() {
            // The calls go before the replies, so that a user who has had a reply can see its effect.
            let send = AfterCommit::Send(caller.clone(), calls_after_store);
            self.next_write.after_commit.insert(0, send);
        }
    }

    /// Times the declines among `decisions`, and has all of them logged after the next commit.
    fn log_decisions(&mut self, decisions: Vec<Decision>) {
        if decisions.is_empty() {
            return;
        }
        let mut accepted_offer_arrivals = Vec::new();
        for decision in &decisions {
            log_operations(decision);
            let Some(arrival) = self.master.take_arrival(decision.offer.id()) else { continue };
            match decision.outcome {
                Ok(_) => accepted_offer_arrivals.push(arrival),
                Err(_) => self
                    .telemetry
                    .metrics
                    .offer_answer_seconds
                    .observe(arrival.elapsed().as_secs_f64()),
            }
        }
        // Decisions must not fill the store's backlog, or a stalled store would stop the declines too.
        if self.store_writer.is_half_full() {
            self.telemetry.metrics.count_decisions(&decisions);
            self.telemetry.warn("the store is behind, so decisions go unlogged".to_owned());
        } else {
            self.next_write
                .after_commit
                .push(AfterCommit::Log { decisions, accepted_offer_arrivals });
        }
    }
}

/// Logs each reservation or release in `decision`.
fn log_operations(decision: &Decision) {
    for operation in &decision.operations {
        if let Some(id) = &operation.id
            && let Some((kind, resources)) = OperationKind::of(operation)
        {
            tracing::info!(
                operation = id.value.as_str(),
                agent = decision.offer.agent().hostname.as_str(),
                resources = spell(resources),
                "asking to {}",
                kind.name()
            );
        }
    }
}

/// Starts the thread that turns the scheduler's snapshots into plans. It ends when the actor does.
fn start_planner_thread(
    rounds: Arc<RoundRunner>,
) -> io::Result<(std::sync::mpsc::Sender<Snapshot>, mpsc::UnboundedReceiver<Plan>)> {
    let (snapshots, incoming) = std::sync::mpsc::channel();
    let (outgoing, plans) = mpsc::unbounded_channel();
    let thread =
        thread::Builder::new().name("planner".to_owned()).stack_size(haggle_sandbox::STACK_SIZE);
    thread.spawn(move || {
        let mut planner = Planner::default();
        for snapshot in incoming {
            _ = outgoing.send(rounds.plan(&mut planner, snapshot));
        }
    })?;
    Ok((snapshots, plans))
}
