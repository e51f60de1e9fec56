//! Subscribing to the master for a scheduler that has sent SUBSCRIBE to the gateway.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use haggle_client::Error;
use haggle_engine::proxy::{Allocations, GatewayChange, Registration};
use haggle_mesos::proto::FrameworkId;
use haggle_model::text;
use haggle_util::clock;

use super::upstream::{Opened, Refusal};
use super::{Gateway, upstream};

/// Counts a framework against the gateway's limit while its SUBSCRIBE is on its way to the master.
pub(super) struct SubscribePermit(Arc<Gateway>);

impl SubscribePermit {
    /// Takes a permit, unless the gateway is full. A framework that is on record is counted already.
    pub(super) fn take(gateway: &Arc<Gateway>, registration: &Registration) -> Option<Self> {
        let others_arriving = gateway.arriving.fetch_add(1, Ordering::Relaxed);
        let permit = Self(gateway.clone());
        let limit = gateway.max_frameworks();
        let has_room = match is_on_record(gateway, registration) {
            true => others_arriving < limit,
            false => gateway.framework_count() <= limit,
        };
        if !has_room {
            gateway
                .daemon
                .observer
                .warn(format!("refused a framework: the gateway is full, at {limit}"));
        }
        has_room.then_some(permit)
    }

    /// Subscribes as `registration` says. The master decides who may, and a refusal is logged.
    pub(super) async fn subscribe(&self, registration: &Registration) -> Result<Opened, Refusal> {
        let gateway = &self.0;
        let result = match is_on_record(gateway, registration) {
            true => {
                upstream::subscribe(&gateway.client, registration, registration.upstream(None))
                    .await
            }
            false => subscribe_and_record(gateway, registration).await,
        };
        if let Err(refusal) = &result {
            log_refusal(gateway, registration, &refusal.to_string());
        }
        result
    }
}

impl Drop for SubscribePermit {
    fn drop(&mut self) {
        self.0.arriving.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) fn log_refusal(gateway: &Gateway, registration: &Registration, why: &str) {
    let (name, why) = (text::one_line(&registration.info().name, 200), text::one_line(why, 500));
    gateway
        .daemon
        .observer
        .warn(format!("the subscription of framework `{name}` was refused: {why}"));
}

fn is_on_record(gateway: &Gateway, registration: &Registration) -> bool {
    registration.info().id.is_some_and(|id| gateway.mailbox(&id).is_some())
}

/// Subscribes twice: first to learn the framework's id, and once that is stored, to raise its failover
/// timeout. So the master never keeps a framework for a week that haggle's state does not have.
async fn subscribe_and_record(
    gateway: &Arc<Gateway>,
    registration: &Registration,
) -> Result<Opened, Refusal> {
    // This stays open until the second has taken over, since closing it could remove the framework.
    let first =
        upstream::subscribe(&gateway.client, registration, registration.provisional()).await?;
    let record = provisional_record(registration, &first.id);
    let change = GatewayChange::Registration(first.id.clone(), Some(Box::new(record.clone())));
    let stored = gateway.daemon.store.commit(vec![change]).await;
    stored.map_err(|error| Refusal::Failure(Error::Protocol(error.to_string())))?;

    let second = registration.upstream(Some(&first.id));
    let result = upstream::subscribe(&gateway.client, registration, second).await;
    if result.is_err() {
        // The master may have taken it all the same, so a session must see to its teardown.
        gateway.start(&mut gateway.registry(), first.id, record, Allocations::new());
    }
    result
}

/// What is stored of a framework until its scheduler is told that it has subscribed: that it has gone.
fn provisional_record(registration: &Registration, id: &FrameworkId) -> Registration {
    let knows_id = registration.info().id.as_ref() == Some(id);
    let timeout = if knows_id { registration.failover_timeout() } else { Default::default() };
    Registration {
        // A driver that repeats its SUBSCRIBE must not be taken for another scheduler.
        driver: registration.driver.clone().filter(|_| knows_id),
        deadline: Some(clock::now() + timeout),
        id_is_untold: !knows_id,
        ..registration.clone()
    }
}
