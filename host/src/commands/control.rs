//! `haggle status`, `pause`, `resume`, `teardown` and `renew`.

use std::time::Duration;

use anyhow::{Result, bail};
use haggle_api::Status;
use haggle_api::client::ApiClient;
use haggle_util::RequestError;
use http::Method;
use serde_json::json;

use super::policy::describe_quarantine;
use crate::output;

pub(super) async fn status(client: &ApiClient, json: bool) -> Result<()> {
    let status: Status = client.get("/v1/status").await?;
    if json {
        return output::json(&status);
    }
    let not_subscribed = status.reason.map(|reason| format!("not subscribed: {reason}"));
    output::fact("version", &status.version)?;
    output::optional_fact("master", status.master.or(not_subscribed).as_deref())?;
    output::optional_fact("framework", status.framework_id.as_deref())?;
    output::fact("roles", &status.roles.join(", "))?;
    output::fact("launching", if status.paused { "paused" } else { "on" })?;
    for quarantine in &status.quarantined {
        output::fact("quarantine", &describe_quarantine(quarantine))?;
    }
    for error in &status.config_errors {
        output::fact("not applied", error)?;
    }
    for warning in &status.warnings {
        output::fact("warning", warning)?;
    }
    Ok(())
}

pub(super) async fn pause(client: &ApiClient) -> Result<()> {
    post(client, "/v1/pause").await?;
    output::line("Launching is paused. Running tasks are left alone.")
}

pub(super) async fn resume(client: &ApiClient) -> Result<()> {
    post(client, "/v1/resume").await?;
    output::line("Launching has resumed.")
}

pub(super) async fn tear_down(client: &ApiClient) -> Result<()> {
    post(client, "/v1/teardown").await?;
    wait_for_master(client, "removed the framework", |status| status.removed).await?;
    output::line("The framework is removed, and every job is killed.")
}

pub(super) async fn renew(client: &ApiClient) -> Result<()> {
    post(client, "/v1/renew").await?;
    wait_for_master(client, "taken the subscription", |status| status.subscribed).await?;
    output::line("Subscribed as a new framework.")
}

async fn post(client: &ApiClient, path: &str) -> Result<Status> {
    client.call(Method::POST, path, &json!({})).await
}

/// Polls the daemon's status for up to 30 seconds, until `is_done` holds. `action` says what the
/// master is to do, in words that follow "the master has not".
async fn wait_for_master(
    client: &ApiClient,
    action: &str,
    is_done: impl Fn(&Status) -> bool,
) -> Result<()> {
    for _ in 0..300 {
        if is_done(&client.get("/v1/status").await?) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let message = format!("the master has not {action} after 30 s; see `haggle status`");
    bail!(RequestError::Unavailable(message))
}
