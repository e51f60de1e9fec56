//! Passing on requests for the master's read-only routes. Some frameworks make such requests, and the
//! gateway's address is the only master's address that they have.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use haggle_client::http::ask_master;
use haggle_util::RequestError;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LENGTH,
    CONTENT_TYPE, WWW_AUTHENTICATE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::gateway::Gateway;
use crate::limits::REQUEST_TIMEOUT;

/// The routes that change nothing, whether they are called by GET or by POST.
const ALWAYS_READ_ONLY: [&str; 17] = [
    "/files/browse",
    "/files/browse.json",
    "/files/download",
    "/files/read",
    "/files/read.json",
    "/flags",
    "/frameworks",
    "/maintenance/status",
    "/metrics/snapshot",
    "/roles",
    "/slaves",
    "/state",
    "/state-summary",
    "/state.json",
    "/tasks",
    "/tasks.json",
    "/version",
];

/// The routes that change nothing when they are called by GET, but do with other methods.
const READ_ONLY_BY_GET: [&str; 3] = ["/maintenance/schedule", "/quota", "/weights"];

/// The headers of a request that are passed to the master.
static REQUEST_HEADERS: [HeaderName; 3] = [ACCEPT, ACCEPT_ENCODING, AUTHORIZATION];
/// The headers of the master's response that are passed back.
static RESPONSE_HEADERS: [HeaderName; 5] =
    [CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE];

/// Whether a request only reads. `path` is without any leading `/master`.
pub(super) fn is_read_only(method: &Method, path: &str) -> bool {
    match *method {
        Method::GET => ALWAYS_READ_ONLY.contains(&path) || READ_ONLY_BY_GET.contains(&path),
        Method::POST => ALWAYS_READ_ONLY.contains(&path),
        _ => false,
    }
}

/// Passes a request on to the leading master with the caller's own credentials, and streams the response
/// back. `path` must be without any leading `/master`, because some routes do not accept that prefix.
pub(super) async fn pass_on(
    gateway: &Gateway,
    request: &Parts,
    path: &str,
) -> Result<Response, RequestError> {
    let unavailable =
        |why: &str| RequestError::Unavailable(format!("haggle cannot reach the master: {why}"));
    let permit = timeout(REQUEST_TIMEOUT, gateway.read_only_permits.clone().acquire_owned())
        .await
        .map_err(|_| unavailable("too many requests are waiting for it"))?;

    let target = match request.uri.query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    let headers = select_headers(&request.headers, &REQUEST_HEADERS);
    let client = &gateway.context.client;
    let exchange = client.on_any_master(|master| {
        let method = request.method.clone();
        ask_master(master.join(&target), &client.trust, method, headers.clone(), Bytes::new())
    });
    let (connection, response) = exchange.await.map_err(|error| unavailable(&error.to_string()))?;
    let (response, body) = response.into_parts();

    // The channel has room for one piece of the body, and for an error after it.
    let (sender, mut receiver) = mpsc::channel(2);
    // The body is copied by a task of its own, so that a caller that stops reading cannot keep the permit.
    tokio::spawn(async move {
        copy_body(Body::new(body), sender).await;
        drop(connection);
        drop(permit);
    });
    let pieces = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let headers = select_headers(&response.headers, &RESPONSE_HEADERS);
    Ok((response.status, headers, Body::from_stream(pieces)).into_response())
}

/// Copies `body` to `sender`, until it ends or either side stalls. A body that is cut short ends in an
/// error, so that the caller does not take it for a whole one.
async fn copy_body(body: Body, sender: mpsc::Sender<Result<Bytes, axum::Error>>) {
    let Ok(slot_for_error) = sender.reserve().await else { return };
    let mut pieces = body.into_data_stream();
    let error = loop {
        match timeout(REQUEST_TIMEOUT, pieces.next()).await {
            Ok(None) => return,
            Ok(Some(Ok(piece))) => {
                if sender.send_timeout(Ok(piece), REQUEST_TIMEOUT).await.is_err() {
                    break axum::Error::new("the caller has stopped reading");
                }
            }
            Ok(Some(Err(error))) => break error,
            Err(elapsed) => break axum::Error::new(elapsed),
        }
    };
    slot_for_error.send(Err(error));
}

fn select_headers(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    let selected = headers.iter().filter(|(name, _)| names.contains(name));
    selected.map(|(name, value)| (name.clone(), value.clone())).collect()
}
