//! `haggle status`, `pause`, `resume` and `framework`.

use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::api::insight::Why;
use crate::api::views::{FrameworkView, Status};
use crate::cli::FrameworkCommand;
use crate::remote::{Remote, segment};
use crate::{Problem, output};

pub(super) async fn status(remote: &Remote, json: bool) -> Result<()> {
    let status: Status = remote.get("/v1/status").await?;
    if json {
        return output::json(&status);
    }
    let facts = [
        ("version", Some(status.version)),
        (
            "master",
            status.master.or(status.reason.map(|reason| format!("not subscribed: {reason}"))),
        ),
        ("framework", status.framework_id),
        ("roles", Some(status.roles.join(", "))),
        ("launching", Some(if status.paused { "paused" } else { "on" }.to_owned())),
    ];
    let errors = status.config_errors.into_iter().map(|error| ("not applied", Some(error)));
    let quarantined =
        status.quarantined.iter().map(|it| ("quarantine", Some(super::policy::describe(it))));
    Ok(output::facts(facts.into_iter().chain(quarantined).chain(errors))?)
}

pub(super) async fn set_paused(remote: &Remote, paused: bool) -> Result<()> {
    let (path, done) = match paused {
        true => ("/v1/pause", "Launching is paused. Running tasks are left alone."),
        false => ("/v1/resume", "Launching has resumed."),
    };
    remote.call::<Status>(Method::POST, path, &json!({})).await?;
    Ok(output::line(done)?)
}

pub(super) async fn run(remote: &Remote, command: FrameworkCommand) -> Result<()> {
    let done = match command {
        FrameworkCommand::List { json: true } => {
            return output::json(&remote.get::<Value>("/v1/frameworks").await?);
        }
        FrameworkCommand::List { json: false } => {
            return Ok(print_list(remote.get("/v1/frameworks").await?)?);
        }
        FrameworkCommand::Why { name, json } => {
            return super::job::explain(&why(remote, &name).await?, json);
        }
        FrameworkCommand::Teardown { .. } => {
            remote.call::<Status>(Method::POST, "/v1/framework/teardown", &json!({})).await?;
            wait_until(remote, "removed the framework", |status| status.removed).await?;
            "The framework is removed, and every job is killed."
        }
        FrameworkCommand::Renew => {
            remote.call::<Status>(Method::POST, "/v1/framework/renew", &json!({})).await?;
            wait_until(remote, "taken the subscription", |status| status.subscribed).await?;
            "Subscribed as a new framework."
        }
    };
    Ok(output::line(done)?)
}

pub(super) async fn why(remote: &Remote, name: &str) -> Result<Why> {
    remote.get(&format!("/v1/frameworks/{}/why", segment(name))).await
}

fn print_list(frameworks: Vec<FrameworkView>) -> std::io::Result<()> {
    if frameworks.is_empty() {
        return output::line("There are no frameworks behind the gateway.");
    }
    let row = |it: FrameworkView| {
        let state = match (it.teardown, it.trouble) {
            (Some(time), _) => format!("gone; torn down at {time}"),
            (None, Some(trouble)) => format!("no master: {trouble}"),
            (None, None) => "connected".to_owned(),
        };
        let cpus =
            it.caps.cpus.map_or(it.used.cpus.to_string(), |cap| format!("{}/{cap}", it.used.cpus));
        let rule = it.rule.map_or("none".to_owned(), |rule| rule.to_string());
        [
            it.name,
            it.id,
            it.roles.join(","),
            rule,
            it.tasks.to_string(),
            cpus,
            it.offers.to_string(),
            state,
        ]
    };
    output::table(
        ["NAME", "ID", "ROLES", "RULE", "TASKS", "CPUS", "OFFERS", "STATE"],
        frameworks.into_iter().map(row),
    )
}

async fn wait_until(remote: &Remote, what: &str, holds: impl Fn(&Status) -> bool) -> Result<()> {
    for _ in 0..300 {
        if holds(&remote.get("/v1/status").await?) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Problem::Unavailable(format!("the master has not {what} after 30 s; see `haggle status`"))
        .into())
}
