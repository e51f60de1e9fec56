//! The tokio task that serves one framework, and does the I/O for its [`FrameworkProxy`].
//!
//! A session has two sides: the *upstream*, a subscription at the master, and the *downstream*, the
//! connection to the framework's scheduler. They come and go independently.
//!
//! - When the master is lost, haggle subscribes again. The scheduler sees only that its offers are
//!   rescinded.
//! - When the scheduler has gone, haggle unsubscribes. Once the framework's own failover timeout has
//!   passed, haggle subscribes again in order to tear the framework down.
//!
//! This file has the event loop. [`calls`] handles the scheduler's calls and their responses, [`events`]
//! sends it events, [`lifecycle`] handles a side's coming or going, and [`resubscribe`] subscribes again.

mod calls;
mod events;
mod lifecycle;
mod ownership;
mod resubscribe;
mod view;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use haggle_client::Backoff;
use haggle_engine::proxy::{FilterResult, FrameworkProxy};
use haggle_engine::{OfferOperations, Planner};
use haggle_mesos::{DecodeError, Raw};
use haggle_model::Timestamp;
use haggle_util::{RequestError, clock};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use self::calls::PendingCalls;
pub(crate) use self::lifecycle::FAILED_OVER;
use self::lifecycle::{SessionState, Teardown};
use self::resubscribe::ResubscribeOutcome;
use crate::context::Context;
use crate::mailbox::{Control, Downstream, Inbox};
use crate::upstream::{Upstream, UpstreamEvent};

/// How often haggle sends the scheduler a heartbeat of its own while there is no master to send one.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The wait before a session that has failed starts again.
const RESTART_DELAY: Duration = Duration::from_secs(1);

/// The state of the tokio task that serves one framework.
pub(crate) struct Session {
    context: Arc<Context>,
    proxy: FrameworkProxy,
    state: SessionState,
    teardown: Teardown,

    /// The connection to the scheduler, unless the scheduler has gone.
    downstream: Option<Downstream>,
    /// The master's latest SUBSCRIBED event. It is `None` until the session's first subscription.
    subscribed_event: Option<Raw>,
    /// Whether the scheduler is waiting to be sent SUBSCRIBED.
    owes_subscribed_event: bool,
    pending_calls: PendingCalls,

    /// The subscription at the master, if there is one.
    upstream: Option<Upstream>,
    /// Why there is no subscription, if that is because of a failure.
    upstream_error: Option<String>,
    /// The attempt to subscribe again, if one is under way. There is never more than one.
    resubscription: JoinSet<ResubscribeOutcome>,
    backoff: Backoff,
    /// When the latest subscription, or attempt at one, began.
    last_attempt_at: Instant,

    /// The framework's policy instances. It is `None` while a round is using them.
    planner: Option<Box<Planner>>,
    /// The rounds and reservation requests that are running outside the session's tokio task.
    background: JoinSet<BackgroundResult>,
}

/// Why a session has ended.
pub(crate) enum SessionEnd {
    /// The framework has been removed from the stored state.
    FrameworkForgotten,
    /// The daemon has stopped leading, or its store has failed.
    CannotStore,
}

/// The result of work that ran outside the session's tokio task.
enum BackgroundResult {
    /// A round has filtered offers, and gives the planner back.
    Round { planner: Box<Planner>, result: Box<FilterResult> },
    /// The reservation manager has chosen its operations on the framework's offers.
    Reservations(Result<OfferOperations, RequestError>),
}

impl Session {
    pub(crate) fn new(context: Arc<Context>, proxy: FrameworkProxy) -> Self {
        Self {
            context,
            proxy,
            state: SessionState::Active,
            teardown: Teardown::default(),
            downstream: None,
            subscribed_event: None,
            owes_subscribed_event: false,
            pending_calls: PendingCalls::default(),
            upstream: None,
            upstream_error: None,
            resubscription: JoinSet::new(),
            backoff: Backoff::default(),
            last_attempt_at: Instant::now(),
            planner: Some(Box::default()),
            background: JoinSet::new(),
        }
    }

    /// Runs the session to its end.
    ///
    /// After an error or a panic, the session is restarted. Otherwise its mailbox would stay registered with
    /// no reader, and the framework could not subscribe again.
    pub(crate) async fn run(mut self, inbox: &mut Inbox) -> SessionEnd {
        loop {
            let why = match AssertUnwindSafe(self.event_loop(inbox)).catch_unwind().await {
                Ok(Ok(())) => break,
                _ if self.context.daemon.store.has_stopped() => return SessionEnd::CannotStore,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it panicked".to_owned(),
            };
            let framework = self.framework_id();
            tracing::error!(framework, "a framework's session has failed, and starts again: {why}");
            self = self.restarted();
            tokio::time::sleep(RESTART_DELAY).await;
        }
        let id = self.proxy.id().clone();
        if self.context.daemon.store.commit(self.proxy.forget()).await.is_err() {
            return SessionEnd::CannotStore;
        }
        tracing::info!(framework = id.value.as_str(), "forgot a framework");
        SessionEnd::FrameworkForgotten
    }

    /// Returns a new session for the same framework, as a restart of the daemon would create it.
    fn restarted(self) -> Self {
        let Self { context, proxy, .. } = self;
        let proxy = context.new_proxy(
            proxy.id().clone(),
            proxy.registration().clone(),
            proxy.allocations().clone(),
        );
        Self::new(context, proxy)
    }

    /// Handles one input at a time, until the framework is to be forgotten.
    async fn event_loop(&mut self, inbox: &mut Inbox) -> Result<(), RequestError> {
        let mut policy_set = self.context.daemon.policy_set.clone();
        let mut reservation_interest = self.context.daemon.reservations.interest();
        let mut orders = self.context.daemon.queues.orders();
        let mut cluster = self.context.daemon.cluster.clone();
        self.start(inbox).await?;
        self.proxy.set_policies(policy_set.borrow_and_update().clone());
        self.proxy
            .set_reservation_interest(clock::now(), &reservation_interest.borrow_and_update());
        self.proxy.set_orders(&orders.borrow_and_update());
        let mut heartbeat = tokio::time::interval(HEARTBEAT_INTERVAL);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);

        loop {
            self.flush(clock::now()).await?;
            self.advance_lifecycle(clock::now());
            if self.state == SessionState::Finished {
                return Ok(());
            }
            let wait = self.time_to_next_deadline();
            let takes_calls = self.has_room_for_calls();
            let has_master = self.upstream.is_some();
            let from_master = OptionFuture::from(self.upstream.as_mut().map(Upstream::next));
            let outbox = self.downstream.as_ref().map(|downstream| &downstream.outbox);
            let scheduler_gone = OptionFuture::from(outbox.map(|outbox| outbox.closed()));
            tokio::select! {
                Some(control) = inbox.control.recv() => self.handle_control(control).await?,
                Some(call) = inbox.calls.recv(), if takes_calls => self.handle_call(call).await?,
                Some(result) = from_master => match result {
                    Ok(event) => self.handle_upstream(event).await?,
                    Err(error) => self.lose_upstream(&error.to_string()),
                },
                Some(()) = scheduler_gone => self.handle_departure(Duration::ZERO),
                Some(joined) = self.resubscription.join_next() => {
                    self.handle_resubscription(joined.map_err(RequestError::unavailable)?).await?;
                }
                Some(joined) = self.background.join_next() => {
                    self.handle_background_result(joined.map_err(RequestError::unavailable)?)?;
                }
                Ok(()) = policy_set.changed() => {
                    self.proxy.set_policies(policy_set.borrow_and_update().clone());
                }
                Ok(()) = reservation_interest.changed() => {
                    self.proxy.set_reservation_interest(clock::now(), &reservation_interest.borrow_and_update());
                }
                Ok(()) = orders.changed() => self.proxy.set_orders(&orders.borrow_and_update()),
                Ok(()) = cluster.changed(), if self.proxy.depends_on_cluster() => {}
                _ = heartbeat.tick(), if !has_master => self.send_heartbeat(),
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    /// Handles the SUBSCRIBE that started this session. After a restart there is none, so the framework is
    /// resumed from the stored state.
    async fn start(&mut self, inbox: &mut Inbox) -> Result<(), RequestError> {
        // Take and release the registry's lock, to wait for the new scheduler: `Gateway::register` holds
        // that lock until the scheduler is in the inbox.
        drop(self.context.registry());
        match inbox.control.try_recv() {
            Ok(Control::Subscribed(scheduler)) => self.handle_new_scheduler(*scheduler).await?,
            _ => self.resume(),
        }
        Ok(())
    }

    /// How long the event loop may sleep if no input arrives.
    fn time_to_next_deadline(&self) -> Duration {
        let deadlines = [self.proxy.poll_timeout(), self.teardown_wakeup()];
        match deadlines.into_iter().flatten().min() {
            Some(deadline) => deadline.since(clock::now()).min(HEARTBEAT_INTERVAL),
            None => HEARTBEAT_INTERVAL,
        }
    }

    async fn handle_control(&mut self, control: Control) -> Result<(), RequestError> {
        match control {
            Control::Subscribed(scheduler) => self.handle_new_scheduler(*scheduler).await?,
            Control::RepeatedSubscribe(registration, reason) => {
                self.handle_repeated_subscribe(*registration, reason);
            }
            Control::Deactivate(driver) => {
                if self.is_own_driver(&driver) {
                    self.proxy.handle_deactivation();
                }
            }
            Control::Inspect(reply) => _ = reply.send(self.view()),
        }
        Ok(())
    }

    async fn handle_upstream(&mut self, event: UpstreamEvent) -> Result<(), RequestError> {
        match event {
            UpstreamEvent::Event(event, raw) => {
                if let Some(error) = event.error {
                    return self.handle_master_error(&raw, &error.message).await;
                }
                let result = self.proxy.handle_event(clock::now(), *event, raw);
                self.resubscribe_if_garbled(result);
            }
            UpstreamEvent::CallResponse(id, response) => self.handle_call_response(id, response),
        }
        Ok(())
    }

    fn handle_background_result(&mut self, result: BackgroundResult) -> Result<(), RequestError> {
        match result {
            BackgroundResult::Round { planner, result } => {
                self.planner = Some(planner);
                let result = self.proxy.handle_filter_result(clock::now(), *result);
                self.resubscribe_if_garbled(result);
            }
            BackgroundResult::Reservations(operations) => {
                self.proxy.handle_offer_operations(clock::now(), operations?);
            }
        }
        Ok(())
    }

    /// Drops the subscription if the proxy could not decode or edit one of its messages. A new
    /// subscription voids whatever that message offered.
    fn resubscribe_if_garbled(&mut self, result: Result<(), DecodeError>) {
        if let Err(error) = result {
            self.lose_upstream(&format!("a message is garbled: {error}"));
        }
    }

    /// Does all that the proxy asks for.
    async fn flush(&mut self, now: Timestamp) -> Result<(), RequestError> {
        self.carry_out_output(now).await?;
        while let Some(request) = self.proxy.poll_grants(now) {
            let grants = self.context.daemon.queues.grant(request).await?;
            let result = self.proxy.handle_grants(now, grants);
            self.resubscribe_if_garbled(result);
            self.carry_out_output(now).await?;
        }
        self.proxy.set_cluster(now, &self.context.daemon.cluster.borrow());
        self.start_background_work(now);
        Ok(())
    }

    /// Carries out the proxy's output. Changes are stored before any call or event is sent.
    async fn carry_out_output(&mut self, now: Timestamp) -> Result<(), RequestError> {
        let output = self.proxy.poll_output(now);
        if !output.changes.is_empty() {
            self.context.daemon.store.commit(output.changes).await?;
        }
        if !output.operation_updates.is_empty() {
            self.context.daemon.reservations.report_operations(output.operation_updates).await?;
        }

        for id in output.answered_locally {
            self.pending_calls.reply_accepted(id);
        }
        if let Some(upstream) = &mut self.upstream {
            for (call, id) in output.calls {
                upstream.send(call, id);
            }
            self.send_subscribed_if_owed();
        } else {
            self.answer_calls_without_master();
        }
        for event in &output.events {
            self.send_event(event);
        }
        self.context.daemon.observer.add_decisions(output.decisions);
        if !output.answers.is_empty() {
            self.context.daemon.observer.add_answers(self.proxy.id(), output.answers);
        }
        Ok(())
    }

    /// Starts any reservation request and any round that the proxy asks for.
    fn start_background_work(&mut self, now: Timestamp) {
        if let Some(request) = self.proxy.poll_reservations() {
            let reservations = self.context.daemon.reservations.clone();
            self.background.spawn(async move {
                BackgroundResult::Reservations(reservations.reserve(request).await)
            });
        }
        if let Some(request) = self.proxy.poll_round(now) {
            let mut planner = self.planner.take().unwrap_or_default();
            let observer = self.context.daemon.observer.clone();
            self.background.spawn_blocking(move || {
                let result = Box::new(observer.run_round(&mut planner, request));
                BackgroundResult::Round { planner, result }
            });
        }
    }

    /// The framework's id, for the log.
    fn framework_id(&self) -> &str {
        self.proxy.id().value.as_str()
    }
}
