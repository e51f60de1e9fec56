//! Single HTTP/1.1 connections, plain or over TLS. There is no pool: Mesos cares which connection
//! a request travels on.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, HeaderMap};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{
    SendRequest, {self},
};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::subscription::RESPONSE_TIMEOUT;
use crate::{Error, within};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
/// For how long a host's name is tried alone before its known address is tried beside it.
const NAME_HEAD_START: Duration = Duration::from_millis(250);
pub(crate) const MAX_REDIRECTS: usize = 5;

/// A server and a path on it: `HOST:PORT`, or an `http` or `https` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    /// Whether it speaks TLS.
    pub tls: bool,
    host: String,
    port: u16,
    /// Where to connect if `host` does not lead to the server.
    pub(crate) fallback: Option<SocketAddr>,
    /// The path, with no slash at its end.
    pub path: String,
}

impl Url {
    /// Reads an address in which a host with no scheme and no port means `default_port`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, Error> {
        let error = Error::Address;
        let (tls, port, rest) = match text.trim().split_once("://") {
            Some(("http", rest)) => (false, 80, rest),
            Some(("https", rest)) => (true, 443, rest),
            Some(_) => return Err(error("its scheme must be `http` or `https`")),
            None => (false, default_port, text.trim()),
        };
        let uri = Uri::from_str(&format!("http://{rest}"))
            .map_err(|_| error("write `HOST:PORT` or a URL"))?;
        let authority = uri
            .authority()
            .filter(|it| !it.host().is_empty())
            .ok_or_else(|| error("it has no host"))?;
        if authority.as_str().contains('@') {
            return Err(error("credentials do not belong in it"));
        }
        let port = match authority.port_u16() {
            None if authority.as_str() != authority.host() => {
                return Err(error("its port must be from 0 to 65535"));
            }
            given => given.unwrap_or(port),
        };
        let path =
            uri.path_and_query().map_or("", |it| it.as_str()).trim_end_matches('/').to_owned();
        Ok(Self { tls, host: authority.host().to_owned(), port, fallback: None, path })
    }

    /// Where a `Location` header leads. A master's has no scheme. TLS is never given up.
    pub fn follow(&self, headers: &HeaderMap) -> Result<Self, Error> {
        let location = headers.get("location").and_then(|value| value.to_str().ok());
        let location =
            location.ok_or_else(|| Error::Protocol("a redirect has no `Location`".to_owned()))?;
        let next = match (location.starts_with("//"), location.starts_with('/')) {
            (true, _) => Self::parse(&format!("{}:{location}", self.scheme()), 0)?,
            (false, true) => Self { path: location.to_owned(), ..self.clone() },
            (false, false) => Self::parse(location, 0)?,
        };
        if self.tls && !next.tls {
            return Err(Error::Protocol(format!("refusing a redirect from TLS to {next}")));
        }
        Ok(next)
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.authority())
    }

    /// The host.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host and port.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The same with `more` added to its path.
    pub fn join(&self, more: &str) -> Self {
        Self { path: format!("{}{more}", self.path), ..self.clone() }
    }

    fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

/// Without its query, which may hold a token.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path.split('?').next().unwrap_or_default())
    }
}

/// Whose certificates are trusted. By default, the system's authorities, read on first use.
#[derive(Clone, Debug, Default)]
pub struct Trust(Arc<OnceLock<Arc<ClientConfig>>>);

impl Trust {
    /// Only the authorities in this PEM text.
    pub fn only(pem: &[u8]) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()) {
            (0, _) => Err(Error::Certificates),
            _ => Ok(Self(Arc::new(tls_config(roots).into()))),
        }
    }

    fn connector(&self) -> TlsConnector {
        let config = self.0.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            tls_config(roots)
        });
        config.clone().into()
    }
}

fn tls_config(roots: RootCertStore) -> Arc<ClientConfig> {
    #[expect(
        deprecated,
        reason = "no Mesos speaks post-quantum TLS, and ring builds without CMake"
    )]
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    #[expect(clippy::expect_used, reason = "ring's provider has every default version")]
    let builder = builder.with_safe_default_protocol_versions().expect("TLS is supported");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

/// One connection, which is closed when this is dropped.
#[derive(Debug)]
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: JoinHandle<()>,
}

impl Connection {
    /// Connects to the server of `url`.
    pub async fn open(url: &Url, trust: &Trust) -> Result<Self, Error> {
        let (sender, connection) = http1::handshake(TokioIo::new(dial(url, trust).await?)).await?;
        // Its errors reach whoever is waiting for a response.
        Ok(Self { sender, driver: tokio::spawn(async { _ = connection.await }) })
    }

    /// Sends one request, and gives the response as soon as its head has come.
    pub async fn send(
        &mut self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Error> {
        let malformed = |_| Error::Address("it has characters that a request cannot carry");
        headers.extend(HeaderValue::try_from(url.authority()).map(|host| (HOST, host)));
        let path = if url.path.is_empty() { "/" } else { &url.path };
        let mut request =
            Request::builder().method(method).uri(path).body(Full::new(body)).map_err(malformed)?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) async fn dial(url: &Url, trust: &Trust) -> Result<Box<dyn Stream>, Error> {
    let host = url.host.trim_matches(['[', ']']);
    within(CONNECT_TIMEOUT, "a connection", async {
        let stream = connect(host, url.port, url.fallback).await?;
        stream.set_nodelay(true)?;
        if !url.tls {
            return Ok(Box::new(stream) as Box<dyn Stream>);
        }
        let name = ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?;
        Ok(Box::new(trust.connector().connect(name, stream).await?))
    })
    .await
}

async fn connect(
    host: &str,
    port: u16,
    fallback: Option<SocketAddr>,
) -> std::io::Result<TcpStream> {
    let by_name = TcpStream::connect((host, port));
    let Some(address) = fallback else { return by_name.await };
    let mut by_name = std::pin::pin!(by_name);
    match tokio::time::timeout(NAME_HEAD_START, &mut by_name).await {
        Ok(Ok(stream)) => Ok(stream),
        Ok(Err(_)) => TcpStream::connect(address).await,
        Err(_) => tokio::select! {
            Ok(stream) = by_name => Ok(stream),
            Ok(stream) = TcpStream::connect(address) => Ok(stream),
            else => Err(std::io::Error::other(format!("neither {host} nor {address} answers"))),
        },
    }
}

/// Sends a request to a master, and again to the leader if that master redirects. Every master gets
/// the credentials. The response's body can be read for as long as the connection is kept.
pub async fn ask_master(
    mut url: Url,
    trust: &Trust,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(Connection, Response<Incoming>), Error> {
    for _ in 0..=MAX_REDIRECTS {
        let mut connection = Connection::open(&url, trust).await?;
        let request = connection.send(method.clone(), &url, headers.clone(), body.clone());
        let response = within(RESPONSE_TIMEOUT, "the master's answer", request).await?;
        if !response.status().is_redirection() {
            return Ok((connection, response));
        }
        // Some versions of Mesos leave the path or the query out of a redirect.
        url = Url { path: url.path.clone(), ..url.follow(response.headers())? };
    }
    Err(Error::Protocol("the masters redirect in a circle".to_owned()))
}

/// Fetches `url`, following redirects, and gives a body of at most `limit` bytes.
pub async fn get(
    mut url: Url,
    trust: &Trust,
    mut headers: HeaderMap,
    limit: usize,
) -> Result<Bytes, Error> {
    within(FETCH_TIMEOUT, "a download", async {
        for _ in 0..=MAX_REDIRECTS {
            let mut connection = Connection::open(&url, trust).await?;
            let response =
                connection.send(Method::GET, &url, headers.clone(), Bytes::new()).await?;
            match response.status() {
                status if status.is_redirection() => {
                    let next = url.follow(response.headers())?;
                    if next.host != url.host {
                        headers.remove(http::header::AUTHORIZATION);
                    }
                    url = next;
                }
                status if status.is_success() => return read_body(response, limit).await,
                status => return Err(Error::Refused("GET", status, url.origin())),
            }
        }
        Err(Error::Protocol("it redirects in a circle".to_owned()))
    })
    .await
}

/// A response's body, of at most `limit` bytes.
pub async fn read_body(response: Response<Incoming>, limit: usize) -> Result<Bytes, Error> {
    let body = Limited::new(response.into_body(), limit).collect().await;
    Ok(body
        .map_err(|error| Error::Protocol(format!("cannot read the response: {error}")))?
        .to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        Url::parse(text, 5050).map_or_else(|error| error.to_string(), |url| url.to_string())
    }

    fn followed(from: &str, location: &'static str) -> Result<String, Error> {
        let headers =
            HeaderMap::from_iter([(http::header::LOCATION, HeaderValue::from_static(location))]);
        Url::parse(from, 0)?.follow(&headers).map(|url| url.to_string())
    }

    #[test]
    fn reads_hosts_and_urls() {
        assert_eq!(parsed("leader"), "http://leader:5050");
        assert_eq!(parsed("[::1]:5051"), "http://[::1]:5051");
        assert_eq!(parsed("https://proxy/mesos/"), "https://proxy:443/mesos");
        assert!(parsed("leader:99999").contains("its port"));
        assert!(!parsed("http://me:hunter2@leader").contains("hunter2"));
        assert_eq!(parsed("https://store/a.wasm?token=hunter2"), "https://store:443/a.wasm");
    }

    #[test]
    fn a_redirect_keeps_its_scheme_and_never_drops_tls() {
        assert_eq!(followed("https://a:1", "//b:2/master/api").unwrap(), "https://b:2/master/api");
        assert!(followed("https://a:1", "http://b:2/api").is_err());
    }
}
