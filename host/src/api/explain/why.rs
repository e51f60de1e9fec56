//! Why jobs wait, and what frameworks are shown. Every route that gives a job's cause gets it from
//! [`explain`], so they cannot disagree.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use haggle_engine::{
    ConnectionState, Counts, DryRun, JobError, JobName, JobRecord, Planner, ReasonCount, Scheduler,
    Timestamp, text,
};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::cluster_view::{Cluster, framework_steps};
use super::listing::{Freshness, MasterAddress};
use crate::api::Api;
use crate::api::routes::{JsonResult, list_frameworks};
use crate::daemon::Leader;
use crate::daemon::actor::SchedulerActor;
use crate::daemon::policy_manager::blocking;
use crate::output::count;
use crate::{RequestError, clock};

/// An operator who has just drained an agent should see that, and `job list` should stay quick.
const FRESHNESS: Freshness =
    Freshness { max_age: Duration::ZERO, patience: Duration::from_secs(1) };

/// Each inquiry starts its own instances of the policies, so only this many run at once.
static INQUIRIES: Semaphore = Semaphore::const_new(2);

const NO_OFFER: &str = "No offer has come: no agent has anything free for haggle's roles, or other frameworks are holding it.";

/// Why a job waits, or what a framework is shown.
#[derive(Serialize, Deserialize)]
pub(crate) struct Why {
    pub(crate) summary: String,
    /// Each agent, charged to the first thing that stands in the way.
    pub(crate) steps: Vec<ReasonCount>,
    /// When the first refusal of their offers expires, and the master may make that offer again.
    pub(crate) next_expiry: Option<String>,
}

/// What [`explain`] needs from the core.
pub(crate) struct ExplainRequest {
    dry_run: DryRun,
    master: Option<MasterAddress>,
}

/// The answer to a [`ExplainRequest`].
pub(crate) struct Explanation {
    steps: BTreeMap<JobName, Vec<ReasonCount>>,
    cluster: Cluster,
}

impl ExplainRequest {
    /// About the job with this name, or about every job.
    pub(crate) fn of(actor: &SchedulerActor, now: Timestamp, name: Option<&str>) -> Self {
        Self { dry_run: actor.scheduler.dry_run(now, name), master: MasterAddress::of(actor) }
    }
}

impl Explanation {
    /// Why the job with this name waits. Empty if it does not, or if no agent is known.
    pub(crate) fn take(&mut self, name: &str) -> Vec<ReasonCount> {
        self.steps.remove(name).unwrap_or_default()
    }
}

/// Puts the waiting jobs to the policies again, on each agent's latest offers. It decides nothing.
pub(crate) async fn explain(
    leader: &Leader,
    api: &Api,
    request: ExplainRequest,
) -> Result<Explanation, RequestError> {
    let ExplainRequest { dry_run, master } = request;
    let mut cluster = Cluster { now: clock::now(), offers: Vec::new(), listing: None };
    if dry_run.needs_cluster_view() {
        cluster.offers = leader.policy_manager.telemetry.decision_history().offers();
        cluster.listing = api.agents.latest(master, FRESHNESS).await.ok();
    }
    let permit = match dry_run.needs_cluster_view() {
        true => INQUIRIES.acquire().await.ok(),
        false => None,
    };
    blocking(move || {
        let _permit = permit;
        cluster.offers.sort_by(|a, b| {
            let (a, b) = (&a.what, &b.what);
            let first = (&a.agent().hostname, &a.agent().id, a.role());
            first.cmp(&(&b.agent().hostname, &b.agent().id, b.role()))
        });
        let steps = Planner::default().explain(dry_run, |role| cluster.cluster_view(role));
        Explanation { steps, cluster }
    })
    .await
}

pub(crate) async fn why_job(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<Why> {
    let key = name.clone();
    let found = leader.actor.run(move |actor, now| {
        let record = actor.scheduler.job(&key)?;
        let role = record.desired.job.placement.role.clone();
        let other_cause = cause_besides_offers(&actor.scheduler, record, now);
        let request = ExplainRequest::of(actor, now, Some(&key));
        Ok::<_, JobError>((role, record.counts(now).waiting, other_cause, request))
    });
    let (role, waiting, other_cause, request) = found.await??;

    let mut explanation = explain(&leader, &api, request).await?;
    let steps = explanation.take(&name);
    let summary = match other_cause {
        Some(summary) => summary,
        None if steps.is_empty() => NO_OFFER.to_owned(),
        None => format!(
            "It waits for room for {}. By each agent's latest offer:",
            count(waiting, "task")
        ),
    };
    let expiry = explanation.cluster.next_expiry(role.as_deref());
    Ok(Json(Why::new(summary, steps, expiry)))
}

pub(crate) async fn why_framework(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<Why> {
    let mut frameworks = list_frameworks(leader.clone()).await?.0;
    frameworks.retain(|it| it.id == name || it.name == name);
    let framework = match &*frameworks {
        [framework] => framework,
        [] => {
            return Err(RequestError::Missing(format!(
                "there is no framework `{}` behind the gateway",
                text::one_line(&name, 128)
            )));
        }
        several => {
            return Err(RequestError::Refused(format!(
                "{} have that name; give an id from `haggle framework list`",
                count(several.len(), "framework")
            )));
        }
    };
    let (steps, expiry) = if framework.rule.is_some() {
        let master = leader.actor.run(|actor, _| MasterAddress::of(actor)).await?;
        let mut framework_offers = leader
            .policy_manager
            .telemetry
            .decision_history()
            .framework_offers(&framework.id.as_str().into());
        framework_offers
            .sort_by_cached_key(|it| (it.what.agent.hostname.clone(), it.what.agent.id.clone()));
        let listing = api.agents.latest(master, FRESHNESS).await.ok();
        framework_steps(clock::now(), &framework_offers, listing.as_deref())
    } else {
        (Vec::new(), None)
    };
    let summary = match (&framework.teardown, &framework.trouble, framework.rule) {
        (Some(time), ..) => format!(
            "It has gone, and is to be torn down at {time} unless another scheduler has it."
        ),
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
    Ok(Json(Why::new(summary, steps, expiry)))
}

impl Why {
    fn new(summary: String, steps: Vec<ReasonCount>, expiry: Option<Timestamp>) -> Self {
        let next_expiry = expiry.filter(|_| !steps.is_empty()).map(clock::rfc3339);
        Self { summary, steps, next_expiry }
    }
}

/// Why nothing of the job is launched whatever is offered, in a sentence.
fn cause_besides_offers(
    scheduler: &Scheduler,
    record: &JobRecord,
    now: Timestamp,
) -> Option<String> {
    let Counts { waiting, retrying, .. } = record.counts(now);
    if waiting == 0 && retrying == 0 {
        return Some(format!("Nothing waits: the job is {}.", record.state(now).name()));
    }
    if waiting == 0 {
        return Some(format!("It is backing off before it restarts {}.", count(retrying, "task")));
    }
    match scheduler.connection() {
        ConnectionState::Down(reason) => {
            return Some(format!("haggle is not subscribed: {reason}"));
        }
        ConnectionState::Removed => return Some(JobError::Removed.to_string()),
        ConnectionState::Up => {}
    }
    if let Some(cause) = scheduler.missing_role(&record.desired.job) {
        return Some(format!("It {cause}."));
    }
    if scheduler.meta().paused {
        return Some("Launching is paused; `haggle resume` resumes it.".to_owned());
    }
    None
}
