//! The v1 HTTP scheduler API, as a master serves it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use flate2::read::GzDecoder;
use haggle_client::{CallResponse, Credentials, ENDPOINT, Error, STREAM_ID};
use haggle_engine::proxy::Registration;
use haggle_mesos::http::MAX_BODY;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Encoding, Raw, recordio};
use haggle_net::body;
use haggle_net::body::Upload;
use haggle_net::browser::is_from_any_page;
use haggle_net::connection::{Activity, Connection, Phase};
use haggle_net::http::{HeaderCase, serve};
use haggle_util::{RequestError, random_uuid};
use http::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION,
    WWW_AUTHENTICATE,
};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::sync::oneshot;

use super::arrival::SubscribePermit;
use super::listener::{GatewayLocation, Listener, PeerAddrs};
use super::outbox::{Hangup, Outbox};
use super::session::{Arrival, Downstream, Incoming, Sender};
use super::upstream::Refusal;
use super::{Gateway, MAX_STRANGERS_BODY, REQUEST_TIMEOUT, read_only};

type Reply = Result<Response, Failure>;
type Failure = (StatusCode, String);

/// What a request knows of the connection that it came on.
struct Peer {
    addrs: PeerAddrs,
    activity: Activity,
    hangup: Hangup,
}

/// Answers the requests on a connection, from which `start` has been read already.
pub(super) async fn serve_connection(
    listener: &Listener,
    connection: Connection,
    start: Vec<u8>,
    addrs: PeerAddrs,
) -> io::Result<()> {
    let peer = Peer { addrs, activity: connection.activity.clone(), hangup: Hangup::default() };
    let respond = |request| async {
        let mut response = route(listener, &peer, request).await.into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"mesos-scheduler\"");
            response.headers_mut().entry(WWW_AUTHENTICATE).or_insert(challenge);
        }
        response
    };
    tokio::select! {
        result = serve(connection, start, HeaderCase::Title, respond) => result,
        () = peer.hangup.due() => Ok(()),
    }
}

async fn route(listener: &Listener, peer: &Peer, request: Request) -> Reply {
    let (request, body) = request.into_parts();
    let path = request.uri.path().strip_prefix("/master").unwrap_or(request.uri.path());
    let path = path.trim_end_matches('/');
    if path == "/health" {
        return Ok(StatusCode::OK.into_response());
    }
    if is_from_any_page(&request.headers) {
        return Err((StatusCode::FORBIDDEN, "Requests from web pages are refused".to_owned()));
    }
    let is_read_only = read_only::is_read_only(&request.method, path);
    if !is_read_only && ![ENDPOINT, "/redirect"].contains(&path) {
        let served = format!("{ENDPOINT} and the master's read-only routes");
        return Err((
            StatusCode::NOT_FOUND,
            format!("This is haggle's gateway, which serves only {served}"),
        ));
    }
    let gateway = match listener.leader.find_gateway().await {
        GatewayLocation::Here(gateway) => gateway,
        GatewayLocation::Elsewhere(leader) => {
            let target = request.uri.path_and_query().filter(|_| path != "/redirect");
            let leader = leader.trim_start_matches("http://");
            return Ok(redirect(leader, target.map_or("", |target| target.as_str())));
        }
        GatewayLocation::Unknown => return Err(unavailable("No leader is elected")),
    };
    if is_read_only {
        return read_only::pass_on(&gateway, &request, path).await.map_err(failure);
    }
    // To a framework the gateway is the leading master. Naming the real one would lead it past its rule.
    if path == "/redirect" {
        let host =
            text(&request.headers, HOST.as_str()).filter(|it| it.parse::<Authority>().is_ok());
        return Ok(redirect(&host.unwrap_or(peer.addrs.dialled.to_string()), ""));
    }
    if request.method != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "Expecting one of { 'POST' }".to_owned()));
    }
    let raw = read_call(&gateway, &request, body).await?;
    let call: Call =
        raw.decode().map_err(|error| malformed(format!("Failed to parse the call: {error}")))?;
    match call.r#type() {
        Type::Unknown => {
            Err(malformed("Expecting 'type' to be present, and to be one that haggle knows"))
        }
        Type::Subscribe => subscribe(&gateway, peer, &request.headers, raw).await,
        _ => pass(&gateway, peer, &request.headers, call, raw).await,
    }
}

/// Reads a call's body. Only a caller that names a current stream may send a large one.
async fn read_call(gateway: &Gateway, request: &Parts, body: Body) -> Result<Raw, Failure> {
    let content_type = request.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let expected = "Expecting 'Content-Type' of application/json or application/x-protobuf";
    let encoding = content_type.and_then(Encoding::from_content_type);
    let encoding = encoding.ok_or((StatusCode::UNSUPPORTED_MEDIA_TYPE, expected.to_owned()))?;

    let stream_id = text(&request.headers, STREAM_ID);
    let is_subscribed =
        stream_id.as_ref().is_some_and(|id| gateway.registry().streams.contains_key(id));
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if !is_subscribed
        && stream_id.is_some()
        && (MAX_STRANGERS_BODY + 1..=MAX_BODY).contains(&declared)
    {
        return Err(malformed("The 'Mesos-Stream-Id' header is not that of any framework"));
    }
    let limit = if is_subscribed { MAX_BODY } else { MAX_STRANGERS_BODY };
    let mut bytes = body::read(body, limit).await.map_err(failure)?;
    if request.headers.get(CONTENT_ENCODING).is_some_and(|coding| coding == "gzip") {
        bytes = decompress(&bytes, limit).map_err(failure)?;
    }
    let raw = Raw { encoding, bytes };
    raw.check_parts().map_err(|why| (StatusCode::PAYLOAD_TOO_LARGE, why))?;
    Ok(raw)
}

fn decompress(compressed: &[u8], limit: usize) -> Result<Bytes, RequestError> {
    let (mut decoder, mut upload) = (GzDecoder::new(compressed), Upload::new(limit));
    let mut piece = vec![0; 16 << 10];
    loop {
        match io::Read::read(&mut decoder, &mut piece).map_err(RequestError::unusable)? {
            0 => return upload.finish(),
            length => upload.push(piece.split_at(length).0)?,
        }
    }
}

/// The master decides who may subscribe, and its refusal goes back as it came.
async fn subscribe(gateway: &Arc<Gateway>, peer: &Peer, headers: &HeaderMap, call: Raw) -> Reply {
    if headers.contains_key(STREAM_ID) {
        return Err(malformed("Subscribe calls should not include the 'Mesos-Stream-Id' header"));
    }
    let expected = "Expecting 'Accept' to allow 'application/x-protobuf' or 'application/json'";
    let events = accepted(headers).ok_or((StatusCode::NOT_ACCEPTABLE, expected.to_owned()))?;
    let mut registration = Registration::new(call, events).map_err(malformed)?;
    let permit = SubscribePermit::take(gateway, &registration)
        .ok_or_else(|| unavailable("The gateway is full"))?;
    // Mesos' own library parses the id as a UUID, and sends it back as that prints.
    let stream_id =
        random_uuid().ok_or_else(|| unavailable("There is no randomness for a stream id"))?;
    registration.authorization = text(headers, AUTHORIZATION.as_str());
    registration.principal =
        registration.authorization.as_deref().and_then(Credentials::of).map(|it| it.principal);

    let (outbox, deliveries) = Outbox::new(peer.hangup.clone());
    let (gateway, id) = (gateway.clone(), stream_id.clone());
    // A framework that hangs up meanwhile must still be torn down.
    let arrival = tokio::spawn(async move {
        match permit.subscribe(&registration).await {
            Ok(opened) => gateway.register(Arrival {
                registration,
                opened,
                downstream: Downstream { outbox, stream_id: Some(id) },
            }),
            Err(Refusal::Event(error, _)) => outbox.finish(recordio::encode(&error.bytes).into()),
            Err(Refusal::Failure(Error::Refused(_, status, why))) => return Err((status, why)),
            Err(Refusal::Failure(error)) => {
                return Err(unavailable(format!("haggle cannot reach the master: {error}")));
            }
        }
        Ok(())
    });
    arrival.await.map_err(unavailable)??;
    peer.activity.enter(Phase::Streaming);
    let records = futures_util::stream::unfold(deliveries, async |mut it| {
        Some((Ok::<_, Infallible>(it.next().await?), it))
    });
    let headers = [
        (CONTENT_TYPE.as_str(), events.content_type()),
        (STREAM_ID, &stream_id),
        (CONNECTION.as_str(), "close"),
    ];
    Ok((headers, Body::from_stream(records)).into_response())
}

async fn pass(gateway: &Gateway, peer: &Peer, headers: &HeaderMap, call: Call, raw: Raw) -> Reply {
    let id = call
        .framework_id
        .as_ref()
        .ok_or_else(|| malformed("Expecting 'framework_id' to be present"))?;
    let mailbox = gateway.mailbox(id).ok_or_else(|| malformed("Framework cannot be found"))?;
    let from = Sender::Stream {
        id: text(headers, STREAM_ID),
        authorization: text(headers, AUTHORIZATION.as_str()),
    };
    let (reply, answer) = oneshot::channel();
    let exchange = async {
        mailbox.calls.send(Incoming { from, call, raw, reply: Some(reply) }).await.ok()?;
        answer.await.ok()
    };
    match tokio::time::timeout(2 * REQUEST_TIMEOUT, exchange).await {
        Ok(Some(CallResponse { status, body })) => {
            if status.is_success() {
                peer.activity.trust();
            }
            Ok((status, [(CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
        }
        _ => Err(unavailable("haggle has lost the master")),
    }
}

/// As on a master, the stream is JSON unless `Accept` rules that out.
fn accepted(headers: &HeaderMap) -> Option<Encoding> {
    let Some(accept) = text(headers, ACCEPT.as_str()) else { return Some(Encoding::Json) };
    let allows = |encoding: &Encoding| {
        accept.split(',').any(|range| {
            let mut parts = range.split(';').map(str::trim);
            parts
                .next()
                .is_some_and(|it| [encoding.content_type(), "application/*", "*/*"].contains(&it))
                && parts.all(|it| it.strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0))
        })
    };
    [Encoding::Json, Encoding::Protobuf].into_iter().find(allows)
}

fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(headers.get(name)?.to_str().ok()?.to_owned())
}

/// Like a master's, the `Location` has no scheme.
fn redirect(authority: &str, target: &str) -> Response {
    (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, format!("//{authority}{target}"))]).into_response()
}

fn failure(error: RequestError) -> Failure {
    (error.status(), error.to_string())
}

fn malformed(why: impl ToString) -> Failure {
    (StatusCode::BAD_REQUEST, why.to_string())
}

fn unavailable(why: impl ToString) -> Failure {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}
