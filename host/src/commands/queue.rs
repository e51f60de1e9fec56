//! `haggle queue`: the queues by which teams share the cluster.

use std::time::Duration;

use anyhow::Result;
use haggle_api::QueueView;
use haggle_api::client::ApiClient;
use haggle_model::{Quantities, text};
use serde_json::Value;

use crate::cli::QueueCommand;
use crate::output;

pub(super) async fn run(client: &ApiClient, command: QueueCommand) -> Result<()> {
    match command {
        QueueCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/queues").await?)
        }
        QueueCommand::List { json: false } => print_list(client.get("/v1/queues").await?),
    }
}

/// Writes amounts as in `cpus:2 mem:512`.
pub(super) fn format_amounts(amounts: &Quantities) -> String {
    amounts.iter().map(|(name, amount)| format!("{name}:{amount}")).collect::<Vec<_>>().join(" ")
}

fn print_list(queues: Vec<QueueView>) -> Result<()> {
    let header = [
        "NAME",
        "WEIGHT",
        "GUARANTEE",
        "LIMIT",
        "ROLE",
        "USED",
        "SHARE",
        "RUNNING",
        "WAITING",
        "LONGEST WAIT",
    ];
    output::table(header, queues.iter().map(row))?;
    for claim in queues.iter().flat_map(|queue| &queue.claims).filter(|claim| claim.kind == "keep")
    {
        let note = format!("{} is kept for the job `{}`.", claim.hostname, claim.job);
        output::line(&text::one_line(&note, 500))?;
    }
    Ok(())
}

fn row(queue: &QueueView) -> [String; 10] {
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    let longest_wait =
        humantime::format_duration(Duration::from_secs(queue.longest_wait_seconds as u64));
    [
        queue.name.clone(),
        queue.weight.to_string(),
        or_dash(format_amounts(&queue.guarantee)),
        or_dash(format_amounts(&queue.limit)),
        or_dash(queue.role.clone().unwrap_or_default()),
        format_amounts(&queue.used),
        format!("{:.0}%", 100.0 * queue.share),
        queue.running.to_string(),
        queue.waiting.to_string(),
        if queue.waiting > 0 { longest_wait.to_string() } else { "-".to_owned() },
    ]
}
