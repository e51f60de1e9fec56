//! The connections that haggle makes to drivers.

use std::io;
use std::time::Duration;

use haggle_engine::proxy::Driver;
use haggle_mesos::http::Decoder;
use haggle_mesos::v0::Outgoing;
use haggle_mesos::{Encoding, Raw, event};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::outbox::{Deliveries, Hangup, Outbox};
use crate::{Gateway, REQUEST_TIMEOUT};

const SAY_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens a connection to `driver`. The outbox closes when the driver has gone.
pub(crate) fn dial(driver: &Driver) -> Outbox {
    let (hangup, driver) = (Hangup::default(), driver.clone());
    let (outbox, deliveries) = Outbox::new(hangup.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = hangup.due() => {}
            Err(error) = deliver(&driver, deliveries) => {
                tracing::debug!("lost the driver {}: {error}", driver.pid);
                // One that is still there would otherwise wait for ever.
                if let Ok(Ok(mut stream)) = timeout(REQUEST_TIMEOUT, TcpStream::connect(driver.pid.address)).await {
                    _ = stream.write_all(&fatal(&driver, "Framework disconnected")).await;
                }
            }
        }
    });
    outbox
}

/// The message that tells a driver to abort.
pub(super) fn fatal(driver: &Driver, why: &str) -> bytes::Bytes {
    Outgoing::intact(&Raw::new(Encoding::Protobuf, &event::error(why)))
        .request(&driver.master, &driver.pid)
}

/// Sends one message on a connection of its own, or gives up. A driver repeats what gets no answer.
pub(super) async fn send_single_message(gateway: &Gateway, driver: &Driver, request: &[u8]) {
    let send = async {
        let _turn = gateway.single_messages.acquire().await;
        let mut stream = TcpStream::connect(driver.pid.address).await?;
        stream.write_all(request).await?;
        // Closing with its answer unread would reset the connection.
        _ = timeout(Duration::from_secs(1), stream.read(&mut [0; 256])).await;
        io::Result::Ok(())
    };
    _ = timeout(SAY_TIMEOUT, send).await;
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
        match timeout(REQUEST_TIMEOUT, TcpStream::connect(driver.pid.address))
            .await
            .unwrap_or_else(|it| Err(it.into()))
        {
            Err(error)
                if error.kind() != io::ErrorKind::ConnectionRefused
                    && start.elapsed() < 2 * REQUEST_TIMEOUT =>
            {
                sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
