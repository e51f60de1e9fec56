//! One subscription: a stream of events on one connection, and calls on another.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::recordio::Decoder;
use haggle_mesos::{Encoding, Raw};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use crate::http::{Connection, MAX_REDIRECTS, Trust, Url, read_body};
use crate::{CallResponse, Calls, Error, within};

/// The scheduler API's path.
pub const ENDPOINT: &str = "/api/v1/scheduler";
/// The header that ties a call to its subscription.
pub const STREAM_ID: &str = "mesos-stream-id";
pub(crate) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(15);
const MISSED_HEARTBEATS: u32 = 5;

/// A principal and its secret, for HTTP basic authentication.
#[derive(Clone)]
pub struct Credentials {
    /// The principal.
    pub principal: String,
    /// The secret.
    pub secret: String,
}

impl Credentials {
    /// The value of an `Authorization` header.
    pub fn authorization(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.principal, self.secret)))
    }

    /// Those in an `Authorization` header.
    pub fn of(authorization: &str) -> Option<Self> {
        let pair = BASE64_STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?;
        let (principal, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
        Some(Self { principal: principal.to_owned(), secret: secret.to_owned() })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// A stream that a master has opened. Its first event may still be an ERROR.
pub struct Subscription {
    /// The master's side.
    pub events: Events,
    /// The scheduler's side.
    pub calls: Calls,
}

/// The master's side of a [`Subscription`].
pub struct Events {
    body: Incoming,
    encoding: Encoding,
    decoder: Decoder,
    heartbeat: Duration,
    last_heard: Instant,
    _connection: Connection,
}

impl Subscription {
    /// Sends the SUBSCRIBE `call` to `master`, or to the leader that it names, and asks for
    /// `events` in that encoding.
    pub async fn open(
        master: &Url,
        trust: &Trust,
        authorization: Option<&str>,
        call: &Raw,
        events: Encoding,
    ) -> Result<Self, Error> {
        let mut headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(events.content_type()))]);
        headers.extend(authorization.and_then(|it| Some((AUTHORIZATION, it.try_into().ok()?))));
        let mut url = master.join(ENDPOINT);
        for _ in 0..=MAX_REDIRECTS {
            let (mut connection, mut own) = (Connection::open(&url, trust).await?, headers.clone());
            own.insert(CONTENT_TYPE, HeaderValue::from_static(call.encoding.content_type()));
            let request = connection.send(Method::POST, &url, own, call.bytes.clone());
            let response = within(RESPONSE_TIMEOUT, "an answer to SUBSCRIBE", request).await?;
            let status = response.status();
            if status.is_redirection() {
                url = url.follow(response.headers())?;
                if url.path.is_empty() {
                    url = url.join(ENDPOINT);
                }
                continue;
            }
            if status != StatusCode::OK {
                let body = within(RESPONSE_TIMEOUT, "a body", read_body(response, 64 << 10)).await;
                return Err(
                    CallResponse { status, body: body.unwrap_or_default() }.refusal_of("SUBSCRIBE")
                );
            }
            let Some(stream_id) = response.headers().get(STREAM_ID) else {
                return Err(Error::Protocol(
                    "its answer has no `Mesos-Stream-Id`; is it a Mesos master?".to_owned(),
                ));
            };
            headers.insert(STREAM_ID, stream_id.clone());
            let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
            let events = Events {
                encoding: content_type.and_then(Encoding::from_content_type).unwrap_or(events),
                body: response.into_body(),
                decoder: Decoder::default(),
                heartbeat: DEFAULT_HEARTBEAT,
                last_heard: Instant::now(),
                _connection: connection,
            };
            return Ok(Self {
                events,
                calls: Calls { leader: url, headers, trust: trust.clone() },
            });
        }
        Err(Error::Protocol("the masters redirect in a circle".to_owned()))
    }
}

impl Events {
    /// The next event, and the bytes that it came in. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<(Event, Raw), Error> {
        let garbled = |error: &dyn fmt::Display| {
            Error::Protocol(format!("the event stream is garbled: {error}"))
        };
        loop {
            if let Some(bytes) = self.decoder.next_record().map_err(|error| garbled(&error))? {
                let raw = Raw { encoding: self.encoding, bytes };
                let event: Event = raw.decode().map_err(|error| garbled(&error))?;
                let seconds =
                    event.subscribed.as_ref().and_then(|it| it.heartbeat_interval_seconds);
                if let Some(seconds) = seconds.filter(|seconds| (0.01..=3600.0).contains(seconds)) {
                    self.heartbeat = Duration::from_secs_f64(seconds);
                }
                return Ok((event, raw));
            }
            let frame =
                timeout_at(self.last_heard + self.heartbeat * MISSED_HEARTBEATS, self.body.frame());
            let frame = frame.await.map_err(|_| Error::Timeout("a heartbeat"))?.transpose()?;
            let frame =
                frame.ok_or_else(|| Error::Protocol("the master closed the stream".to_owned()))?;
            self.last_heard = Instant::now();
            self.decoder.push(frame.data_ref().map_or(&[], Bytes::as_ref));
        }
    }
}

impl CallResponse {
    /// The error that this is, if it refuses the call with this name.
    pub fn refusal_of(self, call: &'static str) -> Error {
        let text = match self.status {
            StatusCode::UNAUTHORIZED => "the principal or its secret is missing or wrong".into(),
            _ => String::from_utf8_lossy(&self.body),
        };
        Error::Refused(call, self.status, text.chars().take(4096).collect())
    }
}
