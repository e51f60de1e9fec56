//! `haggle reservation`.

use anyhow::Result;
use haggle_api::client::ApiClient;
use haggle_api::{Release, ReservationView, ResourceView};
use haggle_net::path::segment;
use http::Method;
use serde_json::Value;

use crate::cli::ReservationCommand;
use crate::output;

pub(super) async fn run(client: &ApiClient, command: ReservationCommand) -> Result<()> {
    match command {
        ReservationCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/reservations").await?)?
        }
        ReservationCommand::List { json: false } => {
            let reservations: Vec<ReservationView> = client.get("/v1/reservations").await?;
            if reservations.is_empty() {
                return Ok(output::line("Nothing is reserved.")?);
            }
            let row = |it: ReservationView| {
                let state =
                    it.error.map_or(it.state.clone(), |error| format!("{}: {error}", it.state));
                [
                    it.key,
                    it.hostname,
                    it.role,
                    it.policy,
                    it.tenant.map(|it| format!("{}/{}", it.job, it.instance)).unwrap_or_default(),
                    ResourceView::spell(&it.resources),
                    state,
                ]
            };
            output::table(
                ["KEY", "AGENT", "ROLE", "POLICY", "FOR", "RESOURCES", "STATE"],
                reservations.into_iter().map(row),
            )?;
        }
        ReservationCommand::Release { key, destroy_volume, forget } => {
            let path = format!("/v1/reservations/{}/release", segment(&key));
            client.call::<Value>(Method::POST, &path, &Release { destroy_volume, forget }).await?;
            output::line(if forget {
                "Forgotten."
            } else {
                "It will be released as soon as it is offered."
            })?;
        }
    }
    Ok(())
}
