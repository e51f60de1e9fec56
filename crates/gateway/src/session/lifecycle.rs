//! The comings and goings of a session's two sides.

use std::time::Duration;

use haggle_engine::proxy::Registration;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Raw, call, event};
use haggle_model::{Timestamp, text};
use haggle_util::{RequestError, clock};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Arrival, Downstream, Session};
use crate::upstream::{Opened, Upstream};
use crate::v0;

/// A master's words to a scheduler whose framework another has taken over.
pub(crate) const FAILED_OVER: &str = "Framework failed over";
/// The least time that a framework gets to come back, when it was not its own doing that it went.
pub(super) const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    No,
    /// Another scheduler has the framework. Unless that is arriving here, it is not haggle's to end.
    Superseded,
    /// TEARDOWN is on its way.
    Sent,
    Done,
}

/// How far the framework's teardown has got. It starts afresh when a scheduler subscribes.
#[derive(Default)]
pub(super) struct Teardown {
    /// Its scheduler has asked for it.
    pub(super) is_requested: bool,
    /// TEARDOWN has been sent, though its answer may have been lost.
    pub(super) has_been_sent: bool,
    /// It was not safe or not possible at the last attempt.
    pub(super) is_postponed: bool,
    /// Since when the master has said that it does not know the framework.
    pub(super) not_found_since: Option<Instant>,
}

impl Session {
    /// Carries on after haggle's own restart. A driver will not call again, so haggle calls it.
    pub(super) fn resume(&mut self) {
        match self.proxy.registration() {
            Registration { driver: Some(driver), deadline: None, pending_update, .. } => {
                self.downstream = Some(Downstream { outbox: v0::dial(driver), stream_id: None });
                if let Some(raw) = pending_update.clone()
                    && let Ok(call) = raw.decode()
                {
                    self.forward(call, raw, None);
                }
            }
            Registration { id_is_untold: true, .. } => {}
            Registration { deadline: Some(deadline), .. } => {
                self.proxy.handle_departure((*deadline).max(clock::now() + GRACE))
            }
            _ => self.depart(GRACE),
        }
    }

    /// A new scheduler takes the framework over.
    pub(super) async fn arrive(
        &mut self,
        Arrival { registration, opened, downstream }: Arrival,
    ) -> Result<(), RequestError> {
        self.hang_up(&self.own(&event::error(FAILED_OVER)));
        self.lose_upstream(None);
        if self.subscribed.is_some() {
            self.flush(clock::now()).await?;
        }
        let name = text::one_line(&registration.info().name, 200);
        tracing::info!(
            framework = opened.id.value.as_str(),
            name,
            "a framework has subscribed through the gateway"
        );
        self.proxy.register(registration);
        (self.downstream, self.unannounced, self.ending) = (Some(downstream), true, Ending::No);
        self.teardown = Teardown::default();
        self.connect(opened, false);
        Ok(())
    }

    /// The driver has sent SUBSCRIBE again. If it has lost sight of haggle, it has dropped offers
    /// meanwhile, and only a new subscription gives those back.
    pub(super) fn repeat(&mut self, mut registration: Registration, afresh: bool) {
        let Some(driver) = registration.driver.clone().filter(|driver| self.is_own(driver)) else {
            return;
        };
        let old = self.proxy.registration();
        if self.ending != Ending::No
            || old.deadline.is_some_and(|deadline| deadline <= clock::now())
        {
            return;
        }
        let is_here = self.downstream.is_some() && old.driver == registration.driver;
        if is_here && self.unannounced {
            // It is only impatient, and starting again each time would starve it.
            return;
        }
        if registration.authorization.is_none() && old.authorization.is_some() {
            // Anyone on its host can take the pid of a driver that has gone.
            if !is_here {
                return;
            }
            registration = old.clone();
        }
        if afresh || !is_here {
            self.lose_upstream(None);
            let stream_id = self.proxy.registration().stream_id.clone();
            self.proxy.register(Registration { stream_id, ..registration });
            self.downstream = Some(Downstream { outbox: v0::dial(&driver), stream_id: None });
        }
        self.unannounced = true;
    }

    /// The framework has gone. It gets its own failover timeout, and at least `grace`.
    pub(super) fn depart(&mut self, grace: Duration) {
        self.forget_scheduler();
        if self.proxy.registration().deadline.is_none() {
            let timeout = self.proxy.registration().failover_timeout().max(grace);
            tracing::info!(
                framework = self.proxy.id().value.as_str(),
                "a framework has gone; it has {} s to come back",
                timeout.as_secs()
            );
            self.proxy.handle_departure(clock::now() + timeout);
        }
    }

    fn forget_scheduler(&mut self) {
        self.downstream = None;
        // An attempt that is under way has not asked for the evidence that a teardown needs.
        self.attempt = JoinSet::new();
        if let Some(driver) = &self.proxy.registration().driver {
            self.gateway.registry().challenges.forget(&driver.pid, driver.peer);
        }
    }

    pub(super) fn lose_upstream(&mut self, why: Option<String>) {
        self.attempt = JoinSet::new();
        self.proxy.handle_disconnect();
        self.upstream = None;
        self.ending = if self.ending == Ending::Sent { Ending::No } else { self.ending };
        self.trouble = why.map(|why| text::one_line(&why, 500));
        if let Some(why) =
            self.trouble.as_ref().filter(|_| self.proxy.registration().deadline.is_none())
        {
            self.gateway.daemon.observer.warn(format!(
                "a framework is not subscribed; `haggle framework list` shows which: {why}"
            ));
        }
    }

    /// Sends the scheduler `error`, which is final for it, and closes both sides.
    pub(super) async fn dismiss(&mut self, error: &Raw) -> Result<(), RequestError> {
        // A leader that has been deposed is displaced when its successor subscribes, and a driver
        // would obey the error. Storing fails for such a leader.
        self.gateway.daemon.store.confirm_leadership().await?;
        self.hang_up(error);
        self.lose_upstream(None);
        self.forget_scheduler();
        Ok(())
    }

    /// The master has sent ERROR.
    pub(super) async fn fail(&mut self, error: &Raw, message: &str) -> Result<(), RequestError> {
        self.dismiss(error).await?;
        let (framework, message_line) =
            (self.proxy.id().value.as_str(), text::one_line(message, 500));
        tracing::warn!(
            framework,
            "the master has ended a framework's subscription: {message_line}"
        );
        self.depart(if message == FAILED_OVER { GRACE } else { Duration::ZERO });
        self.ending = match message {
            FAILED_OVER => Ending::Superseded,
            _ if message.contains("has been removed") || self.is_overdue(clock::now()) => {
                Ending::Done
            }
            _ => Ending::No,
        };
        Ok(())
    }

    /// Is subscribed exactly while the framework is here, or is being torn down.
    pub(super) fn reconcile_subscription(&mut self, now: Timestamp) {
        let (gone, overdue) = (self.proxy.registration().deadline.is_some(), self.is_overdue(now));
        match (&mut self.upstream, self.ending) {
            (_, Ending::Superseded) if overdue => self.give_up_to_another(),
            (Some(upstream), Ending::No) if overdue => {
                self.last_call_id += 1;
                self.awaited.insert(self.last_call_id, (Type::Teardown, None));
                let call = Call { framework_id: Some(self.proxy.id().clone()), ..call::teardown() };
                upstream.send_teardown(
                    Raw::new(self.proxy.registration().events, &call),
                    self.last_call_id,
                );
                (self.ending, self.teardown.has_been_sent) = (Ending::Sent, true);
            }
            _ if gone && !overdue => self.lose_upstream(None),
            (None, Ending::No) if self.attempt.is_empty() => self.start_attempt(),
            _ => {}
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.proxy
            .registration()
            .deadline
            .filter(|_| self.upstream.is_none() && self.attempt.is_empty())
    }

    pub(super) fn connect(&mut self, opened: Opened, resumed: bool) {
        (self.subscribed, self.trouble) = (Some(opened.subscribed.clone()), None);
        self.gateway.notices.withdraw(self.proxy.id());
        self.proxy.set_stream_id(opened.stream_id());
        self.upstream = Some(Upstream::new(self.gateway.client.clone(), opened));
        self.subscribed_at = Instant::now();
        self.proxy.handle_subscribed(clock::now(), resumed);
    }

    pub(super) fn is_overdue(&self, now: Timestamp) -> bool {
        self.proxy.registration().deadline.is_some_and(|deadline| deadline <= now)
    }
}
