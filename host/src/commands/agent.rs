//! `haggle agent`: looking at the agents, and taking one out of use.

mod drain;
mod print;

use anyhow::Result;
use haggle_api::client::{ApiClient, agent_path};
use haggle_api::{AgentDetails, AgentView, CordonRequest, DrainRequest};
use haggle_model::text::{count, one_line};
use http::Method;
use serde_json::{Value, json};

use crate::cli::AgentCommand;
use crate::output;

const LIST_ROUTE: &str = "/v1/agents?lost=true";

pub(super) async fn run(client: &ApiClient, command: AgentCommand) -> Result<()> {
    match command {
        AgentCommand::List { json: true } => output::json(&client.get::<Value>(LIST_ROUTE).await?),
        AgentCommand::List { json: false } => {
            print::list(&client.get::<Vec<AgentView>>(LIST_ROUTE).await?)
        }
        AgentCommand::Show { host, json: true } => {
            output::json(&client.get::<Value>(&agent_path(&host)).await?)
        }
        AgentCommand::Show { host, json: false } => {
            print::details(&client.get(&agent_path(&host)).await?)
        }
        AgentCommand::Cordon { host, reason } => cordon(client, &host, reason).await,
        AgentCommand::Uncordon { host } => uncordon(client, &host).await,
        AgentCommand::Drain { host, reason, parallel, force, wait } => {
            drain::run(client, &host, &DrainRequest { reason, parallel, force }, wait).await
        }
    }
}

async fn cordon(client: &ApiClient, host: &str, reason: Option<String>) -> Result<()> {
    let path = format!("{}/cordon", agent_path(host));
    let details: AgentDetails = client.call(Method::POST, &path, &CordonRequest { reason }).await?;
    let tasks = count(details.tasks.len(), "task");
    output::line(&format!(
        "Cordoned {}. It keeps its {tasks}, and gets no more.",
        hostname(&details.agent)
    ))
}

async fn uncordon(client: &ApiClient, host: &str) -> Result<()> {
    let path = format!("{}/uncordon", agent_path(host));
    let before: AgentView = client.call(Method::POST, &path, &json!({})).await?;
    output::line(&match before.cordon {
        Some(_) => format!("Uncordoned {}.", hostname(&before)),
        None => format!("{} was not cordoned.", hostname(&before)),
    })
}

/// An agent's hostname, safe to print.
fn hostname(agent: &AgentView) -> String {
    one_line(&agent.hostname, 253)
}
