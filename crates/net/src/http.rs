//! Serving HTTP/1.1 on a [`Connection`].

use std::convert::Infallible;
use std::io;
use std::io::Cursor;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncReadExt;

use super::connection::{Activity, Connection, Phase};

/// The most that a connection buffers, and so the largest head.
const MAX_BUFFER: usize = 64 << 10;

/// How header names are written in responses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeaderCase {
    Lower,
    /// As a master writes them. Some frameworks look for `Mesos-Stream-Id` in no other case.
    Title,
}

/// Answers each request with `router`.
pub async fn serve_router(connection: Connection, router: Router) -> io::Result<()> {
    let peer = ConnectInfo(connection.socket.peer_addr()?);
    let router = TowerToHyperService::new(router);
    serve(connection, Vec::new(), HeaderCase::Lower, |mut request| {
        request.extensions_mut().insert(peer);
        let response = router.call(request);
        async {
            let Ok(response) = response.await;
            response
        }
    })
    .await
}

/// Answers each request with `respond`. `start` is what has been read from the connection already.
pub async fn serve<F: Future<Output = Response>>(
    mut connection: Connection,
    start: Vec<u8>,
    case: HeaderCase,
    respond: impl Fn(Request) -> F,
) -> io::Result<()> {
    let activity = connection.activity.clone();
    let service = service_fn(|request: Request<Incoming>| {
        activity.enter(Phase::Working);
        let watched = |body| Body::new(WatchedBody { body, activity: activity.clone() });
        let (response, activity) = (respond(request.map(watched)), activity.clone());
        async move {
            let response = response.await;
            activity.enter(Phase::Idle);
            Ok::<_, Infallible>(response)
        }
    });
    let (reader, writer) = tokio::io::split(&mut connection);
    let stream = TokioIo::new(tokio::io::join(Cursor::new(start).chain(reader), writer));
    let result = http1::Builder::new()
        // The connection's activity keeps the time, and tells an idle peer from a slow one.
        .header_read_timeout(None)
        .max_buf_size(MAX_BUFFER)
        .title_case_headers(case == HeaderCase::Title)
        .serve_connection(stream, service)
        .await;
    connection.close_gently().await;
    result.map_err(io::Error::other)
}

/// A request's body, which tells its connection's activity whether haggle is waiting for the peer.
struct WatchedBody {
    body: Incoming,
    activity: Activity,
}

impl HttpBody for WatchedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let has_ended = matches!(frame, Poll::Ready(None));
        self.activity.enter(if has_ended { Phase::Working } else { Phase::Body });
        frame
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
