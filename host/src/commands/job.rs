//! `haggle job`: submitting jobs to the daemon, and managing them.

mod apply;
mod delete;
mod list;
mod logs;
mod print;
mod volumes;
mod wait;

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use haggle_api::client::{ApiClient, job_path};
use haggle_api::{JobSummary, Scale, Status, Submitted, Why};
use haggle_input::MAX_DOCUMENT;
use haggle_model::JobState;
use haggle_model::text::count;
use http::Method;
use serde_json::{Value, json};

use self::delete::VolumeChoice;
use super::waiting::{self, is_missing};
use super::{framework, why};
use crate::cli::{JobCommand, WaitFlags};
use crate::output;

/// The content type that a job file is sent with.
const JOB_FILE_TYPE: &str = "text/plain; charset=utf-8";

pub(super) async fn run(client: &ApiClient, command: JobCommand) -> Result<()> {
    match command {
        JobCommand::Submit { file, wait } => submit_file(client, &file, wait).await,
        JobCommand::Apply { file, wait } => apply::apply(client, &file, wait).await,
        JobCommand::Rollback { name, if_stopped, wait } => {
            apply::roll_back(client, &name, if_stopped, wait).await
        }
        JobCommand::Restart { name, instance, wait } => {
            apply::restart(client, &name, instance, wait).await
        }
        JobCommand::Wait { name, timeout } => {
            let wait = async { wait::for_end(client, wait::status(client, &name).await?).await };
            waiting::within(timeout, wait).await
        }
        JobCommand::Logs(flags) => logs::run(client, flags).await,
        JobCommand::List(flags) => list::run(client, flags).await,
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
    let response = client.send(Method::POST, "/v1/jobs", JOB_FILE_TYPE, text.into()).await?;
    haggle_api::client::decode(&response)
}

async fn submit_file(client: &ApiClient, file: &Path, flags: WaitFlags) -> Result<()> {
    let text = haggle_input::read_text(file, MAX_DOCUMENT)?;
    let warnings = haggle_input::job::warnings(&text);
    let Submitted { job, inherited_volumes } =
        submit(client, text).await.with_context(|| file.display().to_string())?;
    output::warn_about(file, &warnings);
    output::line(&format!("Submitted {}, with {}.", job.name, count(job.instances, "instance")))?;
    volumes::list_inherited(&mut io::stdout(), &inherited_volumes)?;
    if flags.wait {
        waiting::within(flags.timeout, wait::for_end(client, job)).await?;
    }
    Ok(())
}

/// Asks why the job `name` waits. If there is no such job, asks about a framework of that name.
async fn fetch_why(client: &ApiClient, name: &str) -> Result<Why> {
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
