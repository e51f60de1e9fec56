//! `haggle reservation`: listing the daemon's reservations, and releasing leftover ones.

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
            output::json(&client.get::<Value>("/v1/reservations").await?)
        }
        ReservationCommand::List { json: false } => {
            print_list(client.get("/v1/reservations").await?)
        }
        ReservationCommand::Release { key, destroy_volume, forget } => {
            let path = format!("/v1/reservations/{}/release", segment(&key));
            client.call::<Value>(Method::POST, &path, &Release { destroy_volume, forget }).await?;
            if forget {
                return output::line("Forgotten.");
            }
            output::line("It will be released as soon as it is offered.")
        }
    }
}

fn print_list(reservations: Vec<ReservationView>) -> Result<()> {
    if reservations.is_empty() {
        return output::line("Nothing is reserved.");
    }
    let header = ["KEY", "AGENT", "ROLE", "POLICY", "FOR", "RESOURCES", "STATE"];
    output::table(header, reservations.into_iter().map(row))
}

fn row(reservation: ReservationView) -> [String; 7] {
    let ReservationView { key, hostname, role, policy, tenant, resources, state, error, .. } =
        reservation;
    let tenant = tenant.map(|tenant| format!("{}/{}", tenant.job, tenant.instance));
    let state = match error {
        Some(error) => format!("{state}: {error}"),
        None => state.to_string(),
    };
    [
        key,
        hostname,
        role,
        policy,
        tenant.unwrap_or_default(),
        ResourceView::format_list(&resources),
        state,
    ]
}
