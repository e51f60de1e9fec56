//! The route that reads a task's output.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_api::{LogChunk, LogQuery, Stream};
use haggle_daemon::{FileChunk, Freshness, Leader, Sandbox};
use haggle_model::AttemptState;
use haggle_util::{RequestError, clock};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use crate::extract::{Identified, MaybeQuery, query};
use crate::openapi::Errors;
use crate::state::Api;

/// How long the master may take to list its agents, before an earlier list is used.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default().routes(routes!(read_job_logs))
}

/// Read a part of what one of a job's tasks has written
///
/// This is for the job's owner or an admin. haggle reads the output from the task's agent.
#[utoipa::path(
    get,
    path = "/v1/jobs/{name}/logs",
    params(("name" = String, Path, description = "The job's name"), LogQuery),
    responses((status = OK, description = "Up to 64 KiB of the output", body = LogChunk), Errors),
)]
async fn read_job_logs(
    leader: Leader,
    Extension(requester): Identified,
    State(api): State<Api>,
    Path(name): Path<String>,
    options: MaybeQuery<LogQuery>,
) -> JsonResult<LogChunk> {
    let LogQuery { instance, attempt, stream, offset, tail_bytes } = query(options)?;
    let Sandbox { instance, attempt, path } =
        leader.scheduler.sandbox(requester, name, instance, attempt).await?;

    // Any list from after the launch has the agent's address, so following a log does not keep the master busy.
    let freshness =
        Freshness { max_age: clock::now().since(attempt.launched), timeout: LIST_TIMEOUT };
    let list = api.agents.latest(leader.scheduler.master().await?, freshness).await?;
    let path = match stream {
        Some(Stream::Stdout) | None => format!("{path}/stdout"),
        Some(Stream::Stderr) => format!("{path}/stderr"),
    };
    let start =
        |size: u64| offset.or(tail_bytes.map(|tail| size.saturating_sub(tail))).unwrap_or(0);
    let chunk = match api.agents.read_file(&list, &attempt.agent, &path, start).await? {
        Some(chunk) => chunk,
        None if attempt.state == AttemptState::Starting => FileChunk::default(),
        None => {
            let note = attempt.explanation().map(|note| format!(" ({note})")).unwrap_or_default();
            return Err(RequestError::Missing(format!(
                "{} has no output of the task `{}`{note}: it never started, or the agent has removed its sandbox",
                attempt.agent.hostname, attempt.task_id
            )));
        }
    };
    Ok(Json(LogChunk {
        instance,
        attempt: attempt.number,
        task_id: attempt.task_id.to_string(),
        hostname: attempt.agent.hostname.to_string(),
        has_ended: attempt.state.has_ended(),
        offset: chunk.offset,
        size: chunk.size,
        base64: BASE64_STANDARD.encode(chunk.bytes),
    }))
}
