//! The routes that show the cluster's agents, and take one out of use.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use haggle_api::{
    AgentDetails, AgentFilter, AgentState, AgentView, CordonRequest, DrainRequest, Overview,
};
use haggle_daemon::{CordonChange, Freshness, HostContents, Leader};
use haggle_engine::Drain;
use haggle_model::text;
use haggle_util::{RequestError, clock};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::JsonResult;
use super::decisions::decision_view;
use crate::explain;
use crate::extract::{Identified, MaybeQuery, json_body, query};
use crate::openapi::{Errors, with_optional_body};
use crate::state::Api;

/// However many dashboards are open, they make the master list its agents only every two seconds.
const FRESHNESS: Freshness =
    Freshness { max_age: Duration::from_secs(2), timeout: Duration::from_secs(3) };
/// The overview is how a dashboard learns that the master is stalled, so it must not wait for long.
const OVERVIEW_FRESHNESS: Freshness = Freshness { timeout: Duration::from_secs(1), ..FRESHNESS };

/// How many instances a drain moves at once, unless the request says otherwise.
const DEFAULT_PARALLEL: u32 = 4;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(get_overview))
        .routes(routes!(list_agents))
        .routes(routes!(show_agent))
        .routes(with_optional_body(routes!(cordon_agent)))
        .routes(routes!(uncordon_agent))
        .routes(with_optional_body(routes!(drain_agent)))
}

/// The jobs, the tasks, the agents and their resources, in a few numbers
#[utoipa::path(
    get,
    path = "/v1/overview",
    responses((status = OK, description = "The numbers", body = Overview), Errors),
)]
async fn get_overview(leader: Leader, State(api): State<Api>) -> JsonResult<Overview> {
    let list = api.agents.latest(leader.scheduler.master().await?, OVERVIEW_FRESHNESS).await.ok();
    let (cordons, _) = leader.scheduler.agent_use().await?;
    let cluster = list.map(|list| list.cluster_totals(clock::now(), &cordons));
    Ok(Json(Overview { cluster, ..leader.scheduler.overview().await? }))
}

/// The master's agents, with their resources by role
///
/// If the master does not answer within 3 s, this is the last list that it gave, or 503 if there is none.
#[utoipa::path(
    get,
    path = "/v1/agents",
    params(AgentFilter),
    responses(
        (
            status = OK,
            description = "The agents",
            body = Vec<AgentView>,
            headers(("Age" = u64, description = "The list's age in seconds")),
        ),
        Errors,
    ),
)]
async fn list_agents(
    leader: Leader,
    State(api): State<Api>,
    filter: MaybeQuery<AgentFilter>,
) -> Result<Response, RequestError> {
    let AgentFilter { lost } = query(filter)?;
    let (mut agents, age) = all_agents(&leader, &api).await?;
    agents.retain(|agent| lost || agent.state != AgentState::Lost);
    Ok(([(http::header::AGE, age.as_secs().to_string())], Json(agents)).into_response())
}

/// Show an agent, with its tasks, its reservations and its last decision
#[utoipa::path(
    get,
    path = "/v1/agents/{host}",
    params(("host" = String, Path, description = "The agent's hostname or its id")),
    responses((status = OK, description = "The agent", body = AgentDetails), Errors),
)]
async fn show_agent(
    leader: Leader,
    State(api): State<Api>,
    Path(host): Path<String>,
) -> JsonResult<AgentDetails> {
    details(&leader, &api, &host).await.map(Json)
}

/// Start nothing new on a host, and stop any drain of it
#[utoipa::path(
    post,
    path = "/v1/agents/{host}/cordon",
    params(("host" = String, Path, description = "The agent's hostname or its id")),
    request_body = CordonRequest,
    responses((status = OK, description = "The agent", body = AgentDetails), Errors),
)]
async fn cordon_agent(
    leader: Leader,
    Extension(requester): Identified,
    State(api): State<Api>,
    Path(host): Path<String>,
    body: Body,
) -> JsonResult<AgentDetails> {
    let CordonRequest { reason } = json_body(body).await?;
    let hostname = find_agent(&leader, &api, &host).await?.hostname;
    let change = CordonChange::Cordon { reason, drain: None };
    leader.scheduler.change_cordon(&requester, hostname, change).await?;
    details(&leader, &api, &host).await.map(Json)
}

/// Lift a host's cordon, and stop any drain of it
#[utoipa::path(
    post,
    path = "/v1/agents/{host}/uncordon",
    params(("host" = String, Path, description = "The agent's hostname or its id")),
    responses((status = OK, description = "The agent as it was before", body = AgentView), Errors),
)]
async fn uncordon_agent(
    leader: Leader,
    Extension(requester): Identified,
    State(api): State<Api>,
    Path(host): Path<String>,
) -> JsonResult<AgentView> {
    let agent = find_agent(&leader, &api, &host).await?;
    leader.scheduler.change_cordon(&requester, agent.hostname.clone(), CordonChange::Lift).await?;
    Ok(Json(agent))
}

/// Cordon a host, and move its restartable tasks elsewhere a few at a time
#[utoipa::path(
    post,
    path = "/v1/agents/{host}/drain",
    params(("host" = String, Path, description = "The agent's hostname or its id")),
    request_body = DrainRequest,
    responses((status = OK, description = "The agent, with what cannot move", body = AgentDetails), Errors),
)]
async fn drain_agent(
    leader: Leader,
    Extension(requester): Identified,
    State(api): State<Api>,
    Path(host): Path<String>,
    body: Body,
) -> JsonResult<AgentDetails> {
    let DrainRequest { reason, parallel, force } = json_body(body).await?;
    let hostname = find_agent(&leader, &api, &host).await?.hostname;
    let mut unplaceable = BTreeMap::new();
    if !force {
        unplaceable = explain::unplaceable_instances(&hostname, &leader, &api.agents).await?;
    }
    let parallel = parallel.map_or(DEFAULT_PARALLEL, NonZeroU32::get);
    let change = CordonChange::Cordon { reason, drain: Some(Drain { parallel, unplaceable }) };
    leader.scheduler.change_cordon(&requester, hostname, change).await?;
    details(&leader, &api, &host).await.map(Json)
}

/// Every agent, including those that are lost, and the age of the master's list.
async fn all_agents(
    leader: &Leader,
    api: &Api,
) -> Result<(Vec<AgentView>, Duration), RequestError> {
    let list = api.agents.latest(leader.scheduler.master().await?, FRESHNESS).await?;
    let (cordons, cluster) = leader.scheduler.agent_use().await?;
    Ok((list.views(&cordons, &cluster), clock::now().since(list.requested_at)))
}

/// The agent that has `host` as its id or its hostname. Of several on one host, an active one is preferred.
async fn find_agent(leader: &Leader, api: &Api, host: &str) -> Result<AgentView, RequestError> {
    let (agents, _) = all_agents(leader, api).await?;
    let matches = agents.iter().filter(|agent| agent.id == host || agent.hostname == host);
    if let Some(agent) = matches.min_by_key(|agent| !agent.active) {
        return Ok(agent.clone());
    }
    let hostnames: Vec<&str> = agents.iter().map(|agent| agent.hostname.as_str()).collect();
    let hint = match text::near_spelling(host, &hostnames) {
        Some(hostname) => format!("did you mean `{}`?", text::one_line(hostname, 253)),
        None => "`haggle agent list` lists them".to_owned(),
    };
    Err(RequestError::Missing(format!("there is no agent `{}`; {hint}", text::one_line(host, 253))))
}

/// The agent `host` as it is now. After a change it is looked up again, since its state follows from its cordon.
async fn details(leader: &Leader, api: &Api, host: &str) -> Result<AgentDetails, RequestError> {
    let agent = find_agent(leader, api, host).await?;
    let HostContents { tasks, moving, reservations } =
        leader.scheduler.host(agent.hostname.clone()).await?;
    let last_decision = api
        .telemetry
        .decision_history()
        .last_decision(&agent.id.as_str().into())
        .map(decision_view);
    Ok(AgentDetails { agent, tasks, moving, reservations, last_decision })
}
