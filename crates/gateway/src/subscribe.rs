//! Subscribing to the master for a scheduler that has sent SUBSCRIBE to the gateway.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use haggle_client::Error;
use haggle_engine::proxy::{Allocations, GatewayChange, Registration};
use haggle_mesos::proto::FrameworkId;
use haggle_model::text;
use haggle_util::clock;

use crate::gateway::Gateway;
use crate::upstream::{self, AcceptedSubscription, SubscribeError};

/// Counts a framework against the gateway's limit while its SUBSCRIBE is on its way to the master.
pub(crate) struct SubscribePermit {
    gateway: Arc<Gateway>,
}

impl SubscribePermit {
    /// Takes a permit. If the gateway is full, logs that and returns `None`.
    pub(crate) fn take(gateway: &Arc<Gateway>, registration: &Registration) -> Option<Self> {
        let others_subscribing = gateway.subscribing.fetch_add(1, Ordering::Relaxed);
        let permit = Self { gateway: gateway.clone() };
        let limit = gateway.max_frameworks();
        let has_room = if has_session(gateway, registration) {
            // The framework is counted already, so it may come back to a gateway that is full.
            others_subscribing < limit
        } else {
            gateway.framework_count() <= limit
        };
        if !has_room {
            gateway.context.warn(format!("refused a framework: the gateway is full, at {limit}"));
            return None;
        }
        Some(permit)
    }

    /// Subscribes to the master as `registration` says. The master decides who may subscribe. A refusal is
    /// logged.
    pub(crate) async fn subscribe(
        &self,
        registration: &Registration,
    ) -> Result<AcceptedSubscription, SubscribeError> {
        let gateway = &self.gateway;
        let result = if has_session(gateway, registration) {
            let call = registration.upstream(None);
            upstream::subscribe(&gateway.context.client, registration, call).await
        } else {
            subscribe_and_store(gateway, registration).await
        };
        if let Err(error) = &result {
            log_refusal(gateway, registration, &error.to_string());
        }
        result
    }
}

impl Drop for SubscribePermit {
    fn drop(&mut self) {
        self.gateway.subscribing.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Warns that a framework's SUBSCRIBE was refused, and `why`.
pub(crate) fn log_refusal(gateway: &Gateway, registration: &Registration, why: &str) {
    let name = text::one_line(&registration.info().name, 200);
    let why = text::one_line(why, 500);
    gateway.context.warn(format!("the subscription of framework `{name}` was refused: {why}"));
}

fn has_session(gateway: &Gateway, registration: &Registration) -> bool {
    registration.info().id.is_some_and(|id| gateway.mailbox(&id).is_some())
}

/// Subscribes a framework that is not in haggle's state yet.
///
/// It subscribes twice: first to learn the framework's id and, once that is stored, again to raise the
/// failover timeout to a week. So the master never keeps a framework for a week that haggle's state does
/// not have.
async fn subscribe_and_store(
    gateway: &Arc<Gateway>,
    registration: &Registration,
) -> Result<AcceptedSubscription, SubscribeError> {
    let context = &gateway.context;
    // The first subscription stays open until the second has replaced it, because closing it could make
    // the master remove the framework.
    let first =
        upstream::subscribe(&context.client, registration, registration.provisional()).await?;
    let id = first.framework_id.clone();

    let stored = provisional_registration(registration, &id);
    let change = GatewayChange::Registration(id.clone(), Some(Box::new(stored.clone())));
    if let Err(error) = context.daemon.store.commit(vec![change]).await {
        return Err(SubscribeError::Failed(Error::Protocol(error.to_string())));
    }

    let second_call = registration.upstream(Some(&id));
    let result = upstream::subscribe(&context.client, registration, second_call).await;
    if result.is_err() {
        // The master may have accepted the second SUBSCRIBE all the same, so the framework needs a session
        // to tear it down.
        gateway.ensure_session(&mut context.registry(), id, stored, Allocations::new());
    }
    result
}

/// Returns the registration to store until the scheduler is told that it has subscribed. It describes a
/// framework whose scheduler has gone, so that the framework is torn down if haggle crashes meanwhile.
fn provisional_registration(registration: &Registration, id: &FrameworkId) -> Registration {
    let mut stored = registration.clone();
    let scheduler_knows_id = registration.info().id.as_ref() == Some(id);
    stored.id_is_untold = !scheduler_knows_id;
    let timeout = if scheduler_knows_id {
        // The driver is kept, so that one that repeats its SUBSCRIBE is not taken for another scheduler.
        registration.failover_timeout()
    } else {
        // No scheduler can come back for a framework whose id it was never told.
        stored.driver = None;
        Duration::ZERO
    };
    stored.deadline = Some(clock::now() + timeout);
    stored
}
