//! A simulated master that times the answers to its offers, for `bench/beside`.
//!
//! Its argument is the number of agents. It prints its port, and then a line of JSON for each ACCEPT and
//! DECLINE. No task is really run, so it can take tens of thousands of them on one machine.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use futures_util::stream;
use haggle_mesos::proto::scheduler::{Call, event};
use haggle_mesos::proto::{Offer, OfferId};
use haggle_mesos::{Encoding, recordio};
use haggle_sim::{Machine, Master};
use haggle_util::lock;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How often the master applies the calls that have come, and sends its status updates.
const TICK: Duration = Duration::from_millis(250);

/// The master sends offers once a second, as a real one does by default.
const TICKS_PER_ALLOCATION: u32 = 4;

const RACKS: usize = 20;

struct TimedMaster {
    master: Master,
    start: Instant,
    /// When each unanswered offer was sent.
    sent: HashMap<OfferId, Instant>,
    /// The calls since the last tick. They wait, so that applying one delays the timing of no other.
    calls: Vec<Call>,
    ticks: u32,
    /// The offers that wait for the next allocation.
    offers: Vec<Offer>,
}

type Shared = Arc<Mutex<TimedMaster>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let agents: usize = std::env::args().nth(1).context("give the number of agents")?.parse()?;
    let machine = |number| {
        let rack = format!("rack:r{}", number % RACKS);
        Machine::new(&format!("host{number}"), "cpus:8;mem:16384;disk:65536", &rack)
    };
    let machines: Result<Vec<Machine>, String> = (0..agents).map(machine).collect();
    let master = TimedMaster {
        master: Master::new(machines.map_err(anyhow::Error::msg)?),
        start: Instant::now(),
        sent: HashMap::new(),
        calls: Vec::new(),
        ticks: 0,
        offers: Vec::new(),
    };

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on port {}", listener.local_addr()?.port());
    let router = Router::new()
        .route("/api/v1/scheduler", routing::post(handle_call))
        .layer(DefaultBodyLimit::disable())
        .with_state(Arc::new(Mutex::new(master)));
    Ok(axum::serve(listener, router).await?)
}

async fn handle_call(State(master): State<Shared>, body: Bytes) -> Response {
    let Ok(mut call) = Encoding::Protobuf.decode::<Call>(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let Some(subscribe) = &mut call.subscribe else {
        lock(&master).take_call(call);
        return StatusCode::ACCEPTED.into_response();
    };
    subscribe.framework_info.id = None;
    lock(&master).take_call(call);
    let records = stream::unfold(master, async |master| {
        tokio::time::sleep(TICK).await;
        let records = lock(&master).tick();
        Some((Ok::<_, Infallible>(records), master))
    });
    let headers =
        [("content-type", Encoding::Protobuf.content_type()), ("mesos-stream-id", "timed")];
    (headers, Body::from_stream(records)).into_response()
}

impl TimedMaster {
    fn take_call(&mut self, mut call: Call) {
        let mut jobs = Vec::new();
        let mut offers = call.decline.as_ref().map_or(&[][..], |decline| &decline.offer_ids);
        if let Some(accept) = &mut call.accept {
            let launches = accept.operations.iter_mut().flat_map(|it| &mut it.launch);
            for task in launches.flat_map(|launch| &mut launch.task_infos) {
                jobs.push(task.name.clone());
                task.command.get_or_insert_default().environment = None;
            }
            offers = &accept.offer_ids;
        }
        let first_sent = offers.iter().filter_map(|offer| self.sent.remove(offer)).min();
        if let Some(sent) = first_sent {
            let delay_ms = sent.elapsed().as_secs_f64() * 1000.0;
            println!("{}", json!({"delay_ms": delay_ms, "offers": offers.len(), "jobs": jobs}));
        }
        self.calls.push(call);
    }

    /// Applies the calls that have come, and returns the events that are due as RecordIO.
    fn tick(&mut self) -> Vec<u8> {
        let now = self.start.elapsed().as_millis() as u64;
        for call in std::mem::take(&mut self.calls) {
            self.master.handle_call(now, call);
        }
        let mut events = Vec::new();
        for event in self.master.poll(now) {
            match event.offers {
                Some(offers) => self.offers.extend(offers.offers),
                None => events.push(event),
            }
        }
        events.push(haggle_mesos::event::of(event::Type::Heartbeat));

        self.ticks += 1;
        let mut offer_ids = Vec::new();
        if self.ticks.is_multiple_of(TICKS_PER_ALLOCATION) && !self.offers.is_empty() {
            offer_ids.extend(self.offers.iter().map(|offer| offer.id.clone()));
            events.push(haggle_mesos::event::offers(std::mem::take(&mut self.offers)));
        }
        let records =
            events.iter().map(|event| recordio::encode(&Encoding::Protobuf.encode(event)));
        let bytes = records.flatten().collect();

        let sent = Instant::now();
        self.sent.extend(offer_ids.into_iter().map(|id| (id, sent)));
        bytes
    }
}
