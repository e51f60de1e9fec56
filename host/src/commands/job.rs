//! `haggle job`: submitting jobs to the daemon, and managing them.

mod delete;
mod print;
mod volumes;

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use haggle_api::client::{ApiClient, job_path};
use haggle_api::{JobSummary, Scale, Status, Submitted, Why};
use haggle_input::MAX_DOCUMENT;
use haggle_model::JobState;
use haggle_model::text::count;
use haggle_util::RequestError;
use http::Method;
use serde_json::{Value, json};

use self::delete::VolumeChoice;
use super::{framework, why};
use crate::cli::JobCommand;
use crate::output;

pub(super) async fn run(client: &ApiClient, command: JobCommand) -> Result<()> {
    match command {
        JobCommand::Submit { file } => submit_file(client, &file).await,
        JobCommand::List { json: true } => output::json(&client.get::<Value>("/v1/jobs").await?),
        JobCommand::List { json: false } => {
            print::list(&client.get::<Vec<JobSummary>>("/v1/jobs").await?)?;
            warn_if_stuck(client).await
        }
        JobCommand::Show { name, json: true } => {
            output::json(&client.get::<Value>(&job_path(&name)).await?)
        }
        JobCommand::Show { name, json: false } => {
            print::details(&client.get(&job_path(&name)).await?)?;
            warn_if_stuck(client).await
        }
        JobCommand::Why { name, json } => why::print(&fetch_why(client, &name).await?, json),
        JobCommand::Scale { name, instances } => scale(client, &name, instances).await,
        JobCommand::Kill { name } => kill(client, &name).await,
        JobCommand::Delete { name, keep_volumes, yes } => {
            delete::run(client, &name, VolumeChoice::from_flags(keep_volumes, yes)).await
        }
    }
}

/// Submits the text of a job file. The text is parsed here first, so that a mistake in it is
/// reported even when no daemon is running.
pub(super) async fn submit(client: &ApiClient, text: String) -> Result<Submitted> {
    haggle_input::job::parse(&text)?;
    let content_type = "text/plain; charset=utf-8";
    let response = client.send(Method::POST, "/v1/jobs", content_type, text.into()).await?;
    haggle_api::client::decode(&response)
}

async fn submit_file(client: &ApiClient, file: &Path) -> Result<()> {
    let text = haggle_input::read_text(file, MAX_DOCUMENT)?;
    let warnings = haggle_input::job::warnings(&text);
    let Submitted { job, inherited_volumes } =
        submit(client, text).await.with_context(|| file.display().to_string())?;
    output::warn_about(file, &warnings);
    output::line(&format!("Submitted {}, with {}.", job.name, count(job.instances, "instance")))?;
    let caveat = ", whatever size and path the job asks for";
    Ok(volumes::list(&mut io::stdout(), "It inherits", caveat, &inherited_volumes)?)
}

/// Asks why the job `name` waits. If there is no such job, asks about a framework of that name.
async fn fetch_why(client: &ApiClient, name: &str) -> Result<Why> {
    let is_missing =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(RequestError::Missing(_)));
    let no_such_job = match client.get(&format!("{}/why", job_path(name))).await {
        Err(error) if is_missing(&error) => error,
        answer => return answer,
    };
    match framework::fetch_why(client, name).await {
        Err(error) if is_missing(&error) => Err(no_such_job),
        answer => answer,
    }
}

async fn scale(client: &ApiClient, name: &str, instances: u32) -> Result<()> {
    let path = format!("{}/scale", job_path(name));
    let job: JobSummary = client.call(Method::POST, &path, &Scale { instances }).await?;
    output::line(&format!("Scaled {} to {}.", job.name, count(instances, "instance")))
}

async fn kill(client: &ApiClient, name: &str) -> Result<()> {
    let path = format!("{}/kill", job_path(name));
    let job: JobSummary = client.call(Method::POST, &path, &json!({})).await?;
    let message = match job.state {
        JobState::Killing => {
            format!("Killing {}: {} to end.", job.name, count(job.counts.running, "task"))
        }
        JobState::Killed => format!("Killed {}.", job.name),
        state => format!("{} had already ended: {}.", job.name, state.name()),
    };
    output::line(&message)
}

/// Warns if the daemon can launch nothing at all, and repeats the daemon's own warnings.
async fn warn_if_stuck(client: &ApiClient) -> Result<()> {
    let status: Status = client.get("/v1/status").await?;
    if let Some(reason) = status.reason {
        output::warn(&format!("haggle is not subscribed: {reason}"));
    } else if status.paused {
        output::warn("launching is paused; `haggle resume` resumes it");
    }
    for warning in &status.warnings {
        output::warn(warning);
    }
    Ok(())
}
