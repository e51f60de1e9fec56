//! One framework's task: its gate, with the master on one side and the framework on the other.
//!
//! The two sides come and go independently. A lost master is found again without the framework
//! noticing more than rescinded offers. A framework that has gone is torn down once its own
//! failover timeout has passed; until then haggle is not subscribed for it.

mod lifecycle;
mod resubscribe;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use haggle_api::FrameworkView;
use haggle_client::{Backoff, CallResponse};
use haggle_engine::proxy::{CallId, Driver, FilterResult, FrameworkProxy, Registration};
use haggle_engine::{OfferOperations, Planner};
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::scheduler::{Call, event};
use haggle_mesos::v0::Outgoing;
use haggle_mesos::{DecodeError, Raw, recordio, utf8};
use haggle_model::Timestamp;
use haggle_util::{RequestError, clock};
use http::StatusCode;
use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub(super) use self::lifecycle::FAILED_OVER;
use self::lifecycle::{Ending, Teardown};
use self::resubscribe::SubscribeOutcome;
use super::Gateway;
use super::outbox::Outbox;
use super::upstream::{Opened, Upstream, UpstreamEvent};

/// Past so many calls, or bytes, that the master has not answered, no more are taken.
const MAX_BACKLOG: (usize, usize) = (1024, 32 << 20);
/// How often a framework hears from haggle while there is no master to hear from.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The wait before a session that has failed starts again.
const RESTART_DELAY: Duration = Duration::from_secs(1);

pub(super) enum Control {
    Arrive(Box<Arrival>),
    /// Its driver has sent SUBSCRIBE again, and whether that is after losing sight of haggle.
    Repeat(Box<Registration>, bool),
    Deactivate(Driver),
    Inspect(oneshot::Sender<FrameworkView>),
}

/// A framework that has subscribed, and that the master has accepted.
pub(super) struct Arrival {
    pub(super) registration: Registration,
    pub(super) opened: Opened,
    pub(super) downstream: Downstream,
}

/// The connection that takes events to the framework.
pub(super) struct Downstream {
    pub(super) outbox: Outbox,
    /// With v1, what its calls must quote.
    pub(super) stream_id: Option<String>,
}

/// A call that claims to be the framework's.
pub(super) struct Incoming {
    pub(super) from: Sender,
    pub(super) call: Call,
    pub(super) raw: Raw,
    pub(super) reply: Option<oneshot::Sender<CallResponse>>,
}

pub(super) enum Sender {
    Stream { id: Option<String>, authorization: Option<String> },
    Driver(Driver),
}

/// Work that has been done away from the session's task.
enum Done {
    Round(Box<(Planner, FilterResult)>),
    Reservations(Result<OfferOperations, RequestError>),
}

pub(super) struct Session {
    gateway: Arc<Gateway>,
    proxy: FrameworkProxy,
    downstream: Option<Downstream>,
    upstream: Option<Upstream>,
    /// At most one try at a new link.
    attempt: JoinSet<SubscribeOutcome>,
    backoff: Backoff,
    subscribed_at: Instant,
    /// Why there is no link.
    trouble: Option<String>,
    /// The last SUBSCRIBED, and whether the framework has yet to hear it.
    subscribed: Option<Raw>,
    unannounced: bool,
    ending: Ending,
    teardown: Teardown,
    /// `None` while a round has it.
    planner: Option<Planner>,
    work: JoinSet<Done>,
    /// The calls that have had no answer: their types, and who waits for it.
    awaited: HashMap<CallId, (Type, Option<oneshot::Sender<CallResponse>>)>,
    last_call_id: CallId,
}

impl Session {
    pub(super) fn new(gateway: Arc<Gateway>, proxy: FrameworkProxy) -> Self {
        Self {
            gateway,
            proxy,
            downstream: None,
            upstream: None,
            attempt: JoinSet::new(),
            backoff: Backoff::default(),
            subscribed_at: Instant::now(),
            trouble: None,
            subscribed: None,
            unannounced: false,
            ending: Ending::No,
            teardown: Teardown::default(),
            planner: Some(Planner::default()),
            work: JoinSet::new(),
            awaited: HashMap::new(),
            last_call_id: 0,
        }
    }

    /// Runs until the framework is forgotten, or the daemon can store no more.
    pub(super) async fn run(
        mut self,
        mut controls: mpsc::Receiver<Control>,
        mut calls: mpsc::Receiver<Incoming>,
    ) {
        loop {
            let outcome =
                AssertUnwindSafe(self.serve(&mut controls, &mut calls)).catch_unwind().await;
            let why = match outcome {
                Ok(Ok(())) => break,
                _ if self.gateway.daemon.store.has_stopped() => return,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it panicked".to_owned(),
            };
            // Its mailbox stays in the registry, so with no session its framework would be locked out.
            let framework = self.proxy.id().value.as_str();
            tracing::error!(framework, "a framework's session has failed, and starts again: {why}");
            self = self.restarted();
            tokio::time::sleep(RESTART_DELAY).await;
        }
        let (gateway, id) = (self.gateway, self.proxy.id().clone());
        if gateway.daemon.store.commit(self.proxy.forget()).await.is_ok() {
            tracing::info!(framework = id.value.as_str(), "forgot a framework");
            gateway.remove(&id);
            while let Ok(control) = controls.try_recv() {
                if let Control::Arrive(arrival) = control {
                    gateway.register(*arrival);
                }
            }
        }
    }

    /// A new session for the same framework, as after a restart of the daemon.
    fn restarted(self) -> Self {
        let Self { gateway, proxy, .. } = self;
        let proxy = gateway.new_proxy(
            proxy.id().clone(),
            proxy.registration().clone(),
            proxy.allocations().clone(),
        );
        Self::new(gateway, proxy)
    }

    async fn serve(
        &mut self,
        controls: &mut mpsc::Receiver<Control>,
        calls: &mut mpsc::Receiver<Incoming>,
    ) -> Result<(), RequestError> {
        let (mut policy_set, mut reservation_interest) =
            (self.gateway.daemon.policy_set.clone(), self.gateway.daemon.reservations.interest());
        // A new framework's arrival is in the mailbox by the time that the registry is free.
        drop(self.gateway.registry());
        match controls.try_recv() {
            Ok(Control::Arrive(arrival)) => self.arrive(*arrival).await?,
            _ => self.resume(),
        }
        self.proxy.set_policies(policy_set.borrow_and_update().clone());
        self.proxy
            .set_reservation_interest(clock::now(), &reservation_interest.borrow_and_update());
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            self.flush(clock::now()).await?;
            self.reconcile_subscription(clock::now());
            if self.ending == Ending::Done {
                return Ok(());
            }
            let due = self.proxy.poll_timeout().into_iter().chain(self.next_deadline()).min();
            let wait = due.map_or(HEARTBEAT, |due| due.since(clock::now()).min(HEARTBEAT));
            let has_room = self.has_room();
            tokio::select! {
                Some(control) = controls.recv() => self.handle_control(control).await?,
                Some(incoming) = calls.recv(), if has_room => self.take(incoming).await?,
                Some(event) = OptionFuture::from(self.upstream.as_mut().map(Upstream::next)) => match event {
                    Ok(event) => self.evaluate(event).await?,
                    Err(error) => self.lose_upstream(Some(error.to_string())),
                },
                Some(()) = OptionFuture::from(self.downstream.as_ref().map(|downstream| downstream.outbox.closed())) => self.depart(Duration::ZERO),
                Some(attempt) = self.attempt.join_next() => self.conclude(attempt.map_err(RequestError::unavailable)?).await?,
                Some(done) = self.work.join_next() => self.finish(done.map_err(RequestError::unavailable)?)?,
                Ok(()) = policy_set.changed() => self.proxy.set_policies(policy_set.borrow_and_update().clone()),
                Ok(()) = reservation_interest.changed() => self.proxy.set_reservation_interest(clock::now(), &reservation_interest.borrow_and_update()),
                _ = heartbeat.tick(), if self.upstream.is_none() => self.deliver(&self.own(&haggle_mesos::event::of(event::Type::Heartbeat))),
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    async fn handle_control(&mut self, control: Control) -> Result<(), RequestError> {
        match control {
            Control::Arrive(arrival) => self.arrive(*arrival).await?,
            Control::Repeat(registration, afresh) => self.repeat(*registration, afresh),
            Control::Deactivate(driver) if self.is_own(&driver) => self.proxy.handle_deactivation(),
            Control::Deactivate(_) => {}
            Control::Inspect(reply) => _ = reply.send(self.view()),
        }
        Ok(())
    }

    fn view(&self) -> FrameworkView {
        let (info, registration) = (self.proxy.info(), self.proxy.registration());
        let (tasks, used) = self.proxy.running();
        let (offers, offered) = self.proxy.outstanding();
        let rule = self.proxy.effective_rule();
        let mut view = FrameworkView {
            id: self.proxy.id().to_string(),
            name: info.name.to_string(),
            roles: info.all_roles(),
            principal: info.principal.as_ref().map(Into::into),
            protocol: if registration.driver.is_some() { "v0" } else { "v1" }.to_owned(),
            connected: self.downstream.is_some(),
            teardown: registration.deadline.map(clock::rfc3339),
            trouble: self.trouble.clone(),
            rule: rule.map(|rule| rule.number),
            caps: rule.map(|rule| rule.job.caps).unwrap_or_default(),
            tasks,
            used,
            offers,
            offered,
            suppressed: registration.suppressed.iter().cloned().collect(),
        };
        if self.ending == Ending::Superseded {
            view.teardown = None;
            view.trouble = Some("another scheduler has taken it over".to_owned());
        }
        view
    }

    async fn take(
        &mut self,
        Incoming { from, call, raw, reply }: Incoming,
    ) -> Result<(), RequestError> {
        let answer = match (self.authenticate(&from), call.r#type()) {
            (Err(refusal), _) => refusal,
            (Ok(()), Type::Accept) if call.accept.is_none() => {
                (StatusCode::BAD_REQUEST, "Expecting 'accept' to be present")
            }
            (Ok(()), Type::Decline) if call.decline.is_none() => {
                (StatusCode::BAD_REQUEST, "Expecting 'decline' to be present")
            }
            (Ok(()), Type::Teardown) => {
                self.teardown.is_requested = true;
                self.proxy.handle_departure(clock::now());
                self.flush(clock::now()).await?;
                (StatusCode::ACCEPTED, "")
            }
            (Ok(()), Type::UpdateFramework) if self.upstream.is_none() && reply.is_some() => {
                (StatusCode::SERVICE_UNAVAILABLE, "haggle has lost the master")
            }
            (Ok(()), _) => {
                self.forward(call, raw, reply);
                return Ok(());
            }
        };
        _ = reply.map(|reply| reply.send(CallResponse { status: answer.0, body: answer.1.into() }));
        Ok(())
    }

    /// Hands a call to the gate. A driver's has no `reply`, since a driver waits for none.
    fn forward(&mut self, call: Call, raw: Raw, reply: Option<oneshot::Sender<CallResponse>>) {
        self.last_call_id += 1;
        self.awaited.insert(self.last_call_id, (call.r#type(), reply));
        self.proxy.handle_call(call, raw, Some(self.last_call_id));
    }

    /// A call goes to the master with the subscription's credentials, so it must have them itself.
    fn authenticate(&self, from: &Sender) -> Result<(), (StatusCode, &'static str)> {
        let same = |a: &Option<String>, b: &Option<String>| {
            a.is_some() == b.is_some()
                && a.iter().zip(b).all(|(a, b)| a.as_bytes().ct_eq(b.as_bytes()).into())
        };
        match (from, &self.downstream) {
            (Sender::Driver(driver), Some(_)) if self.is_own(driver) => Ok(()),
            (
                Sender::Stream { id, authorization },
                Some(Downstream { stream_id: own @ Some(_), .. }),
            ) => {
                let earned = &self.proxy.registration().authorization;
                match (earned.is_none() || same(authorization, earned), same(id, own)) {
                    (false, _) => Err((
                        StatusCode::UNAUTHORIZED,
                        "These are not the subscription's credentials",
                    )),
                    (_, false) => Err((
                        StatusCode::BAD_REQUEST,
                        "The 'Mesos-Stream-Id' header is missing, or not the framework's",
                    )),
                    _ => Ok(()),
                }
            }
            _ => Err((StatusCode::FORBIDDEN, "Framework is not subscribed")),
        }
    }

    async fn evaluate(&mut self, event: UpstreamEvent) -> Result<(), RequestError> {
        match event {
            UpstreamEvent::Event(event, raw) => match event.error {
                Some(error) => self.fail(&raw, &error.message).await?,
                None => {
                    let result = self.proxy.handle_event(clock::now(), *event, raw);
                    self.check(result);
                }
            },
            UpstreamEvent::CallResponse(call_id, answer) => self.handle_answer(call_id, answer),
        }
        Ok(())
    }

    fn handle_answer(&mut self, call_id: Option<CallId>, answer: CallResponse) {
        let kind = call_id.and_then(|call_id| self.awaited.get(&call_id)).map(|(kind, _)| *kind);
        let is_frameworks_mistake = answer.lost_subscription().is_none()
            && match (answer.status, kind) {
                // The gate has acted as if these had succeeded, so a refusal needs a new subscription.
                (_, None | Some(Type::Accept | Type::Decline | Type::Teardown)) => false,
                (StatusCode::FORBIDDEN, Some(kind)) => kind == Type::UpdateFramework,
                (status, _) => [StatusCode::BAD_REQUEST, StatusCode::CONFLICT].contains(&status),
            };
        let is_settled = answer.status.is_success() || is_frameworks_mistake;
        if let Some(call_id) = call_id {
            if let Some(reply) = self.awaited.get_mut(&call_id).and_then(|(_, reply)| reply.take())
            {
                _ = reply.send(answer.clone());
            }
            if is_settled {
                self.awaited.remove(&call_id);
                self.proxy.handle_answer(call_id, answer.status.is_success());
            }
        }
        match kind {
            _ if !is_settled => self.lose_upstream(Some(answer.refusal_of("a call").to_string())),
            Some(Type::Teardown) => self.ending = Ending::Done,
            Some(Type::UpdateFramework) if is_frameworks_mistake => self.refuse_update(&answer),
            _ => {}
        }
    }

    /// A master tells a driver of a refused UPDATE_FRAMEWORK by an error, unless the call was malformed.
    fn refuse_update(&mut self, answer: &CallResponse) {
        if self.proxy.registration().driver.is_some() && !answer.body.starts_with(b"Failed to ") {
            self.deliver(&self.own(&haggle_mesos::event::error(utf8::escape(&answer.body))));
        }
    }

    fn finish(&mut self, done: Done) -> Result<(), RequestError> {
        match done {
            Done::Reservations(operations) => {
                self.proxy.handle_offer_operations(clock::now(), operations?)
            }
            Done::Round(round) => {
                let (planner, filter_result) = *round;
                self.planner = Some(planner);
                let result = self.proxy.handle_filter_result(clock::now(), filter_result);
                self.check(result);
            }
        }
        Ok(())
    }

    /// Stores the gate's output and then sends it, and starts whatever work the gate has.
    async fn flush(&mut self, now: Timestamp) -> Result<(), RequestError> {
        let output = self.proxy.poll_output(now);
        if !output.changes.is_empty() {
            self.gateway.daemon.store.commit(output.changes).await?;
        }
        if !output.operation_updates.is_empty() {
            self.gateway.daemon.reservations.report_operations(output.operation_updates).await?;
        }
        if let Some(upstream) = &mut self.upstream {
            output.calls.into_iter().for_each(|(call, call_id)| upstream.send(call, call_id));
        }
        for (_, reply) in
            output.answered_locally.iter().filter_map(|call_id| self.awaited.remove(call_id))
        {
            accept(reply);
        }
        if self.upstream.is_none() {
            self.answer_without_master();
        } else if let Some(subscribed) = self.subscribed.clone().filter(|_| self.unannounced) {
            self.unannounced = false;
            self.deliver(&subscribed);
        }
        output.events.iter().for_each(|event| self.deliver(event));
        self.gateway.daemon.observer.add_decisions(output.decisions);

        if let Some(request) = self.proxy.poll_reservations() {
            let reservations = self.gateway.daemon.reservations.clone();
            self.work.spawn(async move { Done::Reservations(reservations.reserve(request).await) });
        }
        if let Some(filter_request) = self.proxy.poll_round(now) {
            let (mut planner, observer) =
                (self.planner.take().unwrap_or_default(), self.gateway.daemon.observer.clone());
            self.work.spawn_blocking(move || {
                let filter_result = observer.run_round(&mut planner, filter_request);
                Done::Round(Box::new((planner, filter_result)))
            });
        }
        Ok(())
    }

    /// Accepts the calls that wait for the next link, and fails those that were lost with the last.
    fn answer_without_master(&mut self) {
        let waiting: HashSet<CallId> = self.proxy.waiting_call_ids().collect();
        self.awaited.retain(|call_id, _| waiting.contains(call_id));
        for (_, reply) in self.awaited.values_mut() {
            accept(reply.take());
        }
    }

    fn deliver(&mut self, event: &Raw) {
        let Some(bytes) = self.frame(event) else { return };
        if self.downstream.as_ref().is_some_and(|downstream| !downstream.outbox.send(bytes)) {
            tracing::warn!(
                framework = self.proxy.id().value.as_str(),
                "a framework is not reading its events; disconnecting it"
            );
            self.hang_up(&self.own(&haggle_mesos::event::error("Framework disconnected")));
            self.depart(lifecycle::GRACE);
        }
    }

    /// Closes the line, with `error` as the last event.
    fn hang_up(&mut self, error: &Raw) {
        if let Some((bytes, downstream)) = self.frame(error).zip(self.downstream.take()) {
            downstream.outbox.finish(bytes);
        }
    }

    fn frame(&self, event: &Raw) -> Option<Bytes> {
        match &self.proxy.registration().driver {
            None => Some(recordio::encode(&event.bytes).into()),
            Some(Driver { pid, master, .. }) => {
                Some(Outgoing::event(event, self.proxy.id(), master).ok()??.request(master, pid))
            }
        }
    }

    fn own(&self, event: &haggle_mesos::proto::scheduler::Event) -> Raw {
        Raw::new(self.proxy.registration().events, event)
    }

    fn is_own(&self, driver: &Driver) -> bool {
        self.proxy
            .registration()
            .driver
            .as_ref()
            .is_some_and(|own| (&own.pid, own.peer) == (&driver.pid, driver.peer))
    }

    fn has_room(&self) -> bool {
        let (waiting, sent) = (
            self.proxy.backlog(),
            self.upstream.as_ref().map_or((0, 0), |upstream| upstream.backlog),
        );
        waiting.0 + sent.0 < MAX_BACKLOG.0 && waiting.1 + sent.1 < MAX_BACKLOG.1
    }

    /// A new subscription voids whatever was garbled.
    fn check(&mut self, result: Result<(), DecodeError>) {
        if let Err(error) = result {
            self.lose_upstream(Some(format!("a message is garbled: {error}")));
        }
    }
}

/// Tells whoever waits for a call's answer that it has been accepted.
fn accept(reply: Option<oneshot::Sender<CallResponse>>) {
    if let Some(reply) = reply {
        _ = reply.send(CallResponse { status: StatusCode::ACCEPTED, body: Bytes::new() });
    }
}
