//! `haggle job`.

mod delete;
mod volumes;

use std::io;

use anyhow::{Context, Result};
use haggle_api::client::{ApiClient, job_path};
use haggle_api::{JobDetails, JobSummary, ResourceView, Scale, Status, Submitted, Why};
use haggle_input::MAX_DOCUMENT;
use haggle_model::text::count;
use haggle_model::{Example, JobKind, JobState, ReasonCount, text};
use haggle_util::RequestError;
use http::Method;
use serde_json::{Value, json};

use crate::cli::JobCommand;
use crate::output;
use crate::output::line;

pub(super) async fn run(client: &ApiClient, command: JobCommand) -> Result<()> {
    match command {
        JobCommand::Submit { file } => {
            let text = haggle_input::read_text(&file, MAX_DOCUMENT)?;
            let warnings = haggle_input::job::warnings(&text);
            let Submitted { job, inherited_volumes } =
                submit(client, text).await.with_context(|| file.display().to_string())?;
            output::warn_about(&file, &warnings);
            line(&format!("Submitted {}, with {}.", job.name, count(job.instances, "instance")))?;
            let unchanged = ", whatever size and path the job asks for";
            volumes::list(&mut io::stdout(), "It inherits", unchanged, &inherited_volumes)?;
        }
        JobCommand::List { json: true } => output::json(&client.get::<Value>("/v1/jobs").await?)?,
        JobCommand::List { json: false } => {
            print_list(&client.get::<Vec<JobSummary>>("/v1/jobs").await?)?;
            warn_if_stuck(client).await?;
        }
        JobCommand::Show { name, json: true } => {
            output::json(&client.get::<Value>(&job_path(&name)).await?)?
        }
        JobCommand::Show { name, json: false } => {
            print_details(&client.get(&job_path(&name)).await?)?;
            warn_if_stuck(client).await?;
        }
        JobCommand::Why { name, json } => match client.get(&(job_path(&name) + "/why")).await {
            Err(error) if matches!(error.downcast_ref(), Some(RequestError::Missing(_))) => {
                let framework = super::framework::why(client, &name).await;
                let is_neither = matches!(
                    framework.as_ref().map_err(|it| it.downcast_ref()),
                    Err(Some(RequestError::Missing(_)))
                );
                explain(&if is_neither { Err(error) } else { framework }?, json)?;
            }
            why => explain(&why?, json)?,
        },
        JobCommand::Scale { name, instances } => {
            let job: JobSummary = client
                .call(Method::POST, &(job_path(&name) + "/scale"), &Scale { instances })
                .await?;
            line(&format!("Scaled {} to {}.", job.name, count(instances, "instance")))?;
        }
        JobCommand::Kill { name } => {
            let job: JobSummary =
                client.call(Method::POST, &(job_path(&name) + "/kill"), &json!({})).await?;
            line(&match job.state {
                JobState::Killing => {
                    format!("Killing {}: {} to end.", job.name, count(job.counts.running, "task"))
                }
                JobState::Killed => format!("Killed {}.", job.name),
                state => format!("{} had already ended: {}.", job.name, state.name()),
            })?;
        }
        JobCommand::Delete { name, keep_volumes, yes } => {
            delete::run(client, &name, keep_volumes, yes).await?
        }
    }
    Ok(())
}

/// Submits a job file's text. It is read here first, so that a slip shows with no daemon at hand.
pub(super) async fn submit(client: &ApiClient, text: String) -> Result<Submitted> {
    haggle_input::job::parse(&text)?;
    haggle_api::client::decode(
        &client.send(Method::POST, "/v1/jobs", "text/plain; charset=utf-8", text.into()).await?,
    )
}

pub(super) fn print_list(jobs: &[JobSummary]) -> io::Result<()> {
    if jobs.is_empty() {
        return line("There are no jobs.");
    }
    let row = |job: &JobSummary| {
        let why = job.why.first().map(|step| step.message.clone());
        let note = why.or((job.kind == JobKind::SparkDriver).then(|| job.task_name.clone()));
        let (running, waiting) = (
            format!("{}/{}", job.counts.running, job.instances),
            job.counts.waiting + job.counts.retrying,
        );
        [
            job.name.clone(),
            job.state.name().to_owned(),
            running,
            waiting.to_string(),
            note.unwrap_or_default(),
        ]
    };
    output::table(["NAME", "STATE", "RUNNING", "WAITING", "NOTE"], jobs.iter().map(row))
}

pub(super) fn print_why(steps: &[ReasonCount]) -> io::Result<()> {
    let print = |step: &ReasonCount| {
        let agents =
            if step.offers == 0 { "always".to_owned() } else { count(step.offers, "agent") };
        line(&format!("  {agents}: {}", text::one_line(&step.message, 600)))?;
        let example = |it: &Example| match step.cause.as_str() {
            "resources" => describe_miss(it),
            _ => it.hostname.clone(),
        };
        let more = if step.offers as usize > step.agents.len() { ", …" } else { "" };
        match (Vec::from_iter(step.agents.iter().map(example)).join(", "), step.cause.as_str()) {
            (none, _) if none.is_empty() => Ok(()),
            (agents, "resources") => {
                line(&format!("      nearest: {}{more}", text::one_line(&agents, 300)))
            }
            (agents, _) => line(&format!("      on {}{more}", text::one_line(&agents, 300))),
        }
    };
    steps.iter().try_for_each(print)
}

/// `alpha has 2`, or `alpha has 2 usable and 6 unusable`.
fn describe_miss(agent: &Example) -> String {
    let hostname = &agent.hostname;
    match (
        agent.offered.as_ref().map(haggle_api::amount),
        agent.unusable.as_ref().map(haggle_api::amount),
    ) {
        (None, None) => format!("{hostname} has none"),
        (Some(offered), None) => format!("{hostname} has {offered}"),
        (None, Some(unusable)) => format!("{hostname} has {unusable} unusable"),
        (Some(offered), Some(unusable)) => {
            format!("{hostname} has {offered} usable and {unusable} unusable")
        }
    }
}

pub(super) fn explain(why: &Why, json: bool) -> Result<()> {
    if json {
        return output::json(why);
    }
    line(&text::one_line(&why.summary, 1000))?;
    print_why(&why.steps)?;
    Ok(why
        .next_expiry
        .iter()
        .try_for_each(|time| line(&format!("The next refusal expires at {time}.")))?)
}

fn print_details(job: &JobDetails) -> io::Result<()> {
    let (summary, counts) = (&job.summary, job.summary.counts);
    let states = [
        (counts.running, "running"),
        (counts.waiting, "waiting"),
        (counts.retrying, "backing off"),
        (counts.finished, "finished"),
        (counts.failed, "failed"),
        (counts.lost, "lost"),
    ];
    let states: String = states
        .iter()
        .filter(|state| state.0 > 0)
        .map(|(count, state)| format!(", {count} {state}"))
        .collect();
    let facts = [
        ("name", Some(summary.name.clone())),
        ("task name", Some(summary.task_name.clone()).filter(|name| *name != summary.name)),
        ("state", Some(summary.state.name().to_owned())),
        ("instances", Some(format!("{} wanted{states}", summary.instances))),
        ("needs", Some(ResourceView::spell(&job.needs))),
        ("role", job.role.clone()),
        ("region", job.any_region.then(|| "any".to_owned())),
        ("priority", Some(summary.priority.to_string())),
        ("restart", json!(job.restart).as_str().map(str::to_owned)),
        ("policy", (!job.policy.is_empty()).then(|| json!(job.policy).to_string())),
        ("submitted", Some(summary.submitted.clone())),
    ];
    output::facts(facts)?;
    output::facts(job.volumes.iter().map(|volume| ("volume", Some(volume.to_string()))))?;
    if counts.waiting > 0 {
        line(if summary.why.is_empty() {
            "\nNo offer has come for it yet."
        } else {
            "\nWhy it waits, by each agent's latest offer:"
        })?;
        print_why(&summary.why)?;
    }
    for attempt in &job.attempts {
        line(&format!(
            "\nInstance {}, attempt {}: {}",
            attempt.instance,
            attempt.attempt,
            attempt.state.name()
        ))?;
        output::facts([
            ("  task", Some(attempt.task_id.clone())),
            ("  agent", Some(format!("{} ({})", attempt.hostname, attempt.agent_id))),
            ("  ports", (!attempt.ports.is_empty()).then(|| json!(attempt.ports).to_string())),
            ("  launched", Some(attempt.launched.clone())),
            ("  ended", attempt.ended.clone()),
            ("  message", attempt.message.clone()),
            ("  sandbox", attempt.sandbox.clone()),
        ])?;
    }
    match job.attempts_on_record.saturating_sub(job.attempts.len()) {
        0 => Ok(()),
        more => line(&format!("\nAnd {}.", count(more, "more attempt"))),
    }
}

/// Says so when nothing can be launched, whatever the jobs are.
async fn warn_if_stuck(client: &ApiClient) -> Result<()> {
    let status: Status = client.get("/v1/status").await?;
    if let Some(reason) = status.reason {
        output::note(&format!("warning: haggle is not subscribed: {reason}"));
    } else if status.paused {
        output::note("warning: launching is paused; `haggle resume` resumes it");
    }
    status.warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
    Ok(())
}
