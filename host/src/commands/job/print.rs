//! The output of `haggle job list` and `haggle job show`.

use anyhow::Result;
use haggle_api::{AttemptView, JobDetails, JobSummary, ResourceView};
use haggle_model::JobKind;
use haggle_model::text::count;
use serde_json::json;

use crate::commands::why;
use crate::output::{self, fact, line, optional_fact};

/// Prints a table with a row for each job. It has a column for owners if any job has one.
pub(super) fn list(jobs: &[JobSummary]) -> Result<()> {
    if jobs.is_empty() {
        return line("There are no jobs.");
    }
    if jobs.iter().all(|job| job.owner.is_none()) {
        return output::table(
            ["NAME", "STATE", "RUNNING", "WAITING", "NOTE"],
            jobs.iter().map(row),
        );
    }
    let row_with_owner = |job: &JobSummary| {
        let [name, state, running, waiting, note] = row(job);
        [name, job.owner.clone().unwrap_or_default(), state, running, waiting, note]
    };
    let header = ["NAME", "OWNER", "STATE", "RUNNING", "WAITING", "NOTE"];
    output::table(header, jobs.iter().map(row_with_owner))
}

/// Prints one job: what it asks for, why it waits, and its attempts.
pub(super) fn details(job: &JobDetails) -> Result<()> {
    let summary = &job.summary;
    fact("name", &summary.name)?;
    if summary.task_name != summary.name {
        fact("task name", &summary.task_name)?;
    }
    optional_fact("owner", summary.owner.as_deref())?;
    fact("state", summary.state.name())?;
    fact("instances", &describe_instances(summary))?;
    fact("needs", &ResourceView::format_list(&job.needs))?;
    optional_fact("role", job.role.as_deref())?;
    if job.any_region {
        fact("region", "any")?;
    }
    if !summary.queue.is_empty() {
        let preemptible = if summary.preemptible { ", preemptible" } else { "" };
        fact("queue", &format!("{}{preemptible}", summary.queue))?;
    }
    fact("priority", &summary.priority.to_string())?;
    optional_fact("restart", json!(job.restart).as_str())?;
    if !job.policy.is_empty() {
        fact("policy", &json!(job.policy).to_string())?;
    }
    fact("submitted", &summary.submitted)?;
    for volume in &job.volumes {
        fact("volume", &volume.to_string())?;
    }

    if summary.counts.waiting > 0 {
        if summary.why.is_empty() {
            line("\nNo offer has come for it yet.")?;
        } else {
            line("\nWhy it waits, by each agent's latest offer:")?;
            why::print_reasons(&summary.why)?;
        }
    }
    for attempt in &job.attempts {
        print_attempt(attempt)?;
    }
    let not_shown = job.attempts_on_record.saturating_sub(job.attempts.len());
    if not_shown > 0 {
        line(&format!("\nAnd {}.", count(not_shown, "more attempt")))?;
    }
    Ok(())
}

fn row(job: &JobSummary) -> [String; 5] {
    let note = match job.why.first() {
        Some(reason) => reason.message.clone(),
        // A driver's job has a generated name, so show the name of its application.
        None if job.kind == JobKind::SparkDriver => job.task_name.clone(),
        None => String::new(),
    };
    let running = format!("{}/{}", job.counts.running, job.instances);
    let waiting = job.counts.waiting + job.counts.retrying;
    [job.name.clone(), job.state.name().to_owned(), running, waiting.to_string(), note]
}

/// Counts a job's instances by state, as in `3 wanted, 2 running, 1 waiting`.
fn describe_instances(job: &JobSummary) -> String {
    let counts = job.counts;
    let mut description = format!("{} wanted", job.instances);
    for (number, state) in [
        (counts.running, "running"),
        (counts.waiting, "waiting"),
        (counts.retrying, "backing off"),
        (counts.finished, "finished"),
        (counts.failed, "failed"),
        (counts.lost, "lost"),
    ] {
        if number > 0 {
            description += &format!(", {number} {state}");
        }
    }
    description
}

fn print_attempt(attempt: &AttemptView) -> Result<()> {
    let state = attempt.state.name();
    line(&format!("\nInstance {}, attempt {}: {state}", attempt.instance, attempt.attempt))?;
    fact("  task", &attempt.task_id)?;
    fact("  agent", &format!("{} ({})", attempt.hostname, attempt.agent_id))?;
    if !attempt.ports.is_empty() {
        fact("  ports", &json!(attempt.ports).to_string())?;
    }
    fact("  launched", &attempt.launched)?;
    optional_fact("  ended", attempt.ended.as_deref())?;
    optional_fact("  message", attempt.message.as_deref())?;
    optional_fact("  sandbox", attempt.sandbox.as_deref())
}
