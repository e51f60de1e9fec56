//! What a session does when its scheduler or its subscription comes or goes.

use std::time::Duration;

use haggle_engine::proxy::Registration;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Raw, call};
use haggle_model::{Timestamp, text};
use haggle_util::{RequestError, clock};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Session;
use crate::driver_connection;
use crate::mailbox::{NewScheduler, RepeatReason};
use crate::upstream::{AcceptedSubscription, Upstream};

/// The error that a master sends to a scheduler whose framework another scheduler has taken over.
pub(crate) const FAILED_OVER: &str = "Framework failed over";
/// The least time that a scheduler gets to come back, if it did not disconnect by its own choice.
pub(super) const RECONNECT_GRACE: Duration = Duration::from_secs(60);

/// How near a session is to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionState {
    /// The scheduler is connected, may still come back, or has a teardown that is yet to be sent.
    Active,
    /// Another scheduler has taken the framework over at the master. Unless that scheduler turns out to
    /// have subscribed through this gateway, haggle must not tear the framework down.
    Superseded,
    /// TEARDOWN has been sent on the current subscription, and is not answered yet.
    TearingDown,
    /// The framework is to be forgotten, and the session ends.
    Finished,
}

/// How far the framework's teardown has got. It is reset when a scheduler subscribes.
#[derive(Default)]
pub(super) struct Teardown {
    /// Whether the scheduler has sent TEARDOWN itself.
    pub(super) is_requested: bool,
    /// Whether TEARDOWN has ever been sent to the master. Its response may have been lost.
    pub(super) has_been_sent: bool,
    /// Whether the last attempt found the teardown unsafe or impossible.
    pub(super) is_postponed: bool,
    /// When the master first said that it does not know the framework.
    pub(super) not_found_since: Option<Instant>,
}

/// What led to a subscription.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SubscriptionCause {
    /// A scheduler sent SUBSCRIBE.
    NewScheduler,
    /// haggle subscribed again by itself.
    Resubscription,
}

impl Session {
    /// Picks up a stored framework, after a restart of the daemon or of the session.
    pub(super) fn resume(&mut self) {
        let registration = self.proxy.registration();
        if let Some(driver) = &registration.driver
            && registration.deadline.is_none()
        {
            // A v0 driver does not subscribe again by itself, so haggle connects to it.
            self.downstream = Some(driver_connection::open(driver));
            if let Some(raw) = registration.pending_update.clone()
                && let Ok(call) = raw.decode()
            {
                self.forward_call(call, raw, None);
            }
        } else if registration.id_is_untold {
            // No scheduler can come back for this framework, so its deadline is not extended.
        } else if let Some(deadline) = registration.deadline {
            self.proxy.handle_departure(deadline.max(clock::now() + RECONNECT_GRACE));
        } else {
            self.handle_departure(RECONNECT_GRACE);
        }
    }

    /// Gives the framework to a scheduler that has just subscribed, and disconnects any earlier scheduler.
    pub(super) async fn handle_new_scheduler(
        &mut self,
        scheduler: NewScheduler,
    ) -> Result<(), RequestError> {
        let NewScheduler { registration, subscription, downstream } = scheduler;
        self.close_downstream(&self.error_event(FAILED_OVER));
        self.close_upstream();
        if self.subscribed_event.is_some() {
            // The proxy's output about the earlier subscription must not reach the new scheduler.
            self.flush(clock::now()).await?;
        }
        let name = text::one_line(&registration.info().name, 200);
        tracing::info!(
            framework = subscription.framework_id.value.as_str(),
            name,
            "a framework has subscribed through the gateway"
        );
        self.proxy.register(registration);
        self.downstream = Some(downstream);
        self.owes_subscribed_event = true;
        self.state = SessionState::Active;
        self.teardown = Teardown::default();
        self.open_upstream(subscription, SubscriptionCause::NewScheduler);
        Ok(())
    }

    /// Handles a SUBSCRIBE from a v0 driver that has subscribed before.
    pub(super) fn handle_repeated_subscribe(
        &mut self,
        mut registration: Registration,
        reason: RepeatReason,
    ) {
        let Some(driver) = registration.driver.clone() else {
            haggle_model::impossible!("a repeated SUBSCRIBE came from no driver");
            return;
        };
        if !self.is_own_driver(&driver)
            || self.state != SessionState::Active
            || self.is_overdue(clock::now())
        {
            return;
        }
        let current = self.proxy.registration();
        let is_connected = self.downstream.is_some() && current.driver == registration.driver;
        if is_connected && self.owes_subscribed_event {
            // The driver's answer is on its way. Starting over at each repeat would keep it from arriving.
            return;
        }
        if registration.authorization.is_none() && current.authorization.is_some() {
            // Any process on a driver's host can take its pid once it has gone. So a SUBSCRIBE without
            // credentials inherits the current ones only while the driver is still connected.
            if !is_connected {
                return;
            }
            registration = current.clone();
        }
        if reason == RepeatReason::Reconnected || !is_connected {
            // The driver dropped offers while it was disconnected. Only a new subscription gives them back.
            self.close_upstream();
            registration.stream_id = self.proxy.registration().stream_id.clone();
            self.proxy.register(registration);
            self.downstream = Some(driver_connection::open(&driver));
        }
        self.owes_subscribed_event = true;
    }

    /// Notes that the scheduler has gone. Unless the framework has a deadline already, it is torn down
    /// after its failover timeout, or after `grace` if that is longer.
    pub(super) fn handle_departure(&mut self, grace: Duration) {
        self.forget_scheduler();
        if !self.has_departed() {
            let timeout = self.proxy.registration().failover_timeout().max(grace);
            tracing::info!(
                framework = self.framework_id(),
                "a framework has gone; it has {} s to come back",
                timeout.as_secs()
            );
            self.proxy.handle_departure(clock::now() + timeout);
        }
    }

    /// Handles an ERROR event from the master, by passing it on and deciding what becomes of the framework.
    pub(super) async fn handle_master_error(
        &mut self,
        error: &Raw,
        message: &str,
    ) -> Result<(), RequestError> {
        self.abort_scheduler(error).await?;
        tracing::warn!(
            framework = self.framework_id(),
            "the master has ended a framework's subscription: {}",
            text::one_line(message, 500)
        );
        if message == FAILED_OVER {
            self.handle_departure(RECONNECT_GRACE);
            self.state = SessionState::Superseded;
            return Ok(());
        }
        self.handle_departure(Duration::ZERO);
        self.state = if message.contains("has been removed") || self.is_overdue(clock::now()) {
            SessionState::Finished
        } else {
            SessionState::Active
        };
        Ok(())
    }

    /// Sends the scheduler `error`, which makes it abort, and closes both sides of the session.
    pub(super) async fn abort_scheduler(&mut self, error: &Raw) -> Result<(), RequestError> {
        // A deposed daemon is sent an ERROR when its successor subscribes. Passing that on would abort a
        // driver that the successor now serves.
        self.context.daemon.store.confirm_leadership().await?;
        self.close_downstream(error);
        self.close_upstream();
        self.forget_scheduler();
        Ok(())
    }

    /// Starts using a subscription that the master has accepted.
    pub(super) fn open_upstream(
        &mut self,
        accepted: AcceptedSubscription,
        cause: SubscriptionCause,
    ) {
        self.subscribed_event = Some(accepted.subscribed_event.clone());
        self.upstream_error = None;
        self.context.notices.withdraw(self.proxy.id());
        self.proxy.set_stream_id(accepted.stream_id());
        self.upstream = Some(Upstream::new(self.context.client.clone(), accepted));
        self.last_attempt_at = Instant::now();
        self.proxy.handle_subscribed(clock::now(), cause == SubscriptionCause::Resubscription);
    }

    /// Closes the subscription because it has failed, and reports `why`.
    pub(super) fn lose_upstream(&mut self, why: &str) {
        self.close_upstream();
        let why = text::one_line(why, 500);
        if !self.has_departed() {
            self.context.warn(format!(
                "a framework is not subscribed; `haggle framework list` shows which: {why}"
            ));
        }
        self.upstream_error = Some(why);
    }

    /// Subscribes, unsubscribes or sends TEARDOWN, as the framework's state requires. haggle is subscribed
    /// exactly while the scheduler is connected or the framework is being torn down.
    pub(super) fn advance_lifecycle(&mut self, now: Timestamp) {
        let is_overdue = self.is_overdue(now);
        if self.has_departed() && !is_overdue {
            self.close_upstream();
            return;
        }
        match self.state {
            SessionState::Superseded if is_overdue => self.yield_to_other_scheduler(),
            SessionState::Active => match &mut self.upstream {
                Some(upstream) if is_overdue => {
                    let framework_id = Some(self.proxy.id().clone());
                    let call = Call { framework_id, ..call::teardown() };
                    let raw = Raw::new(self.proxy.registration().events, &call);
                    upstream.send_teardown(raw, self.pending_calls.add(Type::Teardown, None));
                    self.state = SessionState::TearingDown;
                    self.teardown.has_been_sent = true;
                }
                None if self.resubscription.is_empty() => self.start_resubscription(),
                Some(_) | None => {}
            },
            SessionState::Superseded | SessionState::TearingDown | SessionState::Finished => {}
        }
    }

    /// When the event loop must wake up to begin the teardown. It is `None` if no teardown is scheduled, or
    /// if haggle is already subscribed or subscribing.
    pub(super) fn teardown_wakeup(&self) -> Option<Timestamp> {
        if self.upstream.is_some() || !self.resubscription.is_empty() {
            return None;
        }
        self.proxy.registration().deadline
    }

    /// Whether the deadline for the scheduler to come back has passed, so that the teardown is due.
    pub(super) fn is_overdue(&self, now: Timestamp) -> bool {
        self.proxy.registration().deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Whether the scheduler has gone or has sent TEARDOWN, so that the framework has a deadline.
    fn has_departed(&self) -> bool {
        self.proxy.registration().deadline.is_some()
    }

    /// Closes the subscription, and cancels any attempt at a new one.
    fn close_upstream(&mut self) {
        self.cancel_resubscription();
        self.proxy.handle_disconnect();
        self.upstream = None;
        self.upstream_error = None;
        if self.state == SessionState::TearingDown {
            // The response to TEARDOWN cannot arrive any more, so the teardown starts over.
            self.state = SessionState::Active;
        }
    }

    /// Drops the connection to the scheduler, and a v0 driver's proof of its credentials.
    fn forget_scheduler(&mut self) {
        self.downstream = None;
        // An attempt that began while the scheduler was connected has not checked that a teardown is safe.
        self.cancel_resubscription();
        if let Some(driver) = &self.proxy.registration().driver {
            self.context.registry().authenticator.forget(&driver.pid, driver.peer);
        }
    }

    fn cancel_resubscription(&mut self) {
        // Unlike `abort_all`, replacing the set also discards a result that is already waiting.
        self.resubscription = JoinSet::new();
    }
}
