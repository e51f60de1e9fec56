//! The routes that submit, show, scale and stop jobs.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use haggle_api::{
    DeleteOptions, Deletion, JobDetails, JobFilter, JobSummary, Scale, Submitted, TOTAL, Why,
};
use haggle_daemon::{JobPage, Leader, WithDryRun};
use haggle_engine::VolumeHandling;
use haggle_util::RequestError;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use crate::explain::Explanation;
use crate::extract::{AuditTarget, Identified, JobFile, MaybeQuery, json_body, query};
use crate::openapi::Errors;
use crate::state::Api;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(list_jobs, submit_job))
        .routes(routes!(show_job, delete_job))
        .routes(routes!(get_job_status))
        .routes(routes!(scale_job))
        .routes(routes!(kill_job))
        .routes(routes!(explain_job))
}

/// List the jobs, or those that match a filter
#[utoipa::path(
    get,
    path = "/v1/jobs",
    params(JobFilter),
    responses(
        (
            status = OK,
            description = "The jobs",
            body = Vec<JobSummary>,
            headers(("haggle-total" = usize, description = "How many jobs match, before `offset` and `limit`")),
        ),
        Errors,
    ),
)]
async fn list_jobs(
    leader: Leader,
    State(api): State<Api>,
    filter: MaybeQuery<JobFilter>,
) -> Result<Response, RequestError> {
    let page = leader.scheduler.jobs(query(filter)?).await?;
    let (JobPage { mut jobs, total }, mut explanation) = explained(&api, page).await?;
    for job in &mut jobs {
        job.why = explanation.take_reasons(&job.name);
    }
    Ok(([(TOTAL, total.to_string())], Json(jobs)).into_response())
}

/// Submit a job file, in TOML or JSON
#[utoipa::path(
    post,
    path = "/v1/jobs",
    request_body(content((Object = "application/json"), (String = "text/plain"))),
    responses((status = CREATED, description = "The new job", body = Submitted), Errors),
)]
async fn submit_job(
    leader: Leader,
    Extension(requester): Identified,
    Extension(target): Extension<AuditTarget>,
    body: Body,
) -> Result<(StatusCode, Json<Submitted>), RequestError> {
    let file = JobFile::read(body).await?;
    target.get_or_init(|| file.draft.job().name.to_string());
    let admitted = leader.policies.admit(&requester, file.draft.clone()).await?;
    let admitted = admitted.map_err(|error| file.refusal(&error))?;
    Ok((StatusCode::CREATED, Json(leader.scheduler.submit(&requester, admitted).await?)))
}

/// Show a job
#[utoipa::path(
    get,
    path = "/v1/jobs/{name}",
    params(("name" = String, Path, description = "The job's name")),
    responses((status = OK, description = "The job", body = JobDetails), Errors),
)]
async fn show_job(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<JobDetails> {
    let (mut job, mut explanation) = explained(&api, leader.scheduler.job(name).await?).await?;
    job.summary.why = explanation.take_reasons(&job.summary.name);
    Ok(Json(job))
}

/// A job's state, without its attempts and without why it waits
///
/// This runs no policy, so it is the route to poll.
#[utoipa::path(
    get,
    path = "/v1/jobs/{name}/status",
    params(("name" = String, Path, description = "The job's name")),
    responses((status = OK, description = "The job", body = JobSummary), Errors),
)]
async fn get_job_status(leader: Leader, Path(name): Path<String>) -> JsonResult<JobSummary> {
    Ok(Json(leader.scheduler.job_summary(name).await?))
}

/// Stop a job, release its reservations, destroy its volumes and forget it
#[utoipa::path(
    delete,
    path = "/v1/jobs/{name}",
    params(("name" = String, Path, description = "The job's name"), DeleteOptions),
    responses((status = OK, description = "What became of its volumes", body = Deletion), Errors),
)]
async fn delete_job(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
    options: MaybeQuery<DeleteOptions>,
) -> JsonResult<Deletion> {
    let options = query(options)?;
    let volumes = if options.keep_volumes { VolumeHandling::Keep } else { VolumeHandling::Destroy };
    Ok(Json(leader.scheduler.delete(&requester, name, volumes).await?))
}

/// Set how many instances a job has
#[utoipa::path(
    post,
    path = "/v1/jobs/{name}/scale",
    params(("name" = String, Path, description = "The job's name")),
    request_body = Scale,
    responses((status = OK, description = "The job", body = JobSummary), Errors),
)]
async fn scale_job(
    leader: Leader,
    Extension(requester): Identified,
    State(api): State<Api>,
    Path(name): Path<String>,
    body: Body,
) -> JsonResult<JobSummary> {
    let Scale { instances } = json_body(body).await?;
    let scaled = leader.policies.scale(&requester, name, instances).await?;
    let (mut job, mut explanation) = explained(&api, scaled).await?;
    job.why = explanation.take_reasons(&job.name);
    Ok(Json(job))
}

/// Stop a job and keep its record
#[utoipa::path(
    post,
    path = "/v1/jobs/{name}/kill",
    params(("name" = String, Path, description = "The job's name")),
    responses((status = OK, description = "The job", body = JobSummary), Errors),
)]
async fn kill_job(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
) -> JsonResult<JobSummary> {
    Ok(Json(leader.scheduler.kill(&requester, name).await?))
}

/// Why a job waits, by each agent's latest offer
#[utoipa::path(
    get,
    path = "/v1/jobs/{name}/why",
    params(("name" = String, Path, description = "The job's name")),
    responses((status = OK, description = "The explanation", body = Why), Errors),
)]
async fn explain_job(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<Why> {
    let wait = leader.scheduler.job_wait(name.clone()).await?;
    let (wait, explanation) = explained(&api, wait).await?;
    Ok(Json(explanation.into_why(&name, wait)))
}

/// The scheduler's answer about some jobs, and why those jobs wait.
async fn explained<T>(api: &Api, answer: WithDryRun<T>) -> Result<(T, Explanation), RequestError> {
    let WithDryRun { value, dry_run, master } = answer;
    let explanation = Explanation::of(dry_run, master, &api.telemetry, &api.agents).await?;
    Ok((value, explanation))
}
