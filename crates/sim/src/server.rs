//! The simulated master over HTTP, in real time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use futures_util::stream;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::call::Subscribe;
use haggle_mesos::proto::scheduler::{Call, event};
use haggle_mesos::{Encoding, VirtualMaster, recordio};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::master::Master;

/// How often each subscription advances the master, and is sent its events and a heartbeat.
const ALLOCATION_INTERVAL: Duration = Duration::from_millis(50);

/// The largest request body that is taken. It is large because one ACCEPT can have all of a round's tasks.
const MAX_CALL_BYTES: usize = 128 << 20;

/// Serves the scheduler API in protobuf, and `/master/slaves`, until the future is dropped.
///
/// A framework that subscribes with an id that the master does not know is given a new id. The
/// first is `simulated`, so that logs are the same from run to run.
pub async fn serve(listener: TcpListener, master: Arc<Mutex<Master>>) -> std::io::Result<()> {
    let server = Server { master, start: Instant::now(), latest_streams: Mutex::default() };
    let router = Router::new()
        .route("/api/v1/scheduler", routing::post(handle_call))
        .route("/master/slaves", routing::get(list_agents))
        .layer(DefaultBodyLimit::max(MAX_CALL_BYTES))
        .with_state(Arc::new(server));
    axum::serve(listener, router).await
}

struct Server {
    master: Arc<Mutex<Master>>,
    start: Instant,
    /// The number of each framework's latest event stream. It is locked before `master`.
    latest_streams: Mutex<BTreeMap<FrameworkId, u64>>,
}

/// The response to one SUBSCRIBE. Dropping it disconnects the framework, unless the framework has
/// subscribed again since.
struct EventStream {
    server: Arc<Server>,
    framework: FrameworkId,
    number: u64,
}

async fn handle_call(State(server): State<Arc<Server>>, body: Bytes) -> Response {
    let Ok(call) = Encoding::Protobuf.decode::<Call>(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let Some(subscribe) = call.subscribe else {
        lock(&server.master).handle_call(server.now(), call);
        return StatusCode::ACCEPTED.into_response();
    };
    let records = stream::unfold(EventStream::open(server, *subscribe), async |events| {
        tokio::time::sleep(ALLOCATION_INTERVAL).await;
        let records = events.next_records()?;
        Some((Ok::<_, Infallible>(records), events))
    });
    let headers =
        [("content-type", Encoding::Protobuf.content_type()), ("mesos-stream-id", "simulated")];
    (headers, Body::from_stream(records)).into_response()
}

async fn list_agents(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(lock(&server.master).list_agents())
}

impl Server {
    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}

impl EventStream {
    fn open(server: Arc<Server>, mut subscribe: Subscribe) -> Self {
        let mut latest_streams = lock(&server.latest_streams);
        let mut master = lock(&server.master);
        subscribe.framework_info.id.take_if(|id| !master.knows(id));
        let framework = master.subscribe(subscribe);
        let number = latest_streams.entry(framework.clone()).or_default();
        *number += 1;
        Self { server: server.clone(), framework, number: *number }
    }

    /// The events that are due and a heartbeat, as RecordIO. `None` once a later stream has
    /// replaced this one.
    fn next_records(&self) -> Option<Vec<u8>> {
        let latest_streams = lock(&self.server.latest_streams);
        if latest_streams.get(&self.framework) != Some(&self.number) {
            return None;
        }
        let mut master = lock(&self.server.master);
        master.advance(self.server.now());
        let mut events = master.take_events(&self.framework);
        events.push(haggle_mesos::event::of(event::Type::Heartbeat));
        Some(
            events
                .iter()
                .flat_map(|event| recordio::encode(&Encoding::Protobuf.encode(event)))
                .collect(),
        )
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        let latest_streams = lock(&self.server.latest_streams);
        if latest_streams.get(&self.framework) == Some(&self.number) {
            lock(&self.server.master).disconnect(&self.framework);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
