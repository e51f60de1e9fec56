//! The output of `haggle job show`.

use anyhow::Result;
use haggle_api::{AttemptView, JobDetails, JobSummary, ResourceView, RolloutView};
use haggle_model::RolloutState;
use haggle_model::text::count;
use serde_json::json;

use crate::commands::why;
use crate::output::{self, fact, line, optional_fact};

/// Prints one job: what it asks for, why it waits, and its attempts.
pub(super) fn details(job: &JobDetails) -> Result<()> {
    let summary = &job.summary;
    fact("name", &summary.name)?;
    if summary.task_name != summary.name {
        fact("task name", &summary.task_name)?;
    }
    optional_fact("owner", summary.owner.as_deref())?;
    fact("state", summary.state.name())?;
    optional_fact("problem", summary.problem.as_deref())?;
    fact("instances", &describe_instances(summary))?;
    if let Some(rollout) = &summary.rollout {
        fact("version", &describe_version(summary, rollout))?;
    }
    fact("needs", &ResourceView::format_list(&job.needs))?;
    optional_fact("role", job.role.as_deref())?;
    optional_fact("user", job.user.as_deref())?;
    optional_fact("image", job.image.as_deref())?;
    optional_fact("health", job.health_description.as_deref())?;
    if job.any_region {
        fact("region", "any")?;
    }
    if !summary.queue.is_empty() {
        let preemptible = if summary.preemptible { ", preemptible" } else { "" };
        fact("queue", &format!("{}{preemptible}", summary.queue))?;
    }
    fact("priority", &summary.priority.to_string())?;
    optional_fact("restart", json!(job.restart).as_str())?;
    optional_fact("max retries", job.max_retries.map(|most| most.to_string()).as_deref())?;
    if !job.policy.is_empty() {
        fact("policy", &json!(job.policy).to_string())?;
    }
    fact("submitted", &summary.submitted)?;
    optional_fact("deadline", job.deadline.as_deref())?;
    optional_fact("ended", summary.ended.as_deref())?;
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
        print_attempt(attempt, summary.rollout.is_some())?;
    }
    let not_shown = job.attempts_on_record.saturating_sub(job.attempts.len());
    if not_shown > 0 {
        line(&format!("\nAnd {}.", count(not_shown, "more attempt")))?;
    }
    Ok(())
}

/// Counts a job's instances by state, as in `3 wanted, 2 running, 1 waiting`.
fn describe_instances(job: &JobSummary) -> String {
    let JobSummary { counts, tasks, .. } = job;
    let mut description = format!("{} wanted", job.instances);
    for (number, state) in [
        (counts.running.saturating_sub(tasks.unhealthy + tasks.unreachable), "running"),
        (tasks.unhealthy, "unhealthy"),
        (tasks.unreachable, "unreachable"),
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

/// A job's version and how far its rollout has got, as in `3 (update running, 1 of 3 updated); a rollback returns to 2`.
fn describe_version(job: &JobSummary, rollout: &RolloutView) -> String {
    let (kind, state): (&str, &str) = (rollout.kind.into(), rollout.state.into());
    let JobSummary { version, instances, .. } = job;
    let mut description = match rollout.state {
        RolloutState::Complete => version.to_string(),
        _ => format!("{version} ({kind} {state}, {} of {instances} updated)", rollout.updated),
    };
    if let Some(earlier) = job.rollback_version {
        description += &format!("; a rollback returns to {earlier}");
    }
    description
}

fn print_attempt(attempt: &AttemptView, with_version: bool) -> Result<()> {
    let state = attempt.state.name();
    let health =
        if attempt.state.has_ended() { "" } else { output::health_suffix(attempt.healthy) };
    line(&format!(
        "\nInstance {}, attempt {}: {state}{health}",
        attempt.instance, attempt.attempt
    ))?;
    fact("  task", &attempt.task_id)?;
    if with_version {
        fact("  version", &attempt.version.to_string())?;
    }
    fact("  agent", &format!("{} ({})", attempt.hostname, attempt.agent_id))?;
    if !attempt.ports.is_empty() {
        fact("  ports", &json!(attempt.ports).to_string())?;
    }
    fact("  launched", &attempt.launched)?;
    optional_fact("  ended", attempt.ended.as_deref())?;
    optional_fact("  message", attempt.message.as_deref())?;
    optional_fact("  sandbox", attempt.sandbox.as_deref())
}
