//! The libprocess protocol, as a master speaks it to libmesos' scheduler driver.
//!
//! Connections are one-way: a driver's messages come in on its own, and the answers go out on one
//! that haggle makes to the address in its pid.

mod inbound;
mod outbound;

use std::io;
use std::sync::Arc;

use haggle_client::{Credentials, Error, FrameworkState};
use haggle_engine::proxy::{Driver, Registration};
use haggle_mesos::http::{MAX_BODY, Message};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::v0::{Outgoing, Pid};
use haggle_mesos::{DecodeError, Encoding, Raw, v0};
use haggle_net::connection::Connection;
use haggle_util::{RequestError, random_uuid};

use self::inbound::Inbound;
pub(super) use self::outbound::dial;
use self::outbound::{fatal, send_single_message};
use super::arrival::{SubscribePermit, log_refusal};
use super::auth::MECHANISM;
use super::listener::{GatewayLocation, Listener, PeerAddrs};
use super::session::{Arrival, Control, Downstream, FAILED_OVER, Incoming, Sender};
use super::upstream::Refusal;
use super::{Gateway, MAX_STRANGERS_BODY};

/// Takes a driver's messages, the first bytes of which are `start`, until it hangs up or errs.
pub(super) async fn serve_connection(
    listener: &Listener,
    connection: Connection,
    start: &[u8],
    addrs: PeerAddrs,
) -> io::Result<()> {
    let mut inbound = Inbound::new(connection, start);
    let Err(error) = take_messages(listener, &mut inbound, addrs).await else { return Ok(()) };
    answer(&inbound.connection, error.status());
    inbound.connection.close_gently().await;
    Err(io::Error::other(error))
}

async fn take_messages(
    listener: &Listener,
    inbound: &mut Inbound,
    addrs: PeerAddrs,
) -> Result<(), RequestError> {
    let limit = |head: &Message| {
        let is_subscribed = is_subscribed(listener, &sender(listener, head, addrs)?);
        Ok(if is_subscribed { MAX_BODY } else { MAX_STRANGERS_BODY })
    };
    while let Some(message) = inbound.next(limit).await? {
        let raw = Raw { encoding: Encoding::Protobuf, bytes: message.body.clone() };
        raw.check_parts().map_err(RequestError::TooLarge)?;
        let driver = sender(listener, &message, addrs)?;
        if is_subscribed(listener, &driver) {
            inbound.connection.activity.trust();
        }
        if let GatewayLocation::Here(gateway) = listener.leader.find_gateway().await {
            take(&gateway, driver, &message).await.map_err(RequestError::unusable)?;
        }
        answer(&inbound.connection, http::StatusCode::ACCEPTED);
    }
    Ok(())
}

/// A driver never waits for this, and may be gone by now.
fn answer(connection: &Connection, status: http::StatusCode) {
    let response = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
    _ = connection.socket.try_write(response.as_bytes());
}

/// The driver that a message says it is from. haggle connects to whatever a pid names, and a pid is
/// only a claim, so it must name the address that the message came from.
fn sender(listener: &Listener, head: &Message, addrs: PeerAddrs) -> Result<Driver, RequestError> {
    let (pid, peer) = (Pid::of_sender(head).map_err(RequestError::unusable)?, addrs.peer);
    if listener.any_pid || peer.is_loopback() || pid.address.ip() == peer {
        return Ok(Driver { pid, peer, master: Pid::master(addrs.dialled) });
    }
    let why = format!(
        "refused a driver at {peer} whose pid names {}; behind NAT, give --gateway-any-pid",
        pid.address.ip()
    );
    if let Some(gateway) = listener.leader.local_gateway() {
        gateway.daemon.observer.warn(why.clone());
    }
    Err(RequestError::Unusable(why))
}

fn is_subscribed(listener: &Listener, driver: &Driver) -> bool {
    listener
        .leader
        .local_gateway()
        .is_some_and(|it| it.registry().drivers.contains_key(&driver.pid))
}

async fn take(
    gateway: &Arc<Gateway>,
    driver: Driver,
    message: &Message,
) -> Result<(), DecodeError> {
    let Driver { pid, peer, .. } = driver.clone();
    let answer = match v0::Incoming::decode(message)? {
        v0::Incoming::Subscribe(call, force) => return subscribe(gateway, driver, call, force),
        v0::Incoming::Call(raw) => {
            let call: Call = raw.decode()?;
            let mailbox = call.framework_id.as_ref().and_then(|id| gateway.mailbox(id));
            if let Some(mailbox) =
                mailbox.filter(|_| !matches!(call.r#type(), Type::Unknown | Type::Subscribe))
            {
                _ = mailbox
                    .calls
                    .send(Incoming { from: Sender::Driver(driver), call, raw, reply: None })
                    .await;
            }
            None
        }
        v0::Incoming::Deactivate => {
            control(gateway, &pid, Control::Deactivate(driver));
            return Ok(());
        }
        v0::Incoming::Authenticate(scheduler) => {
            scheduler.zip(random_uuid()).map(|(scheduler, nonce)| {
                gateway.registry().challenges.begin(
                    pid.clone(),
                    peer,
                    scheduler,
                    format!("<{nonce}@haggle>"),
                );
                (Outgoing::mechanism(MECHANISM), driver)
            })
        }
        v0::Incoming::AuthenticationStart(mechanism) if mechanism == MECHANISM => gateway
            .registry()
            .challenges
            .challenge(&pid, peer)
            .map(|it| (Outgoing::challenge(it), driver)),
        v0::Incoming::AuthenticationStart(_) => Some((Outgoing::NOT_AUTHENTICATED, driver)),
        v0::Incoming::AuthenticationStep(answer) => {
            let proved = gateway.registry().challenges.answer(
                &pid,
                peer,
                &answer,
                &gateway.settings.credentials,
            );
            if proved == Some(false) {
                gateway
                    .daemon
                    .observer
                    .warn(format!("a driver at {peer} did not prove any of --gateway-credentials"));
            }
            proved.map(|it| {
                (if it { Outgoing::AUTHENTICATED } else { Outgoing::NOT_AUTHENTICATED }, driver)
            })
        }
        v0::Incoming::Other => None,
    };
    if let Some((answer, driver)) = answer {
        // Waiting for this keeps a flood of messages from becoming a flood of connections.
        send_single_message(gateway, &driver, &answer.request(&driver.master, &pid)).await;
    }
    Ok(())
}

/// A driver repeats SUBSCRIBE until it is answered, and each one passed on would make a framework.
fn subscribe(
    gateway: &Arc<Gateway>,
    driver: Driver,
    call: Raw,
    force: Option<bool>,
) -> Result<(), DecodeError> {
    let mut registration = Registration::new(call, Encoding::Protobuf)?;
    let proof = gateway.registry().challenges.proof(&driver.pid, driver.peer).cloned();
    registration.authorization = proof.as_ref().map(Credentials::authorization);
    (registration.principal, registration.driver) =
        (proof.map(|it| it.principal), Some(driver.clone()));
    if gateway.registry().drivers.contains_key(&driver.pid) {
        control(
            gateway,
            &driver.pid,
            Control::Repeat(Box::new(registration), force == Some(false)),
        );
        return Ok(());
    }
    let Some(permit) = SubscribePermit::take(gateway, &registration) else { return Ok(()) };
    if !gateway.registry().subscribing.insert(driver.pid.clone()) {
        return Ok(());
    }
    let gateway = gateway.clone();
    tokio::spawn(async move {
        if let Err(Some(why)) = arrive(&gateway, &permit, &driver, registration, force).await {
            send_single_message(&gateway, &driver, &fatal(&driver, &why)).await;
        }
        gateway.registry().subscribing.remove(&driver.pid);
    });
    Ok(())
}

/// The error is what to tell the driver, or nothing if it should try again.
async fn arrive(
    gateway: &Arc<Gateway>,
    permit: &SubscribePermit,
    driver: &Driver,
    registration: Registration,
    force: Option<bool>,
) -> Result<(), Option<String>> {
    let info = registration.info();
    let refuse = |why: String| {
        log_refusal(gateway, &registration, &why);
        Err(Some(why))
    };
    if let Some(proved) = &registration.principal
        && info.principal.as_ref().is_some_and(|claimed| claimed != proved)
    {
        return refuse(format!(
            "Framework principal does not match authenticated principal '{proved}'"
        ));
    }
    // Without `force`, a driver must not displace another scheduler. v1 always does, so this falls to haggle.
    if let (Some(false), Some(id)) = (force, &info.id) {
        let is_held = gateway.mailbox(id).is_some()
            || matches!(
                gateway.client.probe(id, registration.authorization.as_deref(), None).await,
                Ok(FrameworkState::OtherScheduler)
            );
        if is_held {
            return refuse(FAILED_OVER.to_owned());
        }
    }
    match permit.subscribe(&registration).await {
        Ok(opened) => gateway.register(Arrival {
            registration,
            opened,
            downstream: Downstream { outbox: dial(driver), stream_id: None },
        }),
        Err(Refusal::Event(_, why)) => return Err(Some(why)),
        Err(Refusal::Failure(error @ Error::Refused(..))) if error.is_final() => {
            return Err(Some(error.to_string()));
        }
        Err(Refusal::Failure(_)) => {}
    }
    Ok(())
}

fn control(gateway: &Gateway, pid: &Pid, control: Control) {
    let id = gateway.registry().drivers.get(pid).cloned();
    _ = id
        .and_then(|id| gateway.mailbox(&id))
        .map(|mailbox| mailbox.control.try_send(control).is_ok());
}
