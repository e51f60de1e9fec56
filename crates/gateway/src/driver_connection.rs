//! The connections that haggle makes to v0 drivers. In libprocess a message is never answered on the
//! connection that brought it, so everything for a driver is sent to the address in its pid.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use haggle_engine::proxy::Driver;
use haggle_mesos::http::Decoder;
use haggle_mesos::v0::Outgoing;
use haggle_mesos::{Encoding, Raw, event};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::limits::REQUEST_TIMEOUT;
use crate::mailbox::Downstream;
use crate::outbox::{Hangup, Outbox, OutboxReceiver};

/// How long sending a single message may take, including the wait for a permit.
const SINGLE_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the HTTP response to a single message is waited for.
const SINGLE_RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Starts a task that connects to `driver` and sends it events. The returned outbox closes when the driver
/// has gone.
pub(crate) fn open(driver: &Driver) -> Downstream {
    let driver = driver.clone();
    let hangup = Hangup::default();
    let (outbox, messages) = Outbox::new(hangup.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = hangup.due() => {}
            Err(error) = deliver(&driver, messages) => {
                tracing::debug!("lost the driver {}: {error}", driver.pid);
                // A driver that is still alive would otherwise wait for events for ever.
                if let Ok(mut stream) = connect_once(&driver).await {
                    _ = stream.write_all(&error_message(&driver, "Framework disconnected")).await;
                }
            }
        }
    });
    Downstream { outbox, stream_id: None }
}

/// Builds the message that tells a driver to abort, and `why`.
pub(crate) fn error_message(driver: &Driver, why: &str) -> Bytes {
    let event = Raw::new(Encoding::Protobuf, &event::error(why));
    Outgoing::intact(&event).request(&driver.master, &driver.pid)
}

/// Sends one `message` on a connection of its own, once one of the `permits` is free. A failure is ignored,
/// because a driver repeats any request that gets no answer.
pub(crate) async fn send_single_message(permits: &Semaphore, driver: &Driver, message: &[u8]) {
    let send = async {
        let _permit = permits.acquire().await;
        let mut stream = TcpStream::connect(driver.pid.address).await?;
        stream.write_all(message).await?;
        // Closing with the driver's response unread would reset the connection.
        _ = timeout(SINGLE_RESPONSE_TIMEOUT, stream.read(&mut [0; 256])).await;
        io::Result::Ok(())
    };
    _ = timeout(SINGLE_MESSAGE_TIMEOUT, send).await;
}

/// Writes `messages` to the driver. Returns only when the driver has gone.
async fn deliver(driver: &Driver, mut messages: OutboxReceiver) -> io::Result<()> {
    let mut stream = connect(driver).await?;
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.split();
    let write = async {
        while let Some(message) = messages.next().await {
            writer.write_all(&message).await?;
        }
        // The connection stays open until its `Hangup` is due.
        std::future::pending().await
    };
    tokio::select! {
        result = write => result,
        result = watch_responses(reader) => result,
    }
}

/// Reads the driver's HTTP responses, and fails once they show that it has gone.
async fn watch_responses(mut reader: ReadHalf<'_>) -> io::Result<()> {
    let mut decoder = Decoder::default();
    while reader.read_buf(decoder.buffer()).await? > 0 {
        while let Some(response) = decoder.next_message().map_err(io::Error::other)? {
            // A driver that has stopped inside a live process closes no connection, but its pid is unknown.
            if response.status == 404 {
                return Err(io::Error::other("it has stopped"));
            }
        }
    }
    Err(io::Error::other("it has hung up"))
}

/// Connects to the driver. A refused connection proves that the driver has gone. Any other failure may be
/// the network's, so it is retried for a while.
async fn connect(driver: &Driver) -> io::Result<TcpStream> {
    let give_up_at = Instant::now() + 2 * REQUEST_TIMEOUT;
    loop {
        let error = match connect_once(driver).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        if error.kind() == io::ErrorKind::ConnectionRefused || Instant::now() >= give_up_at {
            return Err(error);
        }
        sleep(CONNECT_RETRY_INTERVAL).await;
    }
}

async fn connect_once(driver: &Driver) -> io::Result<TcpStream> {
    timeout(REQUEST_TIMEOUT, TcpStream::connect(driver.pid.address)).await?
}
