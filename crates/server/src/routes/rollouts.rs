//! The routes that change what a job runs.

use axum::body::Body;
use axum::extract::Path;
use axum::{Extension, Json};
use haggle_api::{Applied, ApplyOutcome, RestartRequest};
use haggle_daemon::Leader;
use haggle_model::text;
use haggle_util::RequestError;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use crate::extract::{Identified, JobFile, json_body};
use crate::openapi::{Errors, with_optional_body};
use crate::state::Api;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(apply_job))
        .routes(routes!(roll_back_job))
        .routes(with_optional_body(routes!(restart_job)))
}

/// Create a job from a file in TOML or JSON, or change the job to that file
#[utoipa::path(
    put,
    path = "/v1/jobs/{name}",
    params(("name" = String, Path, description = "The job's name, which must be the file's too")),
    request_body(content((Object = "application/json"), (String = "text/plain"))),
    responses(
        (status = OK, description = "The job, and what has been done to it", body = Applied),
        (status = CREATED, description = "The new job", body = Applied),
        Errors,
    ),
)]
async fn apply_job(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<Applied>), RequestError> {
    let file = JobFile::read(body).await?;
    let own_name = &file.draft.job().name;
    if own_name.as_str() != name {
        return Err(RequestError::Unusable(format!(
            "the file is for the job `{own_name}`, and the path names `{}`",
            text::one_line(&name, 128)
        )));
    }
    let applied = leader.policies.apply(&requester, file.draft.clone()).await?;
    let applied = applied.map_err(|error| file.refusal(&error))?;
    let status =
        if applied.outcome == ApplyOutcome::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(applied)))
}

/// Return a job to its last good version
#[utoipa::path(
    post,
    path = "/v1/jobs/{name}/rollback",
    params(("name" = String, Path, description = "The job's name")),
    responses((status = OK, description = "The job", body = Applied), Errors),
)]
async fn roll_back_job(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
) -> JsonResult<Applied> {
    Ok(Json(leader.policies.roll_back_job(&requester, name).await?))
}

/// Restart one instance of a job, or all of them a few at a time
#[utoipa::path(
    post,
    path = "/v1/jobs/{name}/restart",
    params(("name" = String, Path, description = "The job's name")),
    request_body = RestartRequest,
    responses((status = OK, description = "The job", body = Applied), Errors),
)]
async fn restart_job(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
    body: Body,
) -> JsonResult<Applied> {
    let RestartRequest { instance } = json_body(body).await?;
    Ok(Json(leader.policies.restart_job(&requester, name, instance).await?))
}
