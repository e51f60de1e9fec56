//! Opening a TCP or TLS stream to a server.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::{Trust, Url};
use crate::Error;
use crate::timeout::{CONNECT_TIMEOUT, within};

/// For how long a host's name is tried alone, before its fallback address is tried as well.
const NAME_HEAD_START: Duration = Duration::from_millis(250);

/// A byte stream, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Opens a stream to the server of `url`, with TLS if `url` says so.
pub(crate) async fn dial(url: &Url, trust: &Trust) -> Result<Box<dyn Stream>, Error> {
    within(CONNECT_TIMEOUT, "a connection", async {
        let stream = connect_tcp(url).await?;
        stream.set_nodelay(true)?;
        if !url.tls {
            return Ok(Box::new(stream) as Box<dyn Stream>);
        }
        let name = ServerName::try_from(bare_host(url).to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(trust.config().clone());
        Ok(Box::new(connector.connect(name, stream).await?))
    })
    .await
}

/// Connects to the host of `url`. If that fails or is slow, any fallback address is tried too.
pub(super) async fn connect_tcp(url: &Url) -> io::Result<TcpStream> {
    let host = bare_host(url);
    let by_name = TcpStream::connect((host, url.port));
    let Some(address) = url.fallback else { return by_name.await };
    let mut by_name = std::pin::pin!(by_name);
    match tokio::time::timeout(NAME_HEAD_START, &mut by_name).await {
        Ok(Ok(stream)) => Ok(stream),
        Ok(Err(_)) => TcpStream::connect(address).await,
        Err(_still_connecting) => tokio::select! {
            Ok(stream) = by_name => Ok(stream),
            Ok(stream) = TcpStream::connect(address) => Ok(stream),
            else => Err(io::Error::other(format!("neither {host} nor {address} answers"))),
        },
    }
}

/// The host of `url`, without the brackets around an IPv6 address.
fn bare_host(url: &Url) -> &str {
    url.host().trim_matches(['[', ']'])
}
