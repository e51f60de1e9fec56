//! Subscribing for a framework unprompted: to carry on after losing the master, or to tear it down.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::proxy::Registration;
use haggle_mesos::event;
use haggle_mesos::proto::FrameworkId;
use haggle_model::text;
use haggle_util::{RequestError, clock};
use tokio::time::Instant;

use super::Session;
use super::lifecycle::{Ending, FAILED_OVER};
use crate::ownership::{Owner, find_owner};
use crate::upstream::{Opened, Refusal};
use crate::{Gateway, upstream};

/// How often the master is asked about a framework that haggle has had to leave alone.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// For how long a new master waits for its agents by default. They may bring a framework that it
/// has not heard of.
const AGENT_REREGISTRATION: Duration = Duration::from_secs(600);

/// Why haggle subscribes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// The framework's scheduler is connected to the gateway.
    CarryOn,
    /// Its scheduler has sent TEARDOWN.
    RequestedTeardown,
    /// Its scheduler has been gone for its whole failover timeout.
    OverdueTeardown,
}

/// How an attempt to subscribe ended.
pub(super) enum SubscribeOutcome {
    Subscribed(Box<Opened>),
    Refused(Refusal),
    /// Another scheduler has the framework.
    HeldByAnother,
    /// The framework is to be torn down, and the master does not know it.
    NotFound,
    /// It is to be torn down, and for this reason haggle cannot tell whether that is safe.
    Unclear(String),
    Deposed(RequestError),
}

impl Session {
    pub(super) fn start_attempt(&mut self) {
        let purpose = match (self.is_overdue(clock::now()), self.teardown.is_requested) {
            (false, _) => Purpose::CarryOn,
            (true, true) => Purpose::RequestedTeardown,
            (true, false) => Purpose::OverdueTeardown,
        };
        let backoff =
            self.backoff.after(mem::replace(&mut self.subscribed_at, Instant::now()).elapsed());
        let wait = if self.teardown.is_postponed { RECHECK_INTERVAL } else { backoff };
        let (gateway, id) = (self.gateway.clone(), self.proxy.id().clone());
        let registration = self.proxy.registration().clone();
        self.attempt.spawn(async move {
            tokio::time::sleep(wait).await;
            attempt(gateway, id, registration, purpose).await
        });
    }

    pub(super) async fn conclude(&mut self, attempt: SubscribeOutcome) -> Result<(), RequestError> {
        let is_overdue = self.is_overdue(clock::now());
        match attempt {
            SubscribeOutcome::Subscribed(opened) => {
                if self.trouble.is_some() && !is_overdue {
                    let framework = self.proxy.id().value.as_str();
                    tracing::info!(framework, "a framework is subscribed again");
                }
                self.connect(*opened, true);
            }
            SubscribeOutcome::Refused(Refusal::Event(error, message)) => {
                self.fail(&error, &message).await?
            }
            SubscribeOutcome::Refused(Refusal::Failure(error))
                if error.is_final() && is_overdue =>
            {
                self.leave_alone(&error.to_string())
            }
            SubscribeOutcome::Refused(Refusal::Failure(error)) => {
                self.lose_upstream(Some(error.to_string()))
            }
            SubscribeOutcome::HeldByAnother => {
                self.dismiss(&self.own(&event::error(FAILED_OVER))).await?;
                self.give_up_to_another();
            }
            SubscribeOutcome::NotFound => {
                let since = *self.teardown.not_found_since.get_or_insert_with(Instant::now);
                let may_reappear = !self.teardown.has_been_sent
                    && self.proxy.running().0 > 0
                    && since.elapsed() < AGENT_REREGISTRATION;
                self.gateway.notices.withdraw(self.proxy.id());
                self.teardown.is_postponed = true;
                if !may_reappear {
                    self.ending = Ending::Done;
                }
            }
            SubscribeOutcome::Unclear(why) => self.leave_alone(&why),
            SubscribeOutcome::Deposed(error) => return Err(error),
        }
        Ok(())
    }

    /// Forgets a framework that a scheduler outside the gateway has, and says so.
    pub(super) fn give_up_to_another(&mut self) {
        self.give_notice("has subscribed to the master directly, so haggle leaves it alone and no rule applies to it");
        self.ending = Ending::Done;
    }

    /// Postpones the teardown. In the end the master's own timeout removes the framework.
    fn leave_alone(&mut self, why: &str) {
        let why = text::one_line(why, 300);
        self.give_notice(&format!(
            "has gone, but haggle cannot tell whether another scheduler has it, and leaves it alone: {why}"
        ));
        self.teardown.is_postponed = true;
        let registration = self.proxy.registration();
        let removed_at =
            registration.deadline.map(|it| it + registration.upstream_failover_timeout());
        if removed_at.is_some_and(|time| time <= clock::now()) {
            self.ending = Ending::Done;
        }
    }

    fn give_notice(&self, text: &str) {
        let name = text::one_line(&self.proxy.info().name, 200);
        let id = text::one_line(&self.proxy.id().value, 200);
        self.gateway.notices.give(self.proxy.id(), format!("framework `{name}` ({id}) {text}"));
    }
}

async fn attempt(
    gateway: Arc<Gateway>,
    id: FrameworkId,
    registration: Registration,
    purpose: Purpose,
) -> SubscribeOutcome {
    match (find_owner(&gateway.client, &registration, &id).await, purpose) {
        (Err(error), _) => return SubscribeOutcome::Refused(Refusal::Failure(error)),
        (Ok(Owner::Another), _) => return SubscribeOutcome::HeldByAnother,
        (Ok(Owner::Nobody), _) | (Ok(_), Purpose::CarryOn) => {}
        (Ok(Owner::NotFound), _) => return SubscribeOutcome::NotFound,
        (Ok(Owner::Unclear(_)), Purpose::RequestedTeardown) => {}
        (Ok(Owner::Unclear(why)), Purpose::OverdueTeardown) => {
            return SubscribeOutcome::Unclear(why);
        }
    }
    // So that a deposed leader cannot take the subscription back.
    if let Err(error) = gateway.daemon.store.confirm_leadership().await {
        return SubscribeOutcome::Deposed(error);
    }
    match upstream::subscribe(&gateway.client, &registration, registration.upstream(Some(&id)))
        .await
    {
        Ok(opened) => SubscribeOutcome::Subscribed(Box::new(opened)),
        Err(refusal) => SubscribeOutcome::Refused(refusal),
    }
}
