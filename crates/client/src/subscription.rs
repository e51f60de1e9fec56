//! One subscription: a stream of events on one connection, and calls on another.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::recordio::Decoder;
use haggle_mesos::{Encoding, call};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::mpsc;

use crate::http::{Connection, Trust, Url, read_body};
use crate::{Error, within};

const ENDPOINT: &str = "/api/v1/scheduler";
const STREAM_ID: &str = "mesos-stream-id";
const MAX_REDIRECTS: usize = 5;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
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

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// Sends calls, in order, on one subscription. Once that has ended they go nowhere.
#[derive(Clone, Debug)]
pub struct Caller(mpsc::UnboundedSender<Call>);

impl Caller {
    /// Queues a call.
    pub fn send(&self, call: Call) {
        _ = self.0.send(call);
    }
}

/// The master's side.
pub(crate) struct Events {
    body: Incoming,
    encoding: Encoding,
    decoder: Decoder,
    heartbeat: Duration,
    _connection: Connection,
}

/// The scheduler's side.
pub(crate) struct Calls {
    pub(crate) leader: Url,
    headers: HeaderMap,
    queue: mpsc::UnboundedReceiver<Call>,
}

pub(crate) async fn subscribe(
    master: &Url,
    trust: &Trust,
    credentials: Option<&Credentials>,
    framework: FrameworkInfo,
) -> Result<(Events, Calls, Caller), Error> {
    let protobuf = HeaderValue::from_static(Encoding::Protobuf.content_type());
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, protobuf.clone()), (ACCEPT, protobuf)]);
    headers.extend(credentials.and_then(basic).map(|value| (AUTHORIZATION, value)));
    let body = Bytes::from(Encoding::Protobuf.encode(&call::subscribe(framework)));

    let mut url = master.join(ENDPOINT);
    for _ in 0..=MAX_REDIRECTS {
        let mut connection = Connection::open(&url, trust).await?;
        let request = connection.send(Method::POST, &url, headers.clone(), body.clone());
        let response = within(RESPONSE_TIMEOUT, "an answer to SUBSCRIBE", request).await?;
        if response.status().is_redirection() {
            url = url.follow(response.headers())?;
            if url.path.is_empty() {
                url = url.join(ENDPOINT);
            }
            continue;
        }
        if response.status() != StatusCode::OK {
            return Err(refusal("SUBSCRIBE", response).await);
        }
        let Some(stream_id) = response.headers().get(STREAM_ID) else {
            return Err(Error::Protocol(
                "its answer has no `Mesos-Stream-Id`; is it a Mesos master?".to_owned(),
            ));
        };
        headers.insert(STREAM_ID, stream_id.clone());
        let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let events = Events {
            encoding: content_type
                .and_then(Encoding::from_content_type)
                .unwrap_or(Encoding::Protobuf),
            body: response.into_body(),
            decoder: Decoder::default(),
            heartbeat: DEFAULT_HEARTBEAT,
            _connection: connection,
        };
        let (sender, queue) = mpsc::unbounded_channel();
        return Ok((events, Calls { leader: url, headers, queue }, Caller(sender)));
    }
    Err(Error::Protocol("the masters redirect in a circle".to_owned()))
}

impl Events {
    pub(crate) async fn next(&mut self) -> Result<Event, Error> {
        let garbled = |error: &dyn fmt::Display| {
            Error::Protocol(format!("the event stream is garbled: {error}"))
        };
        loop {
            if let Some(record) = self.decoder.next_record().map_err(|error| garbled(&error))? {
                let event: Event =
                    self.encoding.decode(&record).map_err(|error| garbled(&error))?;
                let seconds =
                    event.subscribed.as_ref().and_then(|it| it.heartbeat_interval_seconds);
                if let Some(seconds) = seconds.filter(|seconds| (0.01..=3600.0).contains(seconds)) {
                    self.heartbeat = Duration::from_secs_f64(seconds);
                }
                return Ok(event);
            }
            let frame = async { Ok(self.body.frame().await.transpose()?) };
            let frame = within(self.heartbeat * MISSED_HEARTBEATS, "a heartbeat", frame).await?;
            let frame =
                frame.ok_or_else(|| Error::Protocol("the master closed the stream".to_owned()))?;
            self.decoder.push(frame.data_ref().map_or(&[], |data| data));
        }
    }
}

impl Calls {
    /// Sends calls until one fails, or there can be no more.
    pub(crate) async fn run(&mut self, trust: &Trust) -> Result<(), Error> {
        let mut kept: Option<Connection> = None;
        while let Some(call) = self.queue.recv().await {
            let name = call.r#type().as_str_name();
            tracing::debug!("sending {name}");
            within(RESPONSE_TIMEOUT, "an answer to a call", async {
                let usable = match &mut kept {
                    Some(connection) => connection.is_usable().await,
                    None => false,
                };
                let connection = match kept.take().filter(|_| usable) {
                    Some(connection) => kept.insert(connection),
                    None => kept.insert(Connection::open(&self.leader, trust).await?),
                };
                let body = Encoding::Protobuf.encode(&call).into();
                let response =
                    connection.send(Method::POST, &self.leader, self.headers.clone(), body).await?;
                match response.status().is_success() {
                    true => read_body(response, 1 << 20).await.map(drop),
                    false => Err(refusal(name, response).await),
                }
            })
            .await?;
        }
        Ok(())
    }
}

fn basic(Credentials { principal, secret }: &Credentials) -> Option<HeaderValue> {
    let encoded = BASE64_STANDARD.encode(format!("{principal}:{secret}"));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

async fn refusal(call: &'static str, response: Response<Incoming>) -> Error {
    let status = response.status();
    let body =
        within(RESPONSE_TIMEOUT, "a body", read_body(response, 64 << 10)).await.unwrap_or_default();
    let text = match status {
        StatusCode::UNAUTHORIZED => "the principal or its secret is missing or wrong".into(),
        _ => String::from_utf8_lossy(&body),
    };
    Error::Refused(call, status, text.into_owned())
}
