//! Why jobs wait, and what frameworks are shown. Every route that gives a job's cause gets it from
//! [`explain`], so they cannot disagree.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use haggle_api::Why;
use haggle_daemon::{Leader, WithDryRun};
use haggle_engine::Planner;
use haggle_model::text::count;
use haggle_model::{JobName, ReasonCount, Timestamp, text};
use haggle_util::{RequestError, blocking, clock};
use tokio::sync::Semaphore;

use super::cluster_view::{Cluster, framework_steps};
use super::listing::Freshness;
use crate::Api;
use crate::routes::{JsonResult, list_frameworks};

/// An operator who has just drained an agent should see that, and `job list` should stay quick.
const FRESHNESS: Freshness =
    Freshness { max_age: Duration::ZERO, patience: Duration::from_secs(1) };

/// Each inquiry starts its own instances of the policies, so only this many run at once.
static INQUIRIES: Semaphore = Semaphore::const_new(2);

const NO_OFFER: &str = "No offer has come: no agent has anything free for haggle's roles, or other frameworks are holding it.";

/// Why the jobs of a dry run wait.
pub(crate) struct Explanation {
    steps: BTreeMap<JobName, Vec<ReasonCount>>,
    cluster: Cluster,
}

impl Explanation {
    /// Why the job with this name waits. Empty if it does not, or if no agent is known.
    pub(crate) fn take(&mut self, name: &str) -> Vec<ReasonCount> {
        self.steps.remove(name).unwrap_or_default()
    }
}

/// Puts the waiting jobs to the policies again, on each agent's latest offers. It decides nothing.
pub(crate) async fn explain<T>(
    api: &Api,
    answer: WithDryRun<T>,
) -> Result<(T, Explanation), RequestError> {
    let WithDryRun { value, dry_run, master } = answer;
    let mut cluster = Cluster { now: clock::now(), offers: Vec::new(), listing: None };
    if dry_run.needs_cluster_view() {
        cluster.offers = api.telemetry.decision_history().offers();
        cluster.listing = api.agents.latest(master, FRESHNESS).await.ok();
    }
    let permit = match dry_run.needs_cluster_view() {
        true => INQUIRIES.acquire().await.ok(),
        false => None,
    };
    let explanation = blocking(move || {
        let _permit = permit;
        cluster.offers.sort_by(|a, b| {
            let (a, b) = (&a.what, &b.what);
            let first = (&a.agent().hostname, &a.agent().id, a.role());
            first.cmp(&(&b.agent().hostname, &b.agent().id, b.role()))
        });
        let steps = Planner::default().explain(dry_run, |role| cluster.cluster_view(role));
        Explanation { steps, cluster }
    })
    .await?;
    Ok((value, explanation))
}

pub(crate) async fn why_job(
    leader: Leader,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> JsonResult<Why> {
    let (wait, mut explanation) =
        explain(&api, leader.scheduler.job_wait(name.clone()).await?).await?;
    let steps = explanation.take(&name);
    let summary = match wait.cause_besides_offers {
        Some(summary) => summary,
        None if steps.is_empty() => NO_OFFER.to_owned(),
        None => format!(
            "It waits for room for {}. By each agent's latest offer:",
            count(wait.waiting, "task")
        ),
    };
    let expiry = explanation.cluster.next_expiry(wait.role.as_deref());
    Ok(Json(why(summary, steps, expiry)))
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
        let master = leader.scheduler.master().await?;
        let mut framework_offers =
            api.telemetry.decision_history().framework_offers(&framework.id.as_str().into());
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
    Ok(Json(why(summary, steps, expiry)))
}

fn why(summary: String, steps: Vec<ReasonCount>, expiry: Option<Timestamp>) -> Why {
    let next_expiry = if steps.is_empty() { None } else { expiry.map(clock::rfc3339) };
    Why { summary, steps, next_expiry }
}
