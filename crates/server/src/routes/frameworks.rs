//! The routes under `/v1/frameworks`.

use axum::Json;
use axum::extract::{Path, State};
use haggle_api::{FrameworkView, Why};
use haggle_daemon::Leader;
use haggle_model::{JobKind, text};
use haggle_util::RequestError;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use crate::explain;
use crate::openapi::Errors;
use crate::state::Api;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default().routes(routes!(list_frameworks)).routes(routes!(explain_framework))
}

/// List the frameworks behind the gateway
#[utoipa::path(
    get,
    path = "/v1/frameworks",
    responses((status = OK, description = "The frameworks", body = Vec<FrameworkView>), Errors),
)]
async fn list_frameworks(leader: Leader) -> Json<Vec<FrameworkView>> {
    Json(all_frameworks(&leader).await)
}

/// Which offers a framework is shown, and why the others are hidden
#[utoipa::path(
    get,
    path = "/v1/frameworks/{name}/why",
    params(("name" = String, Path, description = "The framework's name, its id, or the name of its Spark driver's job")),
    responses((status = OK, description = "The explanation", body = Why), Errors),
)]
async fn explain_framework(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<Why> {
    let framework = find_framework(&leader, &name).await?;
    Ok(Json(explain::framework(&framework, &leader, &api.telemetry, &api.agents).await?))
}

async fn all_frameworks(leader: &Leader) -> Vec<FrameworkView> {
    match &leader.gateway {
        Some(gateway) => gateway.frameworks().await,
        None => Vec::new(),
    }
}

/// The one framework that has `name` as its name or its id, or that the Spark driver `name` has registered.
async fn find_framework(leader: &Leader, name: &str) -> Result<FrameworkView, RequestError> {
    let mut frameworks = all_frameworks(leader).await;
    let id_suffix = driver_task_id(leader, name).await.map(|task_id| format!("-{task_id}"));
    let is_of_driver = |id: &str| id_suffix.as_ref().is_some_and(|suffix| id.ends_with(suffix));
    frameworks.retain(|own| own.id == name || own.name == name || is_of_driver(&own.id));
    if frameworks.len() > 1 {
        return Err(RequestError::Refused(format!(
            "{} have that name; give an id from `haggle framework list`",
            text::count(frameworks.len(), "framework")
        )));
    }
    frameworks.pop().ok_or_else(|| {
        let name = text::one_line(name, 128);
        RequestError::Missing(format!("there is no framework `{name}` behind the gateway; `haggle framework list` has the names"))
    })
}

/// The id of the latest task of the job `name`, if that is a Spark driver. The id of the framework that the
/// task registers ends with it.
async fn driver_task_id(leader: &Leader, name: &str) -> Option<String> {
    let mut job = leader.scheduler.job(name.to_owned()).await.ok()?.value;
    let latest = job.attempts.pop()?;
    (job.summary.kind == JobKind::SparkDriver).then_some(latest.task_id)
}
