//! The API's handlers, one module for each subject.
//!
//! Each handler is added with `routes!`, which takes its method and path from its `#[utoipa::path]`.
//! So a route cannot be served without being described. The first paragraph of a handler's doc
//! comment is its summary in `/openapi.json`, and its name is its `operationId`.

mod agents;
mod control;
mod decisions;
mod frameworks;
mod jobs;
mod logs;
mod monitoring;
mod policies;
mod queues;
mod reservations;
mod rollouts;
mod security;

use axum::Json;
use haggle_util::RequestError;
use utoipa_axum::router::OpenApiRouter;

use crate::state::Api;

/// What most handlers return.
type JsonResult<T> = Result<Json<T>, RequestError>;

/// Every route but the dashboard's. Each must also be in the [table](crate::access) of who may use it.
pub(crate) fn all() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .merge(control::router())
        .merge(jobs::router())
        .merge(rollouts::router())
        .merge(logs::router())
        .merge(frameworks::router())
        .merge(queues::router())
        .merge(agents::router())
        .merge(decisions::router())
        .merge(reservations::router())
        .merge(policies::router())
        .merge(monitoring::router())
        .merge(security::router())
}

/// Runs `change` to its end. A handler is cancelled if its client hangs up, but a task of its own is not,
/// so no change is left half done.
async fn to_completion<T: Send + 'static>(
    change: impl Future<Output = Result<T, RequestError>> + Send + 'static,
) -> Result<T, RequestError> {
    tokio::spawn(change).await.map_err(RequestError::unavailable)?
}
