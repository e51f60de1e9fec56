//! The libprocess protocol, as a master speaks it to libmesos' scheduler driver.
//!
//! Connections are one-way: a driver's messages come in on its own, and the answers go out on one
//! that haggle makes to the address in its pid.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use haggle_client::{Credentials, Error};
use haggle_engine::gateway::{Driver, Enrolment};
use haggle_mesos::http::{Decoder, Message};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::v0::{self, Outgoing, Pid};
use haggle_mesos::{DecodeError, Encoding, Raw, event};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::auth::MECHANISM;
use super::door::{Door, Ends, PATIENCE};
use super::outbox::{Deliveries, Hangup, Outbox};
use super::session::{Arrival, Control, FAILED_OVER, Incoming, Line, Sender};
use super::upstream::{self, Refusal};
use super::{Gateway, nonce};

const ACCEPTED: &[u8] = b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";

/// Takes a driver's messages, the first bytes of which are `start`, until it hangs up or errs.
pub(super) async fn converse(
    door: &Door,
    mut stream: TcpStream,
    start: &[u8],
    ends: Ends,
) -> io::Result<()> {
    let mut decoder = Decoder::default();
    decoder.buffer().extend_from_slice(start);
    loop {
        while let Some(message) = decoder.next_message().map_err(io::Error::other)? {
            Raw { encoding: Encoding::Protobuf, bytes: message.body.clone() }
                .check_parts()
                .map_err(io::Error::other)?;
            let pid = Pid::of_sender(&message).map_err(io::Error::other)?;
            if let Ok(gateway) = door.gateway().await {
                // haggle connects to whatever a pid names, and a pid is only a claim.
                if !(door.any_pid || ends.peer.is_loopback() || pid.address.ip() == ends.peer) {
                    gateway.observer.warn(format!("refused a driver at {} whose pid names {}; behind NAT, give --gateway-any-pid", ends.peer, pid.address.ip()));
                    return Ok(());
                }
                let driver = Driver { pid, peer: ends.peer, master: Pid::master(ends.dialled) };
                take(&gateway, driver, &message).await.map_err(io::Error::other)?;
            }
            // A driver never waits for this, and may be gone by now.
            _ = stream.try_write(ACCEPTED);
        }
        let limit = if decoder.is_mid_message() { PATIENCE } else { Duration::MAX };
        if timeout(limit, stream.read_buf(decoder.buffer())).await?? == 0 {
            return Ok(());
        }
    }
}

/// Opens a connection to `driver`. The outbox closes when the driver has gone.
pub(super) fn dial(driver: &Driver) -> Outbox {
    let (hangup, driver) = (Hangup::default(), driver.clone());
    let (outbox, deliveries) = Outbox::new(hangup.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = hangup.due() => {}
            Err(error) = deliver(&driver, deliveries) => {
                tracing::debug!("lost the driver {}: {error}", driver.pid);
                // One that is still there would otherwise wait for ever.
                if let Ok(Ok(mut stream)) = timeout(PATIENCE, TcpStream::connect(driver.pid.address)).await {
                    _ = stream.write_all(&fatal(&driver, "Framework disconnected")).await;
                }
            }
        }
    });
    outbox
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
            scheduler.zip(nonce()).map(|(scheduler, nonce)| {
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
        _ = timeout(PATIENCE, say(&driver, &answer.request(&driver.master, &pid))).await;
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
    let mut enrolment = Enrolment::new(call, Encoding::Protobuf)?;
    let proof = gateway.registry().challenges.proof(&driver.pid, driver.peer).cloned();
    enrolment.authorization = proof.as_ref().map(Credentials::authorization);
    (enrolment.principal, enrolment.driver) = (proof.map(|it| it.principal), Some(driver.clone()));
    if gateway.registry().drivers.contains_key(&driver.pid) {
        control(gateway, &driver.pid, Control::Repeat(Box::new(enrolment), force == Some(false)));
        return Ok(());
    }
    if !gateway.has_room_for(&enrolment)
        || !gateway.registry().subscribing.insert(driver.pid.clone())
    {
        return Ok(());
    }
    let gateway = gateway.clone();
    tokio::spawn(async move {
        if let Err(Some(why)) = arrive(&gateway, &driver, enrolment, force).await {
            _ = timeout(PATIENCE, say(&driver, &fatal(&driver, &why))).await;
        }
        gateway.registry().subscribing.remove(&driver.pid);
    });
    Ok(())
}

/// The error is what to tell the driver, or nothing if it should try again.
async fn arrive(
    gateway: &Arc<Gateway>,
    driver: &Driver,
    enrolment: Enrolment,
    force: Option<bool>,
) -> Result<(), Option<String>> {
    let info = enrolment.info();
    if let Some(proved) = enrolment
        .principal
        .as_ref()
        .filter(|&proved| Some(proved.as_str()) != info.principal.as_deref())
    {
        return Err(Some(format!(
            "Framework principal does not match authenticated principal '{proved}'"
        )));
    }
    // v1 always takes over, so this falls to haggle.
    if force == Some(false) && info.id.and_then(|id| gateway.mailbox(&id)).is_some() {
        return Err(Some(FAILED_OVER.to_owned()));
    }
    match upstream::subscribe(&gateway.client, &enrolment, None).await {
        Ok(opened) => gateway.welcome(Arrival {
            enrolment,
            opened,
            line: Line { outbox: dial(driver), stream_id: None },
        }),
        Err(Refusal::Event(_, why)) => return Err(Some(why)),
        Err(Refusal::Failure(error @ Error::Refused(..))) if error.is_final() => {
            return Err(Some(error.to_string()));
        }
        Err(Refusal::Failure(error)) => {
            gateway.observer.warn(format!("cannot subscribe for a driver: {error}"))
        }
    }
    Ok(())
}

fn control(gateway: &Gateway, pid: &Pid, control: Control) {
    let id = gateway.registry().drivers.get(pid).cloned();
    _ = id
        .and_then(|id| gateway.mailbox(&id))
        .map(|mailbox| mailbox.control.try_send(control).is_ok());
}

fn fatal(driver: &Driver, why: &str) -> bytes::Bytes {
    Outgoing::intact(&Raw::new(Encoding::Protobuf, &event::error(why)))
        .request(&driver.master, &driver.pid)
}

/// Sends one message on a connection of its own.
async fn say(driver: &Driver, request: &[u8]) -> io::Result<()> {
    let mut stream = TcpStream::connect(driver.pid.address).await?;
    stream.write_all(request).await?;
    // Closing with its answer unread would reset the connection.
    _ = timeout(Duration::from_secs(1), stream.read(&mut [0; 256])).await;
    Ok(())
}

async fn deliver(driver: &Driver, mut deliveries: Deliveries) -> io::Result<()> {
    let mut stream = connect(driver).await?;
    stream.set_nodelay(true)?;
    let (mut reader, mut writer) = stream.split();
    let write = async {
        while let Some(request) = deliveries.next().await {
            writer.write_all(&request).await?;
        }
        std::future::pending().await
    };
    let read = async {
        let mut decoder = Decoder::default();
        while reader.read_buf(decoder.buffer()).await? > 0 {
            while let Some(answer) = decoder.next_message().map_err(io::Error::other)? {
                // A driver that has stopped inside a live process closes nothing.
                if answer.status == 404 {
                    return Err(io::Error::other("it has stopped"));
                }
            }
        }
        Err(io::Error::other("it has hung up"))
    };
    tokio::select! {
        result = write => result,
        result = read => result,
    }
}

/// Only a refusal shows at once that a driver is gone. The network gets some time.
async fn connect(driver: &Driver) -> io::Result<TcpStream> {
    let start = Instant::now();
    loop {
        match timeout(PATIENCE, TcpStream::connect(driver.pid.address))
            .await
            .unwrap_or_else(|it| Err(it.into()))
        {
            Err(error)
                if error.kind() != io::ErrorKind::ConnectionRefused
                    && start.elapsed() < 2 * PATIENCE =>
            {
                sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
