//! `/v1/agents`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use haggle_daemon::Leader;
use haggle_input::agents::Inventory;
use haggle_mesos::{Attribute, Text};
use haggle_resources::{Amount, Scalar};
use haggle_util::{RequestError, clock};
use serde::Serialize;
use serde_json::Value;

use super::listing::Freshness;
use crate::Api;

/// However many dashboards are open, they make the master list its agents only every two seconds.
const FRESHNESS: Freshness =
    Freshness { max_age: Duration::from_secs(2), patience: Duration::from_secs(3) };

#[derive(Serialize)]
pub(super) struct AgentView {
    id: String,
    hostname: String,
    active: bool,
    attributes: BTreeMap<Text, Value>,
    /// Each scalar, by the role that it is reserved for.
    resources: BTreeMap<String, Vec<Share>>,
}

#[derive(Serialize)]
struct Share {
    role: String,
    total: Scalar,
    used: Scalar,
}

/// The master's latest list of agents, with its age in seconds in the `Age` header.
pub(crate) async fn agents(
    leader: Leader,
    State(api): State<Api>,
) -> Result<Response, RequestError> {
    let master = leader.scheduler.master().await?;
    let listing = api.agents.latest(master, FRESHNESS).await?;
    let age = clock::now().since(listing.asked).as_secs();
    Ok(([(http::header::AGE, age.to_string())], Json(&listing.views)).into_response())
}

impl AgentView {
    pub(super) fn of(inventory: &Inventory) -> Self {
        let Inventory { agent, active, total, used, .. } = inventory;
        let mut shares = BTreeMap::<(&str, &str), [Scalar; 2]>::new();
        let both = total
            .resources()
            .iter()
            .map(|it| (it, true))
            .chain(used.resources().iter().map(|it| (it, false)));
        for (resource, is_total) in both.filter(|it| it.0.revocable.is_none()) {
            if let Ok(Amount::Scalar(amount)) = resource.amount() {
                let [total, used] =
                    shares.entry((&resource.name, resource.reserved_role())).or_default();
                *if is_total { total } else { used } += amount;
            }
        }
        let mut resources = BTreeMap::<String, Vec<Share>>::new();
        for ((name, role), [total, used]) in shares {
            resources.entry(name.to_owned()).or_default().push(Share {
                role: role.to_owned(),
                total,
                used: used.min(total),
            });
        }
        Self {
            id: agent.agent_id.to_string(),
            hostname: agent.hostname.to_string(),
            active: *active,
            attributes: Attribute::by_name(&agent.attributes),
            resources,
        }
    }
}
