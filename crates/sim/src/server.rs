//! The simulated master over HTTP, in real time.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use futures_util::stream;
use haggle_mesos::event::of;
use haggle_mesos::proto::scheduler::{Call, event};
use haggle_mesos::{Encoding, recordio};
use tokio::net::TcpListener;

use crate::Master;

const ALLOCATION_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Shared {
    master: Arc<Mutex<Master>>,
    start: Instant,
}

/// Serves the scheduler API, in protobuf, until the task is dropped.
pub async fn serve(listener: TcpListener, master: Arc<Mutex<Master>>) -> std::io::Result<()> {
    let shared = Shared { master, start: Instant::now() };
    axum::serve(
        listener,
        Router::new()
            .route("/api/v1/scheduler", routing::post(handle))
            .route(
                "/master/slaves",
                routing::get(async |State(it): State<Shared>| {
                    axum::Json(it.master().list_agents())
                }),
            )
            .with_state(shared),
    )
    .await
}

async fn handle(State(shared): State<Shared>, body: Bytes) -> Response {
    let Ok(call) = Encoding::Protobuf.decode::<Call>(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let subscribes = call.subscribe.is_some();
    shared.master().handle_call(shared.now(), call);
    if !subscribes {
        return StatusCode::ACCEPTED.into_response();
    }
    let records = stream::unfold(shared, async |shared| {
        tokio::time::sleep(ALLOCATION_INTERVAL).await;
        let events =
            shared.master().poll(shared.now()).into_iter().chain([of(event::Type::Heartbeat)]);
        let bytes: Vec<u8> =
            events.flat_map(|event| recordio::encode(&Encoding::Protobuf.encode(&event))).collect();
        Some((Ok::<_, Infallible>(bytes), shared))
    });
    let headers =
        [("content-type", Encoding::Protobuf.content_type()), ("mesos-stream-id", "simulated")];
    (headers, Body::from_stream(records)).into_response()
}

impl Shared {
    fn master(&self) -> MutexGuard<'_, Master> {
        self.master.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}
