//! The routes under `/v1`.

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use haggle_engine::VolumeHandling;
use haggle_engine::{JobError, Scheduler, Timestamp};
use http::StatusCode;
use serde::de::DeserializeOwned;

use super::explain::ExplainRequest;
use super::views::{
    DeleteOptions, Deletion, FrameworkView, JobDetails, JobSummary, Release, ReservationView,
    Scale, Status, Submitted, VolumeView,
};
use super::{Api, explain, policies, read};
use crate::RequestError;
use crate::daemon::Leader;
use crate::input::{self, MAX_DOCUMENT};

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
    leader.actor.clone().run(move |actor, _| Json(Status::of(actor, &leader))).await
}

async fn set_paused(leader: Leader, paused: bool) -> JsonResult<Status> {
    leader.actor.run(move |actor, _| actor.scheduler.set_paused(paused)).await?;
    tracing::info!("launching is {}", if paused { "paused" } else { "resumed" });
    status(leader).await
}

async fn tear_down(leader: Leader) -> JsonResult<Status> {
    if !leader.actor.run(|actor, now| actor.scheduler.tear_down(now)).await? {
        return Err(RequestError::Refused(
            "haggle is not subscribed, so it cannot tear the framework down".to_owned(),
        ));
    }
    tracing::warn!("tearing the framework down");
    status(leader).await
}

async fn renew(leader: Leader) -> JsonResult<Status> {
    if !leader.actor.run(|actor, _| actor.scheduler.renew()).await? {
        return Err(RequestError::Refused("the master has not removed the framework".to_owned()));
    }
    status(leader).await
}

async fn back_up(leader: Leader) -> Result<Vec<u8>, RequestError> {
    let entries = leader.actor.read_store().await?;
    tokio::task::spawn_blocking(|| haggle_store::backup::encode(entries))
        .await
        .map_err(RequestError::unavailable)
}

async fn list_jobs(leader: Leader, State(api): State<Api>) -> JsonResult<Vec<JobSummary>> {
    let found = leader.actor.run(|actor, now| {
        let jobs = actor.scheduler.jobs().map(|record| JobSummary::unexplained(record, now));
        (jobs.collect::<Vec<_>>(), ExplainRequest::of(actor, now, None))
    });
    let (mut jobs, request) = found.await?;
    let mut explanation = explain::explain(&leader, &api, request).await?;
    for job in &mut jobs {
        job.why = explanation.take(&job.name);
    }
    Ok(Json(jobs))
}

/// The body is a job file, in TOML or JSON.
async fn submit(leader: Leader, body: Body) -> Result<(StatusCode, Json<Submitted>), RequestError> {
    let text = input::decode(&read(body, MAX_DOCUMENT).await?)
        .map_err(RequestError::unusable)?
        .into_owned();
    let job = input::job::parse(&text).map_err(RequestError::unusable)?;
    let name = job.name.to_string();
    for warning in input::job::warnings(&text) {
        tracing::warn!(job = name, "{warning}");
    }
    let admitted = leader.policy_manager.admit(job).await?;
    let admitted = admitted
        .map_err(|error| RequestError::Refused(input::job::refusal(&text, &error).to_string()))?;
    let submitted = leader.actor.run(move |actor, now| {
        admitted.submit(&mut actor.scheduler, now, |_| {})?;
        Ok::<_, JobError>(Submitted {
            job: JobSummary::unexplained(actor.scheduler.job(&name)?, now),
            inherited_volumes: VolumeView::inherited_by(&actor.scheduler, &name),
        })
    });
    let submitted = submitted.await??;
    tracing::info!(job = submitted.job.name, "submitted");
    Ok((StatusCode::CREATED, Json(submitted)))
}

async fn show(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<JobDetails> {
    let found = leader.actor.run(move |actor, now| {
        let job = JobDetails::of(actor, actor.scheduler.job(&name)?, now);
        Ok::<_, JobError>((job, ExplainRequest::of(actor, now, Some(&name))))
    });
    let (mut job, request) = found.await??;
    job.summary.why = explain::explain(&leader, &api, request).await?.take(&job.summary.name);
    Ok(Json(job))
}

async fn scale(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
    body: Body,
) -> JsonResult<JobSummary> {
    let Scale { instances } = json(body, MAX_DOCUMENT).await?;
    let scaled = leader.actor.run(move |actor, now| {
        actor.scheduler.scale(&name, instances)?;
        let job = JobSummary::unexplained(actor.scheduler.job(&name)?, now);
        Ok::<_, JobError>((job, ExplainRequest::of(actor, now, Some(&name))))
    });
    let (mut job, request) = scaled.await??;
    tracing::info!(job = job.name, "scaled to {instances}");
    job.why = explain::explain(&leader, &api, request).await?.take(&job.name);
    Ok(Json(job))
}

async fn kill(leader: Leader, Path(name): Path<String>) -> JsonResult<JobSummary> {
    let summary =
        change(&leader, name, |scheduler, now, name| scheduler.kill(now, name).map(drop)).await?;
    tracing::info!(job = summary.name, "killed");
    Ok(summary)
}

async fn delete(
    leader: Leader,
    Path(name): Path<String>,
    options: Result<Query<DeleteOptions>, QueryRejection>,
) -> JsonResult<Deletion> {
    let Query(DeleteOptions { keep_volumes }) =
        options.map_err(|rejection| RequestError::Unusable(rejection.body_text()))?;
    let deletion = leader.actor.run(move |actor, _| {
        let volumes = VolumeView::of_job(&actor.scheduler, &name);
        let kept_volumes = VolumeView::inherited_by(&actor.scheduler, &name);
        let mut deletion = Deletion { deleted: name, kept_volumes, destroyed_volumes: Vec::new() };
        if keep_volumes {
            actor.scheduler.delete(&deletion.deleted, VolumeHandling::Keep)?;
            deletion.kept_volumes.extend(volumes);
        } else {
            actor.scheduler.delete(&deletion.deleted, VolumeHandling::Destroy)?;
            deletion.destroyed_volumes = volumes;
        }
        Ok::<_, JobError>(deletion)
    });
    let deletion = deletion.await??;
    let (destroyed, kept) = (deletion.destroyed_volumes.len(), deletion.kept_volumes.len());
    tracing::info!(
        job = deletion.deleted,
        destroyed_volumes = destroyed,
        kept_volumes = kept,
        "deleted"
    );
    Ok(Json(deletion))
}

pub(super) async fn list_frameworks(leader: Leader) -> JsonResult<Vec<FrameworkView>> {
    Ok(Json(match leader.gateway {
        Some(gateway) => gateway.frameworks().await,
        None => Vec::new(),
    }))
}

async fn list_reservations(leader: Leader) -> JsonResult<Vec<ReservationView>> {
    leader.actor.run(|actor, _| Json(ReservationView::all(&actor.scheduler))).await
}

async fn release(
    leader: Leader,
    Path(key): Path<String>,
    body: Body,
) -> JsonResult<serde_json::Value> {
    let (Release { destroy_volume, forget }, released) =
        (json(body, MAX_DOCUMENT).await?, key.clone());
    let done = leader.actor.run(move |actor, _| {
        if forget {
            actor.scheduler.forget(&key)
        } else {
            actor.scheduler.release(&key, destroy_volume)
        }
    });
    done.await??;
    tracing::info!(key = released, destroy_volume, forget, "an operator asks for a release");
    Ok(Json(serde_json::json!({ "released": released })))
}

/// Does something to the job with this name, and says how it stands then.
async fn change(
    leader: &Leader,
    name: String,
    work: impl FnOnce(&mut Scheduler, Timestamp, &str) -> Result<(), JobError> + Send + 'static,
) -> JsonResult<JobSummary> {
    let summary = leader.actor.run(move |actor, now| {
        work(&mut actor.scheduler, now, &name)?;
        Ok(Json(JobSummary::unexplained(actor.scheduler.job(&name)?, now)))
    });
    summary.await?
}

/// No body is an empty object.
pub(super) async fn json<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T, RequestError> {
    let bytes = read(body, limit).await?;
    let text = input::decode(&bytes).map_err(RequestError::unusable)?;
    serde_json::from_str(if text.is_empty() { "{}" } else { &text }).map_err(RequestError::unusable)
}
