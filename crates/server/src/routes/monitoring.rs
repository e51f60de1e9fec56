//! The routes for monitoring systems: health probes and metrics. A standby answers them itself.

use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use haggle_daemon::{Leader, Leadership};
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::openapi::Errors;
use crate::state::Api;

/// For how long `/metrics` waits for the scheduler, so that it still answers if that has stalled.
const SCHEDULER_TIMEOUT: Duration = Duration::from_secs(2);

const EVENT_LOOP_STALLED: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "the event loop has stopped turning\n");

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(check_health))
        .routes(routes!(check_readiness))
        .routes(routes!(get_metrics))
}

/// 200 while the daemon runs
#[utoipa::path(
    get,
    path = "/healthz",
    responses(
        (status = OK, description = "The event loop is making progress", body = String),
        (status = "default", description = "503 if the event loop has stalled", body = String),
    ),
    security(),
)]
async fn check_health(State(api): State<Api>) -> (StatusCode, &'static str) {
    if api.heartbeats.event_loop.is_overdue() {
        return EVENT_LOOP_STALLED;
    }
    (StatusCode::OK, "ok\n")
}

/// 200 while the daemon is subscribed to a master
#[utoipa::path(
    get,
    path = "/readyz",
    responses(
        (status = OK, description = "The daemon is subscribed", body = String),
        (status = "default", description = "503 if it is not, or has stalled", body = String),
    ),
    security(),
)]
async fn check_readiness(State(api): State<Api>) -> (StatusCode, &'static str) {
    if api.heartbeats.event_loop.is_overdue() {
        return EVENT_LOOP_STALLED;
    }
    if api.heartbeats.store.is_overdue() {
        return (StatusCode::SERVICE_UNAVAILABLE, "the store has stalled\n");
    }
    if !api.telemetry.metrics.is_subscribed() {
        return (StatusCode::SERVICE_UNAVAILABLE, "not subscribed\n");
    }
    (StatusCode::OK, "subscribed\n")
}

/// The metrics, in Prometheus' text format
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = OK, description = "The metrics", body = String), Errors),
)]
async fn get_metrics(State(api): State<Api>) -> impl IntoResponse {
    let leadership = api.leadership.current();
    let mut load = None;
    let mut queues = Vec::new();
    if let Leadership::Leader(Leader { scheduler, .. }) = &leadership {
        let answers = async { tokio::try_join!(scheduler.load(), scheduler.queues()) };
        if let Ok(Ok(answers)) = tokio::time::timeout(SCHEDULER_TIMEOUT, answers).await {
            (load, queues) = (Some(answers.0), answers.1);
        }
    }
    let (counts, usage) = load.unzip();
    let metrics = &api.telemetry.metrics;
    metrics.set_leader(matches!(leadership, Leadership::Leader(_)));
    metrics.set_instances(counts.unwrap_or_default());
    metrics.set_utilization(usage, api.agents.cached().map(|list| list.capacity));
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], metrics.render(&queues))
}
