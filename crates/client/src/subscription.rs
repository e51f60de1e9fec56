//! One subscription: a stream of events on one connection, and calls on another.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::recordio::Decoder;
use haggle_mesos::{Encoding, Raw};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use crate::http::{Connection, MAX_REDIRECTS, Trust, Url, masters_redirect_in_a_circle, read_body};
use crate::protocol::MAX_REFUSAL_BODY;
use crate::timeout::{RESPONSE_TIMEOUT, within};
use crate::{CallResponse, Calls, ENDPOINT, Error, STREAM_ID};

/// The interval between heartbeats that is assumed until SUBSCRIBED gives one.
const DEFAULT_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
/// An interval between heartbeats outside this range of seconds is ignored.
const PLAUSIBLE_HEARTBEAT_SECONDS: RangeInclusive<f64> = 0.01..=3600.0;
/// A stream that is silent for this many intervals is taken to be dead.
const MAX_MISSED_HEARTBEATS: u32 = 5;

/// A subscription whose stream the master has opened. Its first event may still be an ERROR.
pub struct Subscription {
    /// The events from the master.
    pub events: Events,
    /// The way to send calls to the master.
    pub calls: Calls,
}

/// The stream of events of a [`Subscription`].
pub struct Events {
    body: Incoming,
    encoding: Encoding,
    decoder: Decoder,
    heartbeat_interval: Duration,
    last_received: Instant,
    /// `body` can be read only while this is kept.
    _connection: Connection,
}

impl Subscription {
    /// Sends the SUBSCRIBE `call` to `master`, or to the leader to which that redirects, and asks for
    /// events in `event_encoding`. `authorization` is the value of the `Authorization` header.
    pub async fn open(
        master: &Url,
        trust: &Trust,
        authorization: Option<&str>,
        call: &Raw,
        event_encoding: Encoding,
    ) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static(event_encoding.content_type()));
        if let Some(Ok(authorization)) = authorization.map(HeaderValue::from_str) {
            headers.insert(AUTHORIZATION, authorization);
        }
        let LeaderResponse { leader, connection, response } =
            send_subscribe(master, trust, headers.clone(), call).await?;

        let status = response.status();
        if status != StatusCode::OK {
            let body = read_body(response, MAX_REFUSAL_BODY);
            let body = within(RESPONSE_TIMEOUT, "a body", body).await.unwrap_or_default();
            return Err(CallResponse { status, body }.refusal_of("SUBSCRIBE"));
        }
        let Some(stream_id) = response.headers().get(STREAM_ID) else {
            return Err(Error::Protocol(
                "its answer has no `Mesos-Stream-Id`; is it a Mesos master?".to_owned(),
            ));
        };
        headers.insert(STREAM_ID, stream_id.clone());

        let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let events = Events {
            encoding: content_type.and_then(Encoding::from_content_type).unwrap_or(event_encoding),
            body: response.into_body(),
            decoder: Decoder::default(),
            heartbeat_interval: DEFAULT_HEARTBEAT_INTERVAL,
            last_received: Instant::now(),
            _connection: connection,
        };
        Ok(Self { events, calls: Calls { leader, headers, trust: trust.clone() } })
    }
}

impl Events {
    /// Waits for the next event, and returns it both decoded and as it was sent. This is cancel-safe.
    pub async fn next(&mut self) -> Result<(Event, Raw), Error> {
        loop {
            if let Some(bytes) = self.decoder.next_record().map_err(garbled)? {
                let raw = Raw { encoding: self.encoding, bytes };
                let event: Event = raw.decode().map_err(garbled)?;
                if let Some(subscribed) = &event.subscribed
                    && let Some(seconds) = subscribed.heartbeat_interval_seconds
                    && PLAUSIBLE_HEARTBEAT_SECONDS.contains(&seconds)
                {
                    self.heartbeat_interval = Duration::from_secs_f64(seconds);
                }
                return Ok((event, raw));
            }
            self.receive().await?;
        }
    }

    /// Waits for more of the stream, and gives it to the decoder.
    async fn receive(&mut self) -> Result<(), Error> {
        let deadline = self.last_received + self.heartbeat_interval * MAX_MISSED_HEARTBEATS;
        let frame = match timeout_at(deadline, self.body.frame()).await {
            Ok(Some(frame)) => frame?,
            Ok(None) => return Err(Error::Protocol("the master closed the stream".to_owned())),
            Err(_) => return Err(Error::Timeout("a heartbeat")),
        };
        self.last_received = Instant::now();
        if let Some(data) = frame.data_ref() {
            self.decoder.push(data);
        }
        Ok(())
    }
}

/// The first response to SUBSCRIBE that is not a redirect.
struct LeaderResponse {
    /// The endpoint that gave the response.
    leader: Url,
    connection: Connection,
    response: Response<Incoming>,
}

/// Sends SUBSCRIBE to `master`, and follows redirects to the leader.
async fn send_subscribe(
    master: &Url,
    trust: &Trust,
    mut headers: HeaderMap,
    call: &Raw,
) -> Result<LeaderResponse, Error> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(call.encoding.content_type()));
    let mut url = master.join(ENDPOINT);
    for _ in 0..=MAX_REDIRECTS {
        let mut connection = Connection::open(&url, trust).await?;
        let request = connection.send(Method::POST, &url, headers.clone(), call.bytes.clone());
        let response = within(RESPONSE_TIMEOUT, "an answer to SUBSCRIBE", request).await?;
        if !response.status().is_redirection() {
            return Ok(LeaderResponse { leader: url, connection, response });
        }
        url = url.follow(response.headers())?;
        // Some versions of Mesos leave the path out of a redirect.
        if url.path.is_empty() {
            url = url.join(ENDPOINT);
        }
    }
    Err(masters_redirect_in_a_circle())
}

fn garbled(error: impl fmt::Display) -> Error {
    Error::Protocol(format!("the event stream is garbled: {error}"))
}
