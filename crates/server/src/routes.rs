//! The routes under `/v1`.

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use haggle_api::{
    DeleteOptions, Deletion, FrameworkView, JobDetails, JobSummary, Release, ReservationView,
    Scale, Status, Submitted,
};
use haggle_daemon::{Leader, ReleaseKind};
use haggle_engine::VolumeHandling;
use haggle_input::MAX_DOCUMENT;
use haggle_util::{RequestError, blocking};
use http::StatusCode;
use serde::de::DeserializeOwned;

use super::{Api, explain, policies, read};

pub(super) type JsonResult<T> = Result<Json<T>, RequestError>;

pub(super) fn all() -> Router<Api> {
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/pause", post(async |leader| set_paused(leader, true).await))
        .route("/v1/resume", post(async |leader| set_paused(leader, false).await))
        .route("/v1/teardown", post(tear_down))
        .route("/v1/renew", post(renew))
        .route("/v1/backup", get(back_up))
        .route("/v1/jobs", get(list_jobs).post(submit))
        .route("/v1/jobs/{name}", get(show).delete(delete))
        .route("/v1/jobs/{name}/scale", post(scale))
        .route("/v1/jobs/{name}/kill", post(kill))
        .route("/v1/jobs/{name}/why", get(explain::why_job))
        .route("/v1/frameworks", get(list_frameworks))
        .route("/v1/frameworks/{name}/why", get(explain::why_framework))
        .route("/v1/agents", get(explain::agents))
        .route("/v1/decisions", get(explain::decisions))
        .route("/v1/timeline", get(explain::timeline))
        .route("/v1/reservations", get(list_reservations))
        .route("/v1/reservations/{key}/release", post(release))
        .route("/v1/policies", get(policies::list))
        .route("/v1/policies/{stage}", put(policies::set))
        .route("/v1/policies/{stage}/rollback", post(policies::roll_back))
        .route("/v1/policies/{stage}/shadow", put(policies::shadow).delete(policies::unshadow))
        .route("/v1/policies/{stage}/promote", post(policies::promote))
        .route("/v1/policies/history", get(policies::history))
}

async fn status(leader: Leader) -> JsonResult<Status> {
    Ok(Json(leader.status().await?))
}

async fn set_paused(leader: Leader, paused: bool) -> JsonResult<Status> {
    leader.scheduler.set_paused(paused).await?;
    status(leader).await
}

async fn tear_down(leader: Leader) -> JsonResult<Status> {
    leader.scheduler.tear_down().await?;
    status(leader).await
}

async fn renew(leader: Leader) -> JsonResult<Status> {
    leader.scheduler.renew().await?;
    status(leader).await
}

async fn back_up(leader: Leader) -> Result<Vec<u8>, RequestError> {
    let entries = leader.scheduler.read_state().await?;
    blocking(|| haggle_store::backup::encode(entries)).await
}

async fn list_jobs(leader: Leader, State(api): State<Api>) -> JsonResult<Vec<JobSummary>> {
    let (mut jobs, mut explanation) =
        explain::explain(&api, leader.scheduler.jobs().await?).await?;
    for job in &mut jobs {
        job.why = explanation.take(&job.name);
    }
    Ok(Json(jobs))
}

/// The body is a job file, in TOML or JSON.
async fn submit(leader: Leader, body: Body) -> Result<(StatusCode, Json<Submitted>), RequestError> {
    let bytes = read(body, MAX_DOCUMENT).await?;
    let text = haggle_input::decode(&bytes).map_err(RequestError::unusable)?.into_owned();
    drop(bytes);
    let job = haggle_input::job::parse(&text).map_err(RequestError::unusable)?;
    for warning in haggle_input::job::warnings(&text) {
        tracing::warn!(job = job.name.as_str(), "{warning}");
    }
    let admitted = leader.policies.admit(job).await?;
    let admitted = admitted.map_err(|error| {
        RequestError::Refused(haggle_input::job::refusal(&text, &error).to_string())
    })?;
    Ok((StatusCode::CREATED, Json(leader.scheduler.submit(admitted).await?)))
}

async fn show(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<JobDetails> {
    let (mut job, mut explanation) =
        explain::explain(&api, leader.scheduler.job(name).await?).await?;
    job.summary.why = explanation.take(&job.summary.name);
    Ok(Json(job))
}

async fn scale(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
    body: Body,
) -> JsonResult<JobSummary> {
    let Scale { instances } = json(body, MAX_DOCUMENT).await?;
    let scaled = leader.scheduler.scale(name, instances).await?;
    let (mut job, mut explanation) = explain::explain(&api, scaled).await?;
    job.why = explanation.take(&job.name);
    Ok(Json(job))
}

async fn kill(leader: Leader, Path(name): Path<String>) -> JsonResult<JobSummary> {
    Ok(Json(leader.scheduler.kill(name).await?))
}

async fn delete(
    leader: Leader,
    Path(name): Path<String>,
    options: Result<Query<DeleteOptions>, QueryRejection>,
) -> JsonResult<Deletion> {
    let Query(options) =
        options.map_err(|rejection| RequestError::Unusable(rejection.body_text()))?;
    let volumes = if options.keep_volumes { VolumeHandling::Keep } else { VolumeHandling::Destroy };
    Ok(Json(leader.scheduler.delete(name, volumes).await?))
}

pub(super) async fn list_frameworks(leader: Leader) -> JsonResult<Vec<FrameworkView>> {
    Ok(Json(match leader.gateway {
        Some(gateway) => gateway.frameworks().await,
        None => Vec::new(),
    }))
}

async fn list_reservations(leader: Leader) -> JsonResult<Vec<ReservationView>> {
    Ok(Json(leader.scheduler.reservations().await?))
}

async fn release(
    leader: Leader,
    Path(key): Path<String>,
    body: Body,
) -> JsonResult<serde_json::Value> {
    let Release { destroy_volume, forget } = json(body, MAX_DOCUMENT).await?;
    let how = if forget { ReleaseKind::Forget } else { ReleaseKind::Release { destroy_volume } };
    leader.scheduler.release(key.clone(), how).await?;
    Ok(Json(serde_json::json!({ "released": key })))
}

/// No body is an empty object.
pub(super) async fn json<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T, RequestError> {
    let bytes = read(body, limit).await?;
    let text = haggle_input::decode(&bytes).map_err(RequestError::unusable)?;
    serde_json::from_str(if text.is_empty() { "{}" } else { &text }).map_err(RequestError::unusable)
}
