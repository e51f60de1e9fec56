//! The v1 HTTP scheduler API, as a master serves it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use haggle_client::{Answer, Credentials, ENDPOINT, Error, STREAM_ID};
use haggle_engine::gateway::Enrolment;
use haggle_mesos::http::{MAX_BODY, MAX_HEAD};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Encoding, Raw, recordio};
use http::header::{ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

use super::door::{Door, PATIENCE};
use super::outbox::{Hangup, Outbox};
use super::session::{Arrival, Incoming, Line, Sender};
use super::upstream::{self, Refusal};
use super::{Gateway, nonce};
use crate::api;

/// For how long a connection may wait for its next call. Some clients never notice that it closed.
const IDLE: Duration = Duration::from_secs(24 * 60 * 60);

type Reply = Result<Response, (StatusCode, String)>;

pub(super) async fn converse(
    door: Arc<Door>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<()> {
    let hangup = Hangup::default();
    let service = hyper::service::service_fn(|request: Request<_>| {
        let (door, hangup) = (door.clone(), hangup.clone());
        async move {
            let mut response = route(&door, request.map(Body::new), hangup).await.into_response();
            if response.status() == StatusCode::UNAUTHORIZED {
                response.headers_mut().insert(
                    WWW_AUTHENTICATE,
                    HeaderValue::from_static("Basic realm=\"mesos-scheduler\""),
                );
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(4 * MAX_HEAD)
        .title_case_headers(true);
    tokio::select! {
        result = server.serve_connection(TokioIo::new(stream), service) => result.map_err(io::Error::other),
        () = hangup.due() => Ok(()),
    }
}

async fn route(door: &Door, request: Request<Body>, hangup: Hangup) -> Reply {
    let (request, body) = request.into_parts();
    let path = request.uri.path().strip_prefix("/master").unwrap_or(request.uri.path());
    if path == "/health" {
        return Ok(StatusCode::OK.into_response());
    }
    if api::guard::is_from_any_page(&request.headers) {
        return Err((StatusCode::FORBIDDEN, "Requests from web pages are refused".to_owned()));
    }
    // Read first, so that a client which is still sending does not miss a redirect.
    let body = api::read(body, MAX_BODY)
        .await
        .map_err(|it| (StatusCode::PAYLOAD_TOO_LARGE, it.to_string()))?;
    let gateway = match door.gateway().await {
        Ok(gateway) => gateway,
        Err(Some(leader)) => {
            let location = format!("{}{}", leader.trim_start_matches("http:"), request.uri.path());
            return Ok((StatusCode::TEMPORARY_REDIRECT, [(LOCATION, location)]).into_response());
        }
        Err(None) => return Err(unavailable("No leader is elected")),
    };
    match (request.method, path) {
        (Method::GET, "/version") => {
            let version =
                upstream::fetch(&gateway.client, "/version", None).await.map_err(unavailable)?;
            Ok(([(CONTENT_TYPE, Encoding::Json.content_type())], version).into_response())
        }
        (Method::POST, ENDPOINT) => {
            let encoding = request
                .headers
                .get(CONTENT_TYPE)
                .and_then(|it| Encoding::from_content_type(it.as_bytes()));
            let expected = "Expecting 'Content-Type' of application/json or application/x-protobuf";
            let encoding =
                encoding.ok_or((StatusCode::UNSUPPORTED_MEDIA_TYPE, expected.to_owned()))?;
            let raw = Raw { encoding, bytes: body };
            raw.check_parts().map_err(|why| (StatusCode::PAYLOAD_TOO_LARGE, why))?;
            let call: Call = raw
                .decode()
                .map_err(|error| malformed(format!("Failed to parse the call: {error}")))?;
            match call.r#type() {
                Type::Unknown => Err(malformed(
                    "Expecting 'type' to be present, and to be one that haggle knows",
                )),
                Type::Subscribe => subscribe(&gateway, &request.headers, raw, hangup).await,
                _ => pass(&gateway, &request.headers, call, raw).await,
            }
        }
        (_, ENDPOINT) => {
            Err((StatusCode::METHOD_NOT_ALLOWED, "Expecting one of { 'POST' }".to_owned()))
        }
        _ => Err((
            StatusCode::NOT_FOUND,
            format!("This is haggle's gateway, which serves only {ENDPOINT}"),
        )),
    }
}

/// The master decides who may subscribe, and its refusal goes back as it came.
async fn subscribe(
    gateway: &Arc<Gateway>,
    headers: &HeaderMap,
    call: Raw,
    hangup: Hangup,
) -> Reply {
    if headers.contains_key(STREAM_ID) {
        return Err(malformed("Subscribe calls should not include the 'Mesos-Stream-Id' header"));
    }
    let expected = "Expecting 'Accept' to allow 'application/x-protobuf' or 'application/json'";
    let events = accepted(headers).ok_or((StatusCode::NOT_ACCEPTABLE, expected.to_owned()))?;
    let mut enrolment = Enrolment::new(call, events).map_err(malformed)?;
    let stream_id = nonce()
        .filter(|_| gateway.has_room_for(&enrolment))
        .ok_or_else(|| unavailable("The gateway is full"))?;
    enrolment.authorization = text(headers, AUTHORIZATION.as_str());
    enrolment.principal =
        enrolment.authorization.as_deref().and_then(Credentials::of).map(|it| it.principal);

    let (outbox, deliveries) = Outbox::new(hangup);
    let (gateway, id) = (gateway.clone(), stream_id.clone());
    // A framework that hangs up meanwhile must still be torn down.
    let arrival = tokio::spawn(async move {
        match upstream::subscribe(&gateway.client, &enrolment, None).await {
            Ok(opened) => gateway.welcome(Arrival {
                enrolment,
                opened,
                line: Line { outbox, stream_id: Some(id) },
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

async fn pass(gateway: &Gateway, headers: &HeaderMap, call: Call, raw: Raw) -> Reply {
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
    match tokio::time::timeout(2 * PATIENCE, exchange).await {
        Ok(Some(Answer { status, body })) => {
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

fn malformed(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, why.to_string())
}

fn unavailable(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}
