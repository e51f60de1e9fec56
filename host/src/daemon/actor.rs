//! The event loop around the scheduler.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, mpsc as threads};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::Result;
use haggle_client::http::Url;
use haggle_client::{Caller, Masters, Update};
use haggle_engine::policy::Policies;
use haggle_engine::proxy::GatewayChange;
use haggle_engine::{
    ConnectionState, Decision, OfferOperations, Plan, Planner, ReserveOnOffers, Scheduler,
    Snapshot, Timestamp, text,
};
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{FrameworkInfo, OfferId, OperationStatus};
use haggle_mesos::{OperationKind, call};
use haggle_store::{Batch, Entries, Store};
use tokio::sync::{mpsc, oneshot, watch};

use super::policy_manager::blocking;
use super::store_writer::{AfterCommit, StoreWriter};
use super::{Daemon, Heartbeat, Telemetry, heartbeat, size};
use crate::output::spell;
use crate::{RequestError, clock, random_uuid};

/// How many events are taken together before their output is polled.
const MAX_EVENTS_AT_ONCE: usize = 256;

/// How many commands may wait for the event loop. Further callers wait their turn.
const MAX_COMMANDS: usize = 64;

type Command = Box<dyn FnOnce(&mut SchedulerActor, Timestamp) + Send>;

/// A command's result, and word of when what it rests on is stored. The caller holds the result
/// meanwhile, so that nothing piles up behind a stalled store for callers that have gone.
type Reply<T> = oneshot::Receiver<(T, oneshot::Receiver<()>)>;

pub(crate) struct SchedulerActor {
    pub(crate) scheduler: Scheduler,
    /// The leading master, while there is a stream from it.
    pub(crate) master: Option<Url>,
    /// To be stored with the scheduler's next changes.
    pub(crate) batch: Batch,
    /// To be done once those are stored.
    after_commit: Vec<AfterCommit>,
    /// About how many bytes of calls and decisions those hold.
    after_commit_bytes: usize,

    pub(crate) client: haggle_client::Config,
    link: Option<mpsc::Receiver<Update>>,
    caller: Option<Caller>,
    /// The link's question of whom to subscribe as, until there is an answer.
    subscribing: Option<oneshot::Sender<FrameworkInfo>>,

    commands: mpsc::Receiver<Command>,
    /// Commands that wait for the round under way, if there is one.
    between_rounds: Option<Vec<Command>>,
    snapshots: threads::Sender<Snapshot>,
    plans: mpsc::UnboundedReceiver<Plan>,
    store_writer: StoreWriter,

    telemetry: Telemetry,
    heartbeat: Heartbeat,
    /// When each offer that is still to be answered came.
    arrivals: HashMap<OfferId, Instant>,
    /// Where the gateway is, if drivers are to go through it.
    gateway: Option<String>,
    /// The roles in which frameworks should lend their offers, and those that wait to get them back.
    lending: watch::Sender<BTreeSet<String>>,
}

/// Runs commands on the core.
#[derive(Clone)]
pub(crate) struct Handle {
    commands: mpsc::Sender<Command>,
    failure: Arc<OnceLock<String>>,
    lending: watch::Receiver<BTreeSet<String>>,
    reservation_planner: Arc<tokio::sync::Mutex<Planner>>,
}

impl Handle {
    /// Runs `work`, and gives its result once whatever it saw or changed is stored.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SchedulerActor, Timestamp) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let (command, reply) = command(work);
        _ = self.commands.send(command).await;
        self.once_stored(reply).await
    }

    /// Queues a swap. `batch` is stored before anything that is queued later, and `policies` serve from
    /// the next round on. The future that this gives waits for both.
    pub(super) async fn swap(
        &self,
        batch: Batch,
        policies: Option<Arc<Policies>>,
    ) -> impl Future<Output = Result<(), RequestError>> {
        let (set_policies, reply) = command(|actor, _| {
            if let Some(policies) = policies {
                actor.scheduler.set_policies(policies);
            }
        });
        let swap = |actor: &mut SchedulerActor, now| {
            actor.batch.extend(batch);
            match &mut actor.between_rounds {
                Some(waiting) => waiting.push(set_policies),
                None => set_policies(actor, now),
            }
        };
        _ = self.commands.send(Box::new(swap)).await;
        self.once_stored(reply)
    }

    /// Stores a gate's `changes`, and tells the scheduler what became of its operations. Even with
    /// neither, success shows that this daemon still leads.
    pub(crate) async fn store(
        &self,
        changes: Vec<GatewayChange>,
        reports: Vec<OperationStatus>,
    ) -> Result<(), RequestError> {
        let mut batch = Batch::default();
        changes.into_iter().for_each(|change| batch.add_gateway_change(change));
        self.run(move |actor, now| {
            actor.batch.extend(batch);
            reports.iter().for_each(|report| actor.scheduler.handle_operation_update(now, report));
        })
        .await
    }

    /// Lets the reservation policies use a framework's offers.
    pub(crate) async fn reserve(
        &self,
        request: ReserveOnOffers,
    ) -> Result<OfferOperations, RequestError> {
        let mut planner = self.reservation_planner.clone().lock_owned().await;
        let (round, snapshot, telemetry) = self
            .run(|actor, now| {
                let (round, snapshot) = actor.scheduler.prepare_reservations(now, request);
                (round, snapshot, actor.telemetry.clone())
            })
            .await?;
        let (plan, _turn) =
            blocking(move || (telemetry.run_round(&mut planner, snapshot), planner)).await?;
        self.run(|actor, now| actor.scheduler.commit_reservations(now, round, plan)).await
    }

    /// The roles in which frameworks should do that.
    pub(crate) fn reservation_roles(&self) -> watch::Receiver<BTreeSet<String>> {
        self.lending.clone()
    }

    /// All of the stored state.
    pub(crate) async fn read_store(&self) -> Result<Entries, RequestError> {
        let (sender, reply) = oneshot::channel();
        let read = move |store: &mut dyn Store| {
            if !sender.is_closed() {
                _ = sender.send(store.read());
            }
        };
        self.run(|actor, _| actor.after_commit.push(Box::new(read))).await?;
        reply.await.map_err(|_| self.gone())?.map_err(RequestError::unavailable)
    }

    /// Whether the daemon has stopped leading, or can store no more.
    pub(crate) fn has_stopped(&self) -> bool {
        self.commands.is_closed() || self.failure.get().is_some()
    }

    async fn once_stored<T>(&self, reply: Reply<T>) -> Result<T, RequestError> {
        let (result, stored) = reply.await.map_err(|_| self.gone())?;
        stored.await.map_err(|_| self.gone())?;
        Ok(result)
    }

    fn gone(&self) -> RequestError {
        RequestError::Unavailable(match self.failure.get() {
            Some(cause) => format!("the state could not be stored: {cause}"),
            None => "the daemon stopped leading before it could answer".to_owned(),
        })
    }
}

fn command<T: Send + 'static>(
    work: impl FnOnce(&mut SchedulerActor, Timestamp) -> T + Send + 'static,
) -> (Command, Reply<T>) {
    let (sender, reply) = oneshot::channel();
    let command = move |actor: &mut SchedulerActor, now| {
        let (release, stored) = oneshot::channel();
        _ = sender.send((work(actor, now), stored));
        actor.after_commit.push(Box::new(|_| _ = release.send(())));
    };
    (Box::new(command), reply)
}

impl SchedulerActor {
    pub(super) fn start(
        daemon: &Daemon,
        scheduler: Scheduler,
        store: Box<dyn Store>,
    ) -> Result<(Self, Handle)> {
        let (sender, commands) = mpsc::channel(MAX_COMMANDS);
        let lending = watch::Sender::default();
        let handle = Handle {
            commands: sender,
            failure: Arc::default(),
            lending: lending.subscribe(),
            reservation_planner: Arc::default(),
        };
        let (snapshots, plans) = start_planner(daemon.telemetry.clone())?;
        let actor = Self {
            scheduler,
            master: None,
            batch: Batch::default(),
            after_commit: Vec::new(),
            after_commit_bytes: 0,
            client: daemon.client.clone(),
            link: None,
            caller: None,
            subscribing: None,
            commands,
            between_rounds: None,
            snapshots,
            plans,
            store_writer: StoreWriter::start(
                store,
                handle.failure.clone(),
                daemon.store_heartbeat.clone(),
            )?,
            telemetry: daemon.telemetry.clone(),
            heartbeat: daemon.heartbeat.clone(),
            arrivals: HashMap::new(),
            gateway: daemon.gateway.as_ref().map(|it| it.url.clone()),
            lending,
        };
        Ok((actor, handle))
    }

    /// Starts subscribing.
    pub(super) fn connect(&mut self) {
        self.link = Some(haggle_client::connect(self.client.clone()));
    }

    /// Runs until something that it depends on fails.
    pub(super) async fn run(&mut self) -> anyhow::Error {
        let mut updates = Vec::new();
        loop {
            self.flush(clock::now());
            self.heartbeat.beat();
            let until_due = self.scheduler.poll_timeout().map(|due| due.since(clock::now()));
            let wait = until_due.unwrap_or(Duration::MAX).min(heartbeat::INTERVAL);
            // Every event and command adds to the journal, so none is taken while that is full.
            let has_room = !self.store_writer.is_full();
            let link = async {
                match &mut self.link {
                    Some(link) => link.recv_many(&mut updates, MAX_EVENTS_AT_ONCE).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                error = self.store_writer.failed() => return error,
                count = link, if has_room => match count {
                    0 => return RequestError::Unavailable("the link to the master has stopped".to_owned()).into(),
                    _ => updates.drain(..).for_each(|update| self.handle_update(clock::now(), update)),
                },
                plan = self.plans.recv() => match plan {
                    Some(plan) => self.handle_plan(clock::now(), plan),
                    None => return RequestError::Unavailable("the thread that runs rounds has stopped".to_owned()).into(),
                },
                Some(command) = self.commands.recv(), if has_room => command(self, clock::now()),
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    /// Waits for the journal to let go of the store. Tasks are left running.
    pub(super) async fn finish(mut self) {
        self.link = None;
        self.commands.close();
        self.heartbeat.end();
        self.telemetry.metrics.subscribed.set(0);
        self.store_writer.finish().await;
    }

    fn handle_update(&mut self, now: Timestamp, update: Update) {
        match update {
            Update::Subscribing(answer) => self.subscribing = Some(answer),
            Update::Connected(master, caller) => {
                // Spark's driver follows ZooKeeper by itself, but not a redirect. It needs no
                // password, since masters let anyone read their nodes.
                self.scheduler.set_master_url(match (&self.gateway, &self.client.masters) {
                    (Some(gateway), _) => gateway.clone(),
                    (None, Masters::Elected(address)) => format!("mesos://{address}"),
                    (None, Masters::Listed(_)) => format!("mesos://{}", master.authority()),
                });
                (self.master, self.caller) = (Some(master), Some(caller));
            }
            Update::Event(event) => {
                self.log_event(&event);
                let lost = event
                    .failure
                    .iter()
                    .filter(|it| it.executor_id.is_none())
                    .flat_map(|it| &it.agent_id);
                lost.for_each(|agent| self.telemetry.decision_history().forget_agent(agent));
                let offers = event.offers.iter().flat_map(|it| &it.offers);
                self.arrivals.extend(offers.map(|offer| (offer.id.clone(), Instant::now())));
                event.rescind.iter().for_each(|it| _ = self.arrivals.remove(&it.offer_id));
                self.scheduler.handle_event(now, *event);
            }
            Update::Disconnected(reason) => {
                let reason = text::one_line(&reason, 500);
                self.telemetry.warn(format!("not subscribed: {reason}"));
                self.caller = None;
                self.arrivals.clear();
                self.scheduler.handle_disconnect(reason);
            }
        }
    }

    fn handle_plan(&mut self, now: Timestamp, plan: Plan) {
        // A rescind that has already arrived must be seen before the plan is acted on.
        for _ in 0..MAX_EVENTS_AT_ONCE {
            let Some(Ok(update)) = self.link.as_mut().map(mpsc::Receiver::try_recv) else { break };
            self.handle_update(now, update);
        }
        self.scheduler.handle_plan(now, plan);
        for command in self.between_rounds.take().unwrap_or_default() {
            command(self, now);
        }
    }

    /// Hands the scheduler's output to the journal, and its next round to the judge.
    fn flush(&mut self, now: Timestamp) {
        let subscribing =
            self.subscribing.take_if(|_| *self.scheduler.connection() != ConnectionState::Removed);
        if subscribing.is_some()
            && let Some(uuid) = random_uuid()
        {
            self.scheduler.assign_id(uuid.into());
        }
        let output = self.scheduler.poll_output(now);
        self.telemetry
            .metrics
            .subscribed
            .set((*self.scheduler.connection() == ConnectionState::Up).into());
        for decision in &output.decisions {
            for (operation, (kind, resources)) in decision
                .operations
                .iter()
                .filter_map(|it| Some((it.id.as_ref()?, OperationKind::of(it)?)))
            {
                let agent = decision.offer.agent().hostname.as_str();
                tracing::info!(
                    operation = operation.value.as_str(),
                    agent,
                    resources = spell(resources),
                    "asking to {}",
                    kind.name()
                );
            }
        }
        for offer in &output.unusable {
            self.arrivals.remove(&offer.id);
            self.telemetry
                .warn(format!("declined an unusable offer: {}", text::one_line(&offer.cause, 500)));
        }
        // Through the journal, so that a deposed leader cannot take the subscription back.
        if let Some(answer) = subscribing {
            let framework = self.scheduler.framework_info();
            self.after_commit.push(Box::new(|_| _ = answer.send(framework)));
        }
        self.send(output.declines, output.calls_after_store);
        let roles = self.scheduler.reservation_roles();
        self.lending.send_if_modified(|old| {
            *old != roles && {
                *old = roles;
                true
            }
        });
        self.observe(output.decisions);
        self.store_writer.write(
            output.changes,
            mem::take(&mut self.batch),
            mem::take(&mut self.after_commit),
            mem::take(&mut self.after_commit_bytes),
        );

        if let Some(snapshot) = self.scheduler.poll_round(now) {
            self.between_rounds = Some(Vec::new());
            _ = self.snapshots.send(snapshot);
        }
    }

    fn send(&mut self, declines: Vec<Call>, calls: Vec<Call>) {
        let Some(caller) = self.caller.clone() else { return };
        declines.iter().for_each(|call| caller.send(call));
        if !calls.is_empty() {
            self.after_commit_bytes += calls.iter().map(call::encoded_len).sum::<usize>();
            let send = move |_: &mut dyn Store| calls.iter().for_each(|call| caller.send(call));
            self.after_commit.insert(0, Box::new(send));
        }
    }

    fn observe(&mut self, decisions: Vec<Decision>) {
        if decisions.is_empty() {
            return;
        }
        let (telemetry, mut accepted) = (self.telemetry.clone(), Vec::new());
        let answers = telemetry.metrics.answers.clone();
        let answered = move |arrival: Instant| answers.observe(arrival.elapsed().as_secs_f64());
        for decision in &decisions {
            let Some(arrival) = self.arrivals.remove(decision.offer.id()) else { continue };
            match decision.outcome {
                Ok(_) => accepted.push(arrival),
                Err(_) => answered(arrival),
            }
        }
        // Decisions must not fill the journal, or a stalled store would stop the declines too.
        if self.store_writer.is_half_full() {
            telemetry.metrics.count(&decisions);
            telemetry.warn("the store is behind, so decisions go unlogged".to_owned());
            return;
        }
        self.after_commit_bytes += size::of_decisions(&decisions);
        self.after_commit.push(Box::new(move |_| {
            accepted.into_iter().for_each(answered);
            telemetry.decided(decisions);
        }));
    }

    fn log_event(&mut self, event: &Event) {
        if let Some((subscribed, master)) = event.subscribed.as_ref().zip(self.master.as_ref()) {
            self.telemetry.start_afresh();
            tracing::info!(
                framework = subscribed.framework_id.value.as_str(),
                "subscribed to {}",
                master.authority()
            );
        }
        if let Some(update) = &event.update {
            let (task, state) =
                (update.status.task_id.value.as_str(), update.status.state().as_str_name());
            match update.status.uuid.is_some()
                || update.status.message.is_some() && state != "TASK_RUNNING"
            {
                true => tracing::info!(task, "{state}"),
                false => tracing::debug!(task, "{state}"),
            }
        }
    }
}

/// The thread ends when the core does.
fn start_planner(
    telemetry: Telemetry,
) -> Result<(threads::Sender<Snapshot>, mpsc::UnboundedReceiver<Plan>)> {
    let (snapshots, incoming) = threads::channel();
    let (outgoing, plans) = mpsc::unbounded_channel();
    thread::Builder::new().name("judge".to_owned()).stack_size(haggle_sandbox::STACK_SIZE).spawn(
        move || {
            let mut planner = Planner::default();
            for snapshot in incoming {
                _ = outgoing.send(telemetry.run_round(&mut planner, snapshot));
            }
        },
    )?;
    Ok((snapshots, plans))
}
