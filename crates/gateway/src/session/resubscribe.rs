//! Subscribing in a framework's name without a SUBSCRIBE from its scheduler: to go on after losing the
//! master, or to tear the framework down.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::proxy::Registration;
use haggle_mesos::proto::FrameworkId;
use haggle_model::text;
use haggle_util::{RequestError, clock};
use tokio::time::Instant;

use super::Session;
use super::lifecycle::{FAILED_OVER, SessionState, SubscriptionCause};
use super::ownership::{Owner, find_owner};
use crate::context::Context;
use crate::upstream::{self, AcceptedSubscription, SubscribeError};

/// How often the master is asked about a framework whose teardown has been postponed.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// For how long a new master waits, by default, for its agents to register again. Until then an agent may
/// bring the tasks of a framework that the master has not heard of.
const AGENT_REREGISTRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// How an attempt to subscribe again ended.
pub(super) enum ResubscribeOutcome {
    Subscribed(Box<AcceptedSubscription>),
    Failed(SubscribeError),
    /// Another scheduler has the framework, so haggle did not subscribe.
    HeldByAnother,
    /// The framework is to be torn down, but the master does not know it.
    NotFound,
    /// The framework is to be torn down, but for this reason haggle cannot tell whether that is safe.
    OwnerUnclear(String),
    /// This daemon no longer leads.
    Deposed(RequestError),
}

/// Why haggle subscribes again.
#[derive(Clone, Copy)]
enum Purpose {
    /// To go on serving a scheduler that is connected to the gateway.
    KeepServing,
    /// To tear the framework down, because its scheduler has sent TEARDOWN.
    RequestedTeardown,
    /// To tear the framework down, because its scheduler has been gone for its whole failover timeout.
    OverdueTeardown,
}

impl Session {
    /// Starts an attempt to subscribe again, in the background and after a backoff.
    pub(super) fn start_resubscription(&mut self) {
        let purpose = if !self.is_overdue(clock::now()) {
            Purpose::KeepServing
        } else if self.teardown.is_requested {
            Purpose::RequestedTeardown
        } else {
            Purpose::OverdueTeardown
        };
        let backoff = self.backoff.after(self.last_attempt_at.elapsed());
        self.last_attempt_at = Instant::now();
        let wait = if self.teardown.is_postponed { RECHECK_INTERVAL } else { backoff };

        let context = self.context.clone();
        let id = self.proxy.id().clone();
        let registration = self.proxy.registration().clone();
        self.resubscription.spawn(async move {
            tokio::time::sleep(wait).await;
            resubscribe(context, id, registration, purpose).await
        });
    }

    /// Acts on the outcome of an attempt to subscribe again.
    pub(super) async fn handle_resubscription(
        &mut self,
        outcome: ResubscribeOutcome,
    ) -> Result<(), RequestError> {
        let is_overdue = self.is_overdue(clock::now());
        match outcome {
            ResubscribeOutcome::Subscribed(accepted) => {
                if self.upstream_error.is_some() && !is_overdue {
                    let framework = self.framework_id();
                    tracing::info!(framework, "a framework is subscribed again");
                }
                self.open_upstream(*accepted, SubscriptionCause::Resubscription);
            }
            ResubscribeOutcome::Failed(SubscribeError::ErrorEvent { event, message }) => {
                self.handle_master_error(&event, &message).await?;
            }
            ResubscribeOutcome::Failed(SubscribeError::Failed(error)) => {
                if error.is_final() && is_overdue {
                    self.postpone_teardown(&error.to_string());
                } else {
                    self.lose_upstream(&error.to_string());
                }
            }
            ResubscribeOutcome::HeldByAnother => {
                self.abort_scheduler(&self.error_event(FAILED_OVER)).await?;
                self.yield_to_other_scheduler();
            }
            ResubscribeOutcome::NotFound => self.handle_framework_not_found(),
            ResubscribeOutcome::OwnerUnclear(why) => self.postpone_teardown(&why),
            ResubscribeOutcome::Deposed(error) => return Err(error),
        }
        Ok(())
    }

    /// Ends the session because a scheduler outside the gateway has the framework, and warns the operator.
    pub(super) fn yield_to_other_scheduler(&mut self) {
        self.post_notice(
            "has subscribed to the master directly, so haggle leaves it alone and no rule applies to it",
        );
        self.state = SessionState::Finished;
    }

    /// Ends the session of a framework that the master does not know, unless an agent may still register
    /// again with the framework's tasks.
    fn handle_framework_not_found(&mut self) {
        let since = *self.teardown.not_found_since.get_or_insert_with(Instant::now);
        let task_count = self.proxy.running().count;
        let may_reappear = !self.teardown.has_been_sent
            && task_count > 0
            && since.elapsed() < AGENT_REREGISTRATION_TIMEOUT;
        self.context.notices.withdraw(self.proxy.id());
        self.teardown.is_postponed = true;
        if !may_reappear {
            self.state = SessionState::Finished;
        }
    }

    /// Postpones the teardown, and tells the operator `why`. The session ends once the master's own
    /// failover timeout must have removed the framework.
    fn postpone_teardown(&mut self, why: &str) {
        let why = text::one_line(why, 300);
        self.post_notice(&format!(
            "has gone, but haggle cannot tell whether another scheduler has it, and leaves it alone: {why}"
        ));
        self.teardown.is_postponed = true;
        let registration = self.proxy.registration();
        if let Some(deadline) = registration.deadline
            && deadline + registration.upstream_failover_timeout() <= clock::now()
        {
            self.state = SessionState::Finished;
        }
    }

    /// Posts a warning for `haggle status`, made of the framework's name and id and then `predicate`.
    fn post_notice(&self, predicate: &str) {
        let name = text::one_line(&self.proxy.info().name, 200);
        let id = text::one_line(self.framework_id(), 200);
        self.context
            .notices
            .post(self.proxy.id(), format!("framework `{name}` ({id}) {predicate}"));
    }
}

/// Subscribes as the framework, unless that could displace another scheduler.
async fn resubscribe(
    context: Arc<Context>,
    id: FrameworkId,
    registration: Registration,
    purpose: Purpose,
) -> ResubscribeOutcome {
    let owner = match find_owner(&context.client, &registration, &id).await {
        Ok(owner) => owner,
        Err(error) => return ResubscribeOutcome::Failed(SubscribeError::Failed(error)),
    };
    match (owner, purpose) {
        (Owner::Another, _) => return ResubscribeOutcome::HeldByAnother,
        (Owner::NotFound, Purpose::RequestedTeardown | Purpose::OverdueTeardown) => {
            return ResubscribeOutcome::NotFound;
        }
        (Owner::Unclear(why), Purpose::OverdueTeardown) => {
            return ResubscribeOutcome::OwnerUnclear(why);
        }
        (Owner::Nobody, _)
        | (Owner::NotFound | Owner::Unclear(_), Purpose::KeepServing)
        | (Owner::Unclear(_), Purpose::RequestedTeardown) => {}
    }
    // A deposed daemon must not take the subscription back from its successor.
    if let Err(error) = context.daemon.store.confirm_leadership().await {
        return ResubscribeOutcome::Deposed(error);
    }
    let call = registration.upstream(Some(&id));
    match upstream::subscribe(&context.client, &registration, call).await {
        Ok(accepted) => ResubscribeOutcome::Subscribed(Box::new(accepted)),
        Err(error) => ResubscribeOutcome::Failed(error),
    }
}
