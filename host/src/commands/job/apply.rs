//! `haggle job apply`, `rollback` and `restart`: the commands that start a rollout.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use haggle_api::client::{ApiClient, decode, job_path};
use haggle_api::{Applied, ApplyOutcome, RestartRequest};
use haggle_input::MAX_DOCUMENT;
use haggle_model::RolloutState;
use haggle_model::text::count;
use http::Method;
use serde_json::json;

use super::{JOB_FILE_TYPE, volumes, wait, warn_if_stuck};
use crate::cli::WaitFlags;
use crate::commands::waiting;
use crate::output;

pub(super) async fn apply(client: &ApiClient, file: &Path, flags: WaitFlags) -> Result<()> {
    let text = haggle_input::read_text(file, MAX_DOCUMENT)?;
    let warnings = haggle_input::job::warnings(&text);
    let send = async {
        let name = haggle_input::job::parse(&text)?.name;
        decode(
            &client.send(Method::PUT, &job_path(name.as_str()), JOB_FILE_TYPE, text.into()).await?,
        )
    };
    let applied: Applied = send.await.with_context(|| file.display().to_string())?;
    output::warn_about(file, &warnings);

    let job = &applied.job;
    let (name, instances) = (&job.name, count(job.instances, "instance"));
    output::line(&match applied.outcome {
        ApplyOutcome::Created => format!("Created {name}, with {instances}."),
        ApplyOutcome::Unchanged => format!("{name} is unchanged."),
        ApplyOutcome::ChangedInPlace => {
            format!("Changed {name}, which has {instances}. No task is replaced.")
        }
        ApplyOutcome::RollingOut | ApplyOutcome::RestartingInstance => {
            format!("Rolling out version {} of {name}, to {instances}.", job.version)
        }
    })?;
    volumes::list_inherited(&mut io::stdout(), &applied.inherited_volumes)?;
    if job.state.has_ended() {
        output::warn(&format!(
            "its state is `{}`; `haggle job restart` runs it again",
            job.state.name()
        ));
    } else if !flags.wait
        && let Some(why) = wait::describe_stopped_rollout(job)
    {
        output::warn(&why);
    }
    follow(client, applied, flags).await
}

pub(super) async fn roll_back(
    client: &ApiClient,
    name: &str,
    if_stopped: bool,
    flags: WaitFlags,
) -> Result<()> {
    if if_stopped {
        let job = wait::status(client, name).await?;
        if job.rollout.is_none_or(|rollout| rollout.state != RolloutState::Stopped) {
            return output::line(&format!("{} has no stopped rollout to roll back.", job.name));
        }
    }
    let path = format!("{}/rollback", job_path(name));
    let applied: Applied = client.call(Method::POST, &path, &json!({})).await?;
    output::line(&format!(
        "Rolling {} back to version {}.",
        applied.job.name, applied.job.version
    ))?;
    follow(client, applied, flags).await
}

pub(super) async fn restart(
    client: &ApiClient,
    name: &str,
    instance: Option<u32>,
    flags: WaitFlags,
) -> Result<()> {
    let path = format!("{}/restart", job_path(name));
    let applied: Applied = client.call(Method::POST, &path, &RestartRequest { instance }).await?;
    let job = &applied.job;
    output::line(&match instance {
        Some(number) => format!("Restarting instance {number} of {}.", job.name),
        None => format!("Restarting {}, as version {}.", job.name, job.version),
    })?;
    follow(client, applied, flags).await
}

/// Warns if nothing can be launched, and waits for the job's rollout if `flags` say so.
async fn follow(client: &ApiClient, applied: Applied, flags: WaitFlags) -> Result<()> {
    // The change has been made, so a failure to get the warnings must not fail the command.
    _ = warn_if_stuck(client).await;
    if flags.wait {
        waiting::within(flags.timeout, wait::for_rollout(client, applied.job)).await?;
    }
    Ok(())
}
