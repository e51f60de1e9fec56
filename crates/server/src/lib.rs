//! The daemon's HTTP API, which the commands use, and Spark's submission protocol.

pub mod explain;
pub(crate) mod guard;
mod pages;
mod policies;
mod routes;
pub mod spark_rest;
mod swap_request;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Router, middleware};
use haggle_api::USER;
use haggle_daemon::{Addresses, Heartbeats, Leader, Leadership, LeadershipWatch, Telemetry};
use haggle_model::Counts;
use haggle_net::body::read;
use haggle_util::{RequestError, failure};
use http::StatusCode;
use http::request::Parts;

const NO_WAY_TO_LEADER: &str =
    "this daemon stands by, and the leader has no such port that it can send you to";

const STOPPED: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "the event loop has stopped turning\n");

/// What every request can see.
#[derive(Clone)]
pub struct Api {
    pub leadership: LeadershipWatch,
    pub telemetry: Arc<Telemetry>,
    pub heartbeats: Heartbeats,
    pub token: Option<Arc<str>>,
    pub agents: Arc<explain::Agents>,
}

impl Api {
    pub fn router(self) -> Router {
        let unknown = async || RequestError::Missing("there is no such route".to_owned());
        let misused = async || {
            failure(
                StatusCode::METHOD_NOT_ALLOWED,
                "the route does not take this method".to_owned(),
            )
        };
        let routes = routes::all().route("/metrics", get(metrics));
        let guarded = routes.fallback(unknown).method_not_allowed_fallback(misused);
        // Probes carry no token, and learn nothing but a status.
        guarded
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .route("/healthz", get(healthy))
            .route("/readyz", get(ready))
            .merge(pages::all())
            .with_state(self)
    }
}

async fn healthy(State(api): State<Api>) -> (StatusCode, &'static str) {
    if api.heartbeats.event_loop.is_overdue() { STOPPED } else { (StatusCode::OK, "ok\n") }
}

async fn ready(State(api): State<Api>) -> (StatusCode, &'static str) {
    if api.heartbeats.event_loop.is_overdue() {
        return STOPPED;
    }
    if api.heartbeats.store.is_overdue() {
        return (StatusCode::SERVICE_UNAVAILABLE, "the store has stalled\n");
    }
    match api.telemetry.metrics.subscribed.get() {
        0 => (StatusCode::SERVICE_UNAVAILABLE, "not subscribed\n"),
        _ => (StatusCode::OK, "subscribed\n"),
    }
}

async fn metrics(State(api): State<Api>) -> impl IntoResponse {
    let leadership = api.leadership.current();
    let mut counts = Counts::default();
    if let Leadership::Leader(leader) = &leadership {
        // A stalled event loop must not take the metrics with it.
        let asked =
            tokio::time::timeout(Duration::from_secs(2), leader.scheduler.instance_counts());
        if let Ok(Ok(answer)) = asked.await {
            counts = answer;
        }
    }
    api.telemetry.metrics.leader.set(matches!(leadership, Leadership::Leader(_)).into());
    api.telemetry.metrics.set_tasks(counts);
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], api.telemetry.metrics.render())
}

/// A route that takes a `Leader` is answered only by the leader. A standby sends the client there.
impl FromRequestParts<Api> for Leader {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Response> {
        match api.leadership.settled().await {
            Leadership::Leader(leader) => Ok(leader),
            Leadership::Standby(Addresses { api: Some(leader), .. }) => {
                Err(redirect(&leader, &request.uri))
            }
            Leadership::Standby(_) => {
                Err(RequestError::Unavailable(NO_WAY_TO_LEADER.to_owned()).into_response())
            }
            Leadership::Waiting(why) => {
                Err(RequestError::Unavailable(format!("the daemon is not ready: {why}"))
                    .into_response())
            }
        }
    }
}

/// Who makes a request, by its own word, and from where.
pub(crate) struct Who(String);

impl FromRequestParts<Api> for Who {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, _: &Api) -> Result<Self, Self::Rejection> {
        let user =
            request.headers.get(USER).and_then(|user| user.to_str().ok()).unwrap_or("someone");
        let peer = request.extensions.get::<ConnectInfo<std::net::SocketAddr>>();
        let peer = peer.map(|peer| format!(" at {}", peer.ip())).unwrap_or_default();
        Ok(Self(haggle_model::text::one_line(user, 64) + &peer))
    }
}

fn redirect(origin: &str, uri: &http::Uri) -> Response {
    Redirect::temporary(&format!("{origin}{}", uri.path_and_query().map_or("/", |it| it.as_str())))
        .into_response()
}
