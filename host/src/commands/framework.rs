//! `haggle framework`.

use anyhow::Result;
use haggle_api::client::ApiClient;
use haggle_api::{FrameworkView, Why};
use haggle_net::path::segment;
use serde_json::Value;

use crate::cli::FrameworkCommand;
use crate::output;

pub(super) async fn run(client: &ApiClient, command: FrameworkCommand) -> Result<()> {
    match command {
        FrameworkCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/frameworks").await?)
        }
        FrameworkCommand::List { json: false } => {
            Ok(print_list(client.get("/v1/frameworks").await?)?)
        }
        FrameworkCommand::Why { name, json } => {
            super::job::explain(&why(client, &name).await?, json)
        }
    }
}

pub(super) async fn why(client: &ApiClient, name: &str) -> Result<Why> {
    client.get(&format!("/v1/frameworks/{}/why", segment(name))).await
}

fn print_list(frameworks: Vec<FrameworkView>) -> std::io::Result<()> {
    if frameworks.is_empty() {
        return output::line("There are no frameworks behind the gateway.");
    }
    let row = |it: FrameworkView| {
        let state = match (it.teardown, it.trouble) {
            (Some(time), _) => format!("gone; torn down at {time} unless another scheduler has it"),
            (None, Some(trouble)) => format!("not subscribed: {trouble}"),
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
