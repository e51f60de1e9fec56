//! The routes under `/v1/queues`.

use axum::Json;
use haggle_api::QueueView;
use haggle_daemon::Leader;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use crate::openapi::Errors;
use crate::state::Api;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default().routes(routes!(list_queues))
}

/// List the queues, with what each uses and what waits in it
#[utoipa::path(
    get,
    path = "/v1/queues",
    responses((status = OK, description = "The queues, by name", body = Vec<QueueView>), Errors),
)]
async fn list_queues(leader: Leader) -> JsonResult<Vec<QueueView>> {
    Ok(Json(leader.scheduler.queues().await?))
}
