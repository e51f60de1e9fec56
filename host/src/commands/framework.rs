//! `haggle framework`: the frameworks behind the gateway.

use anyhow::Result;
use haggle_api::client::ApiClient;
use haggle_api::{FrameworkView, Why};
use haggle_net::path::segment;
use serde_json::Value;

use super::why;
use crate::cli::FrameworkCommand;
use crate::output;

pub(super) async fn run(client: &ApiClient, command: FrameworkCommand) -> Result<()> {
    match command {
        FrameworkCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/frameworks").await?)
        }
        FrameworkCommand::List { json: false } => print_list(client.get("/v1/frameworks").await?),
        FrameworkCommand::Why { name, json } => why::print(&fetch_why(client, &name).await?, json),
    }
}

/// Asks the daemon which offers the framework `name` sees, and why not the others.
pub(super) async fn fetch_why(client: &ApiClient, name: &str) -> Result<Why> {
    client.get(&format!("/v1/frameworks/{}/why", segment(name))).await
}

fn print_list(frameworks: Vec<FrameworkView>) -> Result<()> {
    if frameworks.is_empty() {
        return output::line("There are no frameworks behind the gateway.");
    }
    let header = ["NAME", "ID", "ROLES", "RULE", "TASKS", "CPUS", "OFFERS", "STATE"];
    output::table(header, frameworks.into_iter().map(row))
}

fn row(framework: FrameworkView) -> [String; 8] {
    let state = match (framework.teardown, framework.trouble) {
        (Some(time), _) => format!("gone; torn down at {time} unless another scheduler has it"),
        (None, Some(trouble)) => format!("not subscribed: {trouble}"),
        (None, None) => "connected".to_owned(),
    };
    let cpus = match framework.caps.cpus {
        Some(cap) => format!("{}/{cap}", framework.used.cpus),
        None => framework.used.cpus.to_string(),
    };
    [
        framework.name,
        framework.id,
        framework.roles.join(","),
        framework.rule.map_or("none".to_owned(), |rule| rule.to_string()),
        framework.tasks.to_string(),
        cpus,
        framework.offers.to_string(),
        state,
    ]
}
