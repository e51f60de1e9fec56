//! Handling SUBSCRIBE from a v0 driver.

use std::sync::Arc;

use haggle_client::FrameworkState;
use haggle_engine::proxy::{Driver, Registration};
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::{DecodeError, Encoding, Raw};

use crate::driver_connection::{self, error_message, send_single_message};
use crate::gateway::Gateway;
use crate::mailbox::{Control, NewScheduler, RepeatReason};
use crate::session::FAILED_OVER;
use crate::subscribe::{SubscribePermit, log_refusal};
use crate::upstream::SubscribeError;

/// What a driver's SUBSCRIBE asks for, going by its `force` field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// `force` is true or absent: the driver creates a framework, or takes one over from any scheduler.
    TakeOver,
    /// `force` is false: the driver has lost sight of the master, and returns to its own framework. It must
    /// not displace another scheduler.
    Reconnect,
}

impl From<Option<bool>> for Intent {
    fn from(force: Option<bool>) -> Self {
        match force {
            Some(false) => Self::Reconnect,
            Some(true) | None => Self::TakeOver,
        }
    }
}

/// Handles a driver's SUBSCRIBE `call`.
///
/// A driver repeats SUBSCRIBE until it is answered, and each one that reached the master would create a
/// framework. So only the first is passed on, and later ones are dropped or go to the driver's session.
pub(super) fn handle(
    gateway: &Arc<Gateway>,
    driver: Driver,
    call: Raw,
    intent: Intent,
) -> Result<(), DecodeError> {
    let context = &gateway.context;
    let mut registration = Registration::new(call, Encoding::Protobuf)?;
    registration.driver = Some(driver.clone());
    if let Some(proved) = context.registry().authenticator.proof(&driver.pid, driver.peer) {
        registration.authorization = Some(proved.authorization());
        registration.principal = Some(proved.principal.clone());
    }

    if let Some(mailbox) = context.registry().driver_mailbox(&driver.pid) {
        let reason = match intent {
            Intent::TakeOver => RepeatReason::Unanswered,
            Intent::Reconnect => RepeatReason::Reconnected,
        };
        _ = mailbox.control.try_send(Control::RepeatedSubscribe(Box::new(registration), reason));
        return Ok(());
    }
    let Some(permit) = SubscribePermit::take(gateway, &registration) else { return Ok(()) };
    let is_first = context.registry().subscribing_drivers.insert(driver.pid.clone());
    if !is_first {
        return Ok(());
    }
    let gateway = gateway.clone();
    tokio::spawn(async move {
        if let Err(why) = subscribe(&gateway, &permit, &driver, registration, intent).await {
            let message = error_message(&driver, &why);
            send_single_message(&gateway.single_message_permits, &driver, &message).await;
        }
        gateway.context.registry().subscribing_drivers.remove(&driver.pid);
    });
    Ok(())
}

/// Subscribes to the master for `driver`, and hands the subscription to a session.
///
/// An error is a final refusal, and its text is for the driver. A failure that may pass is not an error,
/// because a driver that hears nothing tries again.
async fn subscribe(
    gateway: &Arc<Gateway>,
    permit: &SubscribePermit,
    driver: &Driver,
    registration: Registration,
    intent: Intent,
) -> Result<(), String> {
    if let Err(why) = check_as_master(gateway, &registration, intent).await {
        log_refusal(gateway, &registration, &why);
        return Err(why);
    }
    match permit.subscribe(&registration).await {
        Ok(subscription) => {
            let downstream = driver_connection::open(driver);
            gateway.register(NewScheduler { registration, subscription, downstream });
            Ok(())
        }
        Err(SubscribeError::ErrorEvent { message, .. }) => Err(message),
        Err(SubscribeError::Failed(error)) if error.is_final() => Err(error.to_string()),
        Err(SubscribeError::Failed(_)) => Ok(()),
    }
}

/// Makes the checks that a master makes of a v0 SUBSCRIBE, and that are lost when it is passed on as v1.
async fn check_as_master(
    gateway: &Gateway,
    registration: &Registration,
    intent: Intent,
) -> Result<(), String> {
    let info = registration.info();
    if let Some(proved) = &registration.principal
        && info.principal.as_ref().is_some_and(|claimed| claimed != proved)
    {
        return Err(format!(
            "Framework principal does not match authenticated principal '{proved}'"
        ));
    }
    // A v1 SUBSCRIBE always displaces the framework's current scheduler.
    if intent == Intent::Reconnect
        && let Some(id) = &info.id
        && has_other_scheduler(gateway, registration, id).await
    {
        return Err(FAILED_OVER.to_owned());
    }
    Ok(())
}

/// Whether another scheduler has the framework `id`, either through the gateway or at the master directly.
async fn has_other_scheduler(
    gateway: &Gateway,
    registration: &Registration,
    id: &FrameworkId,
) -> bool {
    if gateway.mailbox(id).is_some() {
        return true;
    }
    let state = gateway.context.client.probe(id, registration.authorization.as_deref(), None).await;
    matches!(state, Ok(FrameworkState::OtherScheduler))
}
