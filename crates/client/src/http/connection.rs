//! Single hyper connections. There is no pool, because Mesos ties a subscription to its connection.

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;

use super::{MAX_REDIRECTS, Trust, Url, dial, masters_redirect_in_a_circle};
use crate::Error;
use crate::timeout::{RESPONSE_TIMEOUT, within};

/// One HTTP connection, which is closed when this is dropped.
#[derive(Debug)]
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// The task that reads and writes the socket.
    io_task: JoinHandle<()>,
}

impl Connection {
    /// Connects to the server of `url`.
    pub async fn open(url: &Url, trust: &Trust) -> Result<Self, Error> {
        let stream = dial(url, trust).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // An error of the connection also reaches whoever is waiting for a response.
        let io_task = tokio::spawn(async { _ = connection.await });
        Ok(Self { sender, io_task })
    }

    /// Sends one request, and returns the response as soon as its head has arrived.
    pub async fn send(
        &mut self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Error> {
        let malformed = || Error::Address("it has characters that a request cannot carry");
        headers.insert(HOST, HeaderValue::try_from(url.authority()).map_err(|_| malformed())?);
        let path = if url.path.is_empty() { "/" } else { &url.path };
        let request = Request::builder().method(method).uri(path).body(Full::new(body));
        let mut request = request.map_err(|_| malformed())?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.io_task.abort();
    }
}

/// Sends a request to a master, and again to the leader if that master redirects. Every master gets the
/// credentials in `headers`. The response's body can be read for as long as the connection is kept.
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
        url = url.follow_to_leader(response.headers())?;
    }
    Err(masters_redirect_in_a_circle())
}
