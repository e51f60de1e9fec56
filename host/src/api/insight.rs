//! The routes that show what is happening, and why.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use haggle_engine::{Counts, Decision, Judge, Link, Step};
use haggle_mesos::{Attribute, Conversion, Text};
use haggle_resources::{Amount, Millis};
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Api;
use super::routes::Answer;
use crate::daemon::Leader;
use crate::daemon::atlas::Timeline;
use crate::daemon::desk::blocking;
use crate::input::MAX_COLLECTION;
use crate::input::agents::Inventory;
use crate::output::{count, spell};
use crate::{Problem, clock};

/// However many dashboards are open, the master is asked for its agents no more often than this.
const AGENTS_AGE: Duration = Duration::from_secs(2);

/// Why a job waits, or what a framework is shown.
#[derive(Serialize, Deserialize)]
pub(crate) struct Why {
    pub(crate) summary: String,
    /// Each agent's latest offer, charged to the first thing that stands in the way.
    pub(crate) steps: Vec<Step>,
    /// When the first of those offers' refusals expires, and the master may make it again.
    pub(crate) next_expiry: Option<String>,
}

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
    total: Millis,
    used: Millis,
}

#[derive(Serialize)]
pub(super) struct DecisionView {
    time: String,
    offer_id: String,
    agent_id: String,
    hostname: String,
    role: Option<String>,
    outcome: &'static str,
    cause: Option<&'static str>,
    detail: String,
    refuse_seconds: Option<f64>,
}

/// The master's last list of agents.
#[derive(Default)]
pub(crate) struct Agents(tokio::sync::Mutex<Option<(Instant, Arc<Vec<AgentView>>)>>);

/// Puts the job to the policies again, on the latest offers, in a round that decides nothing.
pub(super) async fn why_job(leader: Leader, Path(name): Path<String>) -> Answer<Why> {
    let key = name.clone();
    let role = leader
        .core
        .run(move |core, _| core.scheduler.job(&key).map(|it| it.record.job.shape.role.clone()))
        .await??;
    let (offers, expiry) = leader.desk.observer.atlas().offers(clock::now(), role.as_deref());
    let inquiry = leader.core.run(move |core, now| {
        let (scheduler, entry, has_offers) = (&core.scheduler, core.scheduler.job(&name)?, !offers.is_empty());
        let summary = match (entry.counts(now), scheduler.link()) {
            (Counts { waiting: 0, retrying: 0, .. }, _) => format!("Nothing waits: the job is {}.", entry.state(now).name()),
            (Counts { waiting: 0, retrying, .. }, _) => format!("It is backing off before it restarts {}.", count(retrying, "task")),
            (_, Link::Down(reason)) => format!("haggle is not subscribed: {reason}"),
            (_, Link::Removed) => haggle_engine::JobError::Removed.to_string(),
            _ if let Some(cause) = scheduler.stranded(&entry.record.job) => format!("It {cause}."),
            _ if scheduler.framework().paused => "Launching is paused; `haggle resume` resumes it.".to_owned(),
            _ if !has_offers => "No offer has come: no agent has anything free for haggle's roles, or other frameworks are holding it.".to_owned(),
            (Counts { waiting, .. }, Link::Up) => format!("It waits for room for {}. By each agent's latest offer:", count(waiting, "task")),
        };
        let is_stuck = scheduler.stranded(&entry.record.job).is_some();
        let snapshot = scheduler.inquiry(now, &name, offers)?.filter(|_| !is_stuck);
        Ok::<_, Problem>((summary, snapshot))
    });
    let (summary, snapshot) = inquiry.await??;
    let steps =
        blocking(move || snapshot.map(|it| Judge::default().explain(it)).unwrap_or_default())
            .await?;
    Ok(Json(Why {
        summary,
        next_expiry: expiry.filter(|_| !steps.is_empty()).map(clock::rfc3339),
        steps,
    }))
}

pub(super) async fn why_framework(leader: Leader, Path(name): Path<String>) -> Answer<Why> {
    let mut frameworks = super::routes::list_frameworks(leader.clone()).await?.0;
    frameworks.retain(|it| it.id == name || it.name == name);
    let framework = match &*frameworks {
        [framework] => framework,
        [] => {
            return Err(Problem::Missing(format!(
                "there is no framework `{}` behind the gateway",
                haggle_engine::text::one_line(&name, 128)
            )));
        }
        several => {
            return Err(Problem::Refused(format!(
                "{} have that name; give an id from `haggle framework list`",
                count(several.len(), "framework")
            )));
        }
    };
    let (steps, expiry) =
        leader.desk.observer.atlas().funnel(clock::now(), &framework.id.as_str().into());
    let summary = match (&framework.teardown, &framework.trouble, framework.rule) {
        (Some(time), ..) => format!("It has gone, and is to be torn down at {time}."),
        (_, Some(trouble), _) => format!("haggle is not subscribed for it: {trouble}"),
        (.., None) => "No rule matches it, so it sees whatever the master offers.".to_owned(),
        _ if framework.roles.iter().all(|role| framework.suppressed.contains(role)) => {
            "It has suppressed offers itself.".to_owned()
        }
        _ if steps.is_empty() => "No offer has come for it.".to_owned(),
        (.., Some(rule)) => format!(
            "Under rule {rule}, it holds {}. By each agent's latest offer:",
            count(framework.offers, "offer")
        ),
    };
    let steps = if framework.rule.is_some() { steps } else { Vec::new() };
    Ok(Json(Why {
        summary,
        next_expiry: expiry.filter(|_| !steps.is_empty()).map(clock::rfc3339),
        steps,
    }))
}

pub(super) async fn agents(leader: Leader, State(api): State<Api>) -> Answer<Arc<Vec<AgentView>>> {
    let mut cached = api.agents.0.lock().await;
    if let Some((_, agents)) = cached.as_ref().filter(|it| it.0.elapsed() < AGENTS_AGE) {
        return Ok(Json(agents.clone()));
    }
    let (master, client) =
        leader.core.run(|core, _| (core.master.clone(), core.client.clone())).await?;
    let mut url =
        master.ok_or_else(|| Problem::Unavailable("haggle has not found a master".to_owned()))?;
    url.path =
        url.path.trim_end_matches(haggle_client::ENDPOINT).trim_end_matches("/master").to_owned();
    let login = client.credentials.and_then(|it| it.authorization().try_into().ok());
    let headers = HeaderMap::from_iter(login.map(|it| (http::header::AUTHORIZATION, it)));
    let body = haggle_client::http::get(
        url.join("/master/slaves"),
        &client.trust,
        headers,
        MAX_COLLECTION,
    )
    .await;
    let views = blocking(move || {
        let mut views = Vec::from_iter(
            Inventory::of_state(serde_json::from_slice(&body?)?)?.into_iter().map(AgentView::of),
        );
        views.sort_by(|a, b| (a.hostname.len(), &a.hostname).cmp(&(b.hostname.len(), &b.hostname)));
        anyhow::Ok(Arc::new(views))
    });
    let views = views.await?.map_err(|error| {
        Problem::unavailable(error.context("the master does not list its agents"))
    })?;
    Ok(Json(cached.insert((Instant::now(), views)).1.clone()))
}

pub(super) async fn decisions(leader: Leader) -> Json<Vec<DecisionView>> {
    Json(leader.desk.observer.atlas().feed().map(DecisionView::of).collect())
}

pub(super) async fn timeline(leader: Leader) -> Json<Timeline> {
    Json(leader.desk.observer.atlas().timeline(clock::now()))
}

impl AgentView {
    fn of(Inventory { agent, active, total, used, .. }: Inventory) -> Self {
        let mut shares = BTreeMap::<(&str, &str), [Millis; 2]>::new();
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
        let attributes = Attribute::by_name(&agent.attributes);
        Self {
            id: agent.agent_id.value.into(),
            hostname: agent.hostname.into(),
            active,
            attributes,
            resources,
        }
    }
}

impl DecisionView {
    fn of(decision: &Decision) -> Self {
        let offer = &decision.offer;
        let tasks = decision
            .outcome
            .iter()
            .flatten()
            .take(8)
            .map(|it| format!("{}: {}", it.job, spell(&it.slices.resources(offer))));
        let operations = decision
            .operations
            .iter()
            .filter_map(Conversion::of)
            .map(|(kind, all)| format!("{} {}", kind.name(), spell(all)));
        let shown = decision
            .passage
            .iter()
            .filter(|_| decision.outcome.is_ok())
            .map(|it| format!("{}: {}", it.name, spell(&it.shown)));
        let reason = decision.outcome.as_ref().err().map(ToString::to_string);
        Self {
            time: clock::rfc3339(decision.time),
            offer_id: offer.id().to_string(),
            agent_id: offer.agent().id.to_string(),
            hostname: offer.agent().hostname.to_string(),
            role: offer.role().map(str::to_owned),
            outcome: decision.outcome_name(),
            cause: decision.cause(),
            detail: Vec::from_iter(tasks.chain(operations).chain(shown).chain(reason)).join("; "),
            refuse_seconds: decision.refusal.map(|refusal| refusal.as_millis() as f64 / 1000.0),
        }
    }
}
