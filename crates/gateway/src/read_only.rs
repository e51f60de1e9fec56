//! The master's read-only routes, which some frameworks call at the one master address that they have.

use std::sync::Arc;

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

use super::{Gateway, REQUEST_TIMEOUT};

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

/// The routes that other methods change.
const READ_ONLY_BY_GET: [&str; 3] = ["/maintenance/schedule", "/quota", "/weights"];

/// Whether a request only reads. `path` is without any leading `/master`.
pub(super) fn is_read_only(method: &Method, path: &str) -> bool {
    match *method {
        Method::GET => ALWAYS_READ_ONLY.contains(&path) || READ_ONLY_BY_GET.contains(&path),
        Method::POST => ALWAYS_READ_ONLY.contains(&path),
        _ => false,
    }
}

/// Passes a request on to the leading master with the caller's own credentials, and streams the answer
/// back. `path` is without any leading `/master`, which the master does not take before every route.
pub(super) async fn pass_on(
    gateway: &Arc<Gateway>,
    request: &Parts,
    path: &str,
) -> Result<Response, RequestError> {
    let unavailable =
        |why: String| RequestError::Unavailable(format!("haggle cannot reach the master: {why}"));
    let turn = timeout(REQUEST_TIMEOUT, gateway.reads.clone().acquire_owned()).await;
    let turn = turn.map_err(|_| unavailable("too many requests are waiting for it".to_owned()))?;
    let target = &match request.uri.query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    let headers = &only(&request.headers, [ACCEPT, ACCEPT_ENCODING, AUTHORIZATION]);
    let answer = gateway.client.on_any_master(|master| {
        let (method, trust) = (request.method.clone(), &gateway.client.trust);
        ask_master(master.join(target), trust, method, headers.clone(), Default::default())
    });
    let (connection, response) = answer.await.map_err(|error| unavailable(error.to_string()))?;

    let (response, body) = response.into_parts();
    let kept =
        [CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE];
    // There is room for one piece, and for an error after it. The copy is a task of its own, so that
    // a caller that stops reading cannot keep its turn.
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        copy(Body::new(body), sender).await;
        drop((connection, turn));
    });
    let pieces = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok((response.status, only(&response.headers, kept), Body::from_stream(pieces)).into_response())
}

/// Sends `body` on, until it ends or either side stalls. A body that is cut short ends in an error.
async fn copy(body: Body, sender: mpsc::Sender<Result<Bytes, axum::Error>>) {
    let Ok(last) = sender.reserve().await else { return };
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
            Err(late) => break axum::Error::new(late),
        }
    };
    last.send(Err(error));
}

fn only<const N: usize>(headers: &HeaderMap, names: [HeaderName; N]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
