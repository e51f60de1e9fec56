//! Waiting for a job to end, or for its rollout to.

use anyhow::{Result, bail};
use haggle_api::JobSummary;
use haggle_api::client::{ApiClient, job_path};
use haggle_model::text::{count, one_line};
use haggle_model::{JobState, RolloutState};
use haggle_util::RequestError;

use crate::commands::waiting;
use crate::output::{self, Progress};

/// The job with this name, without why it waits.
pub(super) async fn status(client: &ApiClient, name: &str) -> Result<JobSummary> {
    client.get(&status_path(name)).await
}

/// The job that was `earlier`, a moment later. Fails if the job has been deleted.
pub(super) async fn poll(client: &ApiClient, earlier: &JobSummary) -> Result<JobSummary> {
    match waiting::poll::<JobSummary>(client, &status_path(&earlier.name)).await {
        Ok(job) if job.submitted == earlier.submitted => Ok(job),
        Err(error) if !waiting::is_missing(&error) => Err(error),
        _ => bail!(RequestError::Refused(format!("job `{}` has been deleted", earlier.name))),
    }
}

/// Waits until `job` has ended. Fails unless it has finished.
pub(super) async fn for_end(client: &ApiClient, mut job: JobSummary) -> Result<()> {
    let mut progress = Progress::new();
    while !job.state.has_ended() {
        progress.show(|| {
            format!(
                "{} is {}: {} of {} finished",
                job.name,
                job.state.name(),
                job.counts.finished,
                job.instances
            )
        });
        job = poll(client, &job).await?;
    }
    drop(progress);
    if job.state != JobState::Finished {
        return Err(bad_end(&job));
    }
    output::line(&format!("{} has finished.", job.name))
}

/// Waits until the rollout that `job` has is complete. Fails if it stops, or another takes its place.
pub(super) async fn for_rollout(client: &ApiClient, mut job: JobSummary) -> Result<()> {
    let identity =
        |job: &JobSummary| (job.version, job.rollout.as_ref().map(|own| own.started.clone()));
    let awaited = identity(&job);
    let mut reported = 0;
    while let Some(rollout) = job.rollout.as_ref().filter(|own| own.state == RolloutState::Running)
    {
        if rollout.updated > reported && rollout.updated < job.instances {
            reported = rollout.updated;
            output::line(&format!("{reported} of {} updated.", count(job.instances, "instance")))?;
        }
        job = poll(client, &job).await?;
        if identity(&job) != awaited {
            let why =
                format!("job `{}` has been changed again, to version {}", job.name, job.version);
            bail!(RequestError::Refused(why));
        }
    }
    if let Some(why) = describe_stopped_rollout(&job) {
        bail!(RequestError::Refused(why));
    }
    let job = for_ready_service(client, job).await?;
    if job.state.has_ended() && job.state != JobState::Finished {
        return Err(bad_end(&job));
    }
    output::line(&format!("Version {} of {} is rolled out.", job.version, job.name))
}

/// If `job` is a service, waits until all of its instances are ready or it has ended. A change that only
/// adds instances has no rollout to wait for.
async fn for_ready_service(client: &ApiClient, mut job: JobSummary) -> Result<JobSummary> {
    let mut progress = Progress::new();
    while job.is_service && !job.state.has_ended() && job.tasks.ready < job.instances {
        progress
            .show(|| format!("{} of {} ready", job.tasks.ready, count(job.instances, "instance")));
        job = poll(client, &job).await?;
    }
    Ok(job)
}

/// Why the rollout of `job` has stopped and what can be done, if it has stopped.
pub(super) fn describe_stopped_rollout(job: &JobSummary) -> Option<String> {
    let cause = one_line(job.rollout.as_ref()?.message.as_ref()?, 2000);
    let mut advice =
        "`haggle job logs` prints the task's output, and `haggle job restart` tries again"
            .to_owned();
    if job.rollback_version.is_some() {
        advice += ". `haggle job rollback` goes back";
    }
    Some(format!(
        "the rollout of version {} of `{}` has stopped: {cause}\n{} of {} ready. {advice}.",
        job.version,
        job.name,
        job.tasks.ready,
        count(job.instances, "instance")
    ))
}

fn bad_end(job: &JobSummary) -> anyhow::Error {
    let ending = match job.state {
        JobState::Failed => "has failed",
        JobState::Lost => "was lost",
        _ => "was killed",
    };
    let cause = job.problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
    RequestError::Refused(format!("job `{}` {ending}{cause}", job.name)).into()
}

fn status_path(name: &str) -> String {
    format!("{}/status", job_path(name))
}
