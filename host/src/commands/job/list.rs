//! `haggle job list`.

use anyhow::Result;
use haggle_api::client::{ApiClient, with_query};
use haggle_api::{JobFilter, JobOrder, JobSummary};
use haggle_model::{JobKind, RolloutState, text};
use serde_json::Value;

use super::warn_if_stuck;
use crate::cli::ListFlags;
use crate::output;

/// The most characters in the NOTE column. `job show` has the whole text.
const MAX_NOTE: usize = 160;

pub(super) async fn run(client: &ApiClient, flags: ListFlags) -> Result<()> {
    let mut filter = JobFilter {
        search: flags.search,
        state: flags.state,
        queue: flags.queue,
        owner: flags.owner,
        ended: flags.active.then_some(false),
        waiting: None,
        trouble: flags.trouble.then_some(true),
        order: flags.newest.then_some(JobOrder::Newest),
        offset: flags.offset,
        limit: flags.limit,
    };
    if flags.json {
        return output::json(&client.get::<Value>(&with_query("/v1/jobs", &filter)?).await?);
    }
    let is_filtered = filter != JobFilter::default();
    // One more than the limit shows whether there is another page.
    filter.limit = flags.limit.map(|limit| limit.saturating_add(1));
    let mut jobs: Vec<JobSummary> = client.get(&with_query("/v1/jobs", &filter)?).await?;
    let has_more = flags.limit.is_some_and(|limit| jobs.len() > limit);
    jobs.truncate(flags.limit.unwrap_or(usize::MAX));

    if !jobs.is_empty() {
        print_table(&jobs)?;
    } else if !has_more {
        output::line(if is_filtered { "No job matches." } else { "There are no jobs." })?;
    }
    if has_more {
        let offset = flags.offset.unwrap_or(0) + jobs.len();
        output::note(&format!("There are more: add --offset {offset} for the next page."));
    }
    warn_if_stuck(client).await
}

/// Prints a row for each job. There is a column for owners if any job has one.
fn print_table(jobs: &[JobSummary]) -> Result<()> {
    let has_owners = jobs.iter().any(|job| job.owner.is_some());
    let mut header = vec!["NAME", "STATE", "RUNNING", "WAITING", "NOTE"];
    if has_owners {
        header.insert(1, "OWNER");
    }
    output::table_of_any_width(&header, jobs.iter().map(|job| row(job, has_owners)))
}

fn row(job: &JobSummary, has_owners: bool) -> Vec<String> {
    let running = job.counts.running.saturating_sub(job.tasks.unreachable);
    let waiting = job.counts.waiting + job.counts.retrying;
    let mut cells = vec![
        job.name.clone(),
        job.state.name().to_owned(),
        format!("{running}/{}", job.instances),
        waiting.to_string(),
        text::one_line(&note(job), MAX_NOTE),
    ];
    if has_owners {
        cells.insert(1, job.owner.clone().unwrap_or_default());
    }
    cells
}

/// What an operator most needs to know of a job besides its state.
fn note(job: &JobSummary) -> String {
    let rollout = job.rollout.as_ref().filter(|rollout| rollout.state == RolloutState::Running);
    match (&job.problem, job.why.first(), rollout) {
        (Some(problem), Some(reason), _) if !reason.would_fit() => {
            format!("{}; {problem}", reason.message)
        }
        (Some(problem), ..) => problem.clone(),
        (None, Some(reason), _) => reason.message.clone(),
        (None, None, Some(rollout)) => {
            format!(
                "rolling out version {}: {} of {} updated",
                job.version, rollout.updated, job.instances
            )
        }
        // A driver's job has a generated name, so show the name of its application.
        (None, None, None) if job.kind == JobKind::SparkDriver => job.task_name.clone(),
        (None, None, None) => String::new(),
    }
}
