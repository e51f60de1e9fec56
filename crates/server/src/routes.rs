//! The API's handlers, one module for each subject.
//!
//! Each handler is added with `routes!`, which takes its method and path from its `#[utoipa::path]`.
//! So a route cannot be served without being described. The first paragraph of a handler's doc
//! comment is its summary in `/openapi.json`, and its name is its `operationId`.

mod cluster;
mod control;
mod frameworks;
mod jobs;
mod monitoring;
mod policies;
mod reservations;

use axum::Json;
use haggle_util::RequestError;
use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::monitoring::probes;
use crate::state::Api;

/// What most handlers return.
type JsonResult<T> = Result<Json<T>, RequestError>;

/// The routes that go behind the guard: all but the [`probes`].
pub(crate) fn guarded() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .merge(control::router())
        .merge(jobs::router())
        .merge(frameworks::router())
        .merge(cluster::router())
        .merge(reservations::router())
        .merge(policies::router())
        .merge(monitoring::router())
}
