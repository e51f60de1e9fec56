//! `haggle status`, `pause`, `resume`, `teardown` and `renew`.

use std::time::Duration;

use anyhow::Result;
use haggle_api::Status;
use haggle_api::client::ApiClient;
use haggle_util::RequestError;
use http::Method;
use serde_json::json;

use crate::output;

pub(super) async fn status(client: &ApiClient, json: bool) -> Result<()> {
    let status: Status = client.get("/v1/status").await?;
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
    let warnings = status.warnings.into_iter().map(|warning| ("warning", Some(warning)));
    Ok(output::facts(facts.into_iter().chain(quarantined).chain(errors).chain(warnings))?)
}

pub(super) async fn set_paused(client: &ApiClient, paused: bool) -> Result<()> {
    let (path, done) = match paused {
        true => ("/v1/pause", "Launching is paused. Running tasks are left alone."),
        false => ("/v1/resume", "Launching has resumed."),
    };
    client.call::<Status>(Method::POST, path, &json!({})).await?;
    Ok(output::line(done)?)
}

pub(super) async fn tear_down(client: &ApiClient) -> Result<()> {
    client.call::<Status>(Method::POST, "/v1/teardown", &json!({})).await?;
    wait_until(client, "removed the framework", |status| status.removed).await?;
    Ok(output::line("The framework is removed, and every job is killed.")?)
}

pub(super) async fn renew(client: &ApiClient) -> Result<()> {
    client.call::<Status>(Method::POST, "/v1/renew", &json!({})).await?;
    wait_until(client, "taken the subscription", |status| status.subscribed).await?;
    Ok(output::line("Subscribed as a new framework.")?)
}

async fn wait_until(client: &ApiClient, what: &str, holds: impl Fn(&Status) -> bool) -> Result<()> {
    for _ in 0..300 {
        if holds(&client.get("/v1/status").await?) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(RequestError::Unavailable(format!(
        "the master has not {what} after 30 s; see `haggle status`"
    ))
    .into())
}
