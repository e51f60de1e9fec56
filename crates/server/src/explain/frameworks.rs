//! Which offers a framework behind the gateway is shown, why the others are hidden from it, and which it
//! declines itself.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use haggle_api::{FrameworkView, Why};
use haggle_daemon::{AgentList, Agents, FrameworkOffer, Leader, RecentOffer, Telemetry};
use haggle_engine::{Cause, Cordons, PendingReasons};
use haggle_mesos::Agent;
use haggle_model::text::count;
use haggle_model::{Example, ReasonCount, Timestamp, Usage};
use haggle_util::{RequestError, clock};
use serde_json::json;

use super::{FRESHNESS, why};

/// How many of the agents whose offers a framework declines are named.
const MAX_EXAMPLES: usize = 3;

const DECLINES_ADVICE: &str = "It declines offers itself: either it has nothing to run, or each is too small for \
    its tasks. A Spark executor needs `spark.executor.cores`, and `spark.executor.memory` plus its overhead, in one offer.";

/// What became of the agents' latest offers to one framework.
struct Outcomes {
    reasons: Vec<ReasonCount>,
    /// When the first refusal of one of the offers expires.
    next_expiry: Option<Timestamp>,
}

/// Explains what became of each agent's latest offer to `framework`.
pub(crate) async fn framework(
    framework: &FrameworkView,
    leader: &Leader,
    telemetry: &Telemetry,
    agents: &Arc<Agents>,
) -> Result<Why, RequestError> {
    let offers = telemetry.decision_history().framework_offers(&framework.id.as_str().into());
    let (cordons, _) = leader.scheduler.agent_use().await?;
    let agent_list = agents.latest(leader.scheduler.master().await?, FRESHNESS).await.ok();
    let mut outcomes = Outcomes::of(clock::now(), offers, agent_list.as_deref(), &cordons);
    if framework.rule.is_none() {
        // haggle decides nothing about such a framework's offers, and knows only what it declines.
        outcomes.reasons.retain(ReasonCount::is_declined);
    }
    let summary = summary(framework, &outcomes.reasons);
    Ok(why(summary, outcomes.reasons, outcomes.next_expiry))
}

impl Outcomes {
    fn of(
        now: Timestamp,
        mut offers: Vec<RecentOffer<FrameworkOffer>>,
        agent_list: Option<&AgentList>,
        cordons: &Cordons,
    ) -> Self {
        offers.sort_by_cached_key(|recent| {
            let agent = &recent.offer.agent;
            (agent.hostname.clone(), agent.id.clone())
        });
        let has_left_service = |recent: &RecentOffer<FrameworkOffer>| {
            agent_list.is_some_and(|list| {
                list.has_left_service(&recent.offer.agent.id, recent.answered_at)
            })
        };

        let mut reasons = PendingReasons::default();
        let mut in_service = HashSet::new();
        let mut expiries = Vec::new();
        let mut declined = Vec::new();
        for agent_offers in offers.chunk_by(|a, b| a.offer.agent.id == b.offer.agent.id) {
            if let Some(offer) = representative(agent_offers)
                && !agent_offers.iter().all(has_left_service)
            {
                in_service.insert(&offer.agent.id);
                match (&offer.cause, offer.declined) {
                    _ if cordons.has(&offer.agent) => {
                        reasons.record(&Cause::Cordoned, &offer.agent)
                    }
                    (Cause::Shown, Some(shown)) => declined.push((&*offer.agent, shown)),
                    (cause, _) => reasons.record(cause, &offer.agent),
                }
                expiries.extend(agent_offers.iter().map(|recent| recent.refused_until));
            }
        }
        if let Some(list) = agent_list {
            for agent in list.inactive_except(&in_service) {
                reasons.record(&Cause::Inactive, &agent);
            }
        }
        let next_expiry = expiries.into_iter().filter(|&expiry| expiry > now).min();
        let reasons = count_declined(declined).into_iter().chain(reasons.counts()).collect();
        Self { reasons, next_expiry }
    }
}

/// One reason for all the agents whose offers the framework has declined. Each comes with what the framework was shown.
fn count_declined(mut declined: Vec<(&Agent, Usage)>) -> Option<ReasonCount> {
    let cpus = declined.iter().map(|(_, shown)| shown.cpus).max()?;
    let mem = declined.iter().map(|(_, shown)| shown.mem).max()?;
    let gpus = declined.iter().map(|(_, shown)| shown.gpus).max()?;
    let sizes = if gpus.is_zero() {
        format!("{cpus} cpus and {mem} MiB of mem")
    } else {
        format!("{cpus} cpus, {mem} MiB of mem and {gpus} gpus")
    };
    declined.sort_by_key(|(_, shown)| Reverse((shown.mem, shown.cpus)));
    let example = |(agent, shown): &(&Agent, Usage)| Example {
        id: agent.id.to_string(),
        hostname: agent.hostname.to_string(),
        offered: Some(json!(shown)),
        unusable: None,
    };
    Some(ReasonCount {
        cause: ReasonCount::DECLINED.to_owned(),
        policy: None,
        resource: None,
        message: format!("the framework itself declined the offer, which had at most {sizes}"),
        offers: declined.len() as u32,
        agents: declined.iter().take(MAX_EXAMPLES).map(example).collect(),
    })
}

/// Of one agent's offers to different roles, the one that the agent is counted by. Only the partition
/// policy treats the roles differently, so this is the latest offer that that policy did not hide, or
/// else the latest of all.
fn representative(agent_offers: &[RecentOffer<FrameworkOffer>]) -> Option<&FrameworkOffer> {
    let best = agent_offers.iter().max_by_key(|recent| {
        let is_hidden_by_partition = matches!(recent.offer.cause, Cause::Partition(_));
        (!is_hidden_by_partition, recent.answered_at)
    });
    best.map(|recent| &recent.offer)
}

/// The sentence that comes before the `reasons`.
fn summary(framework: &FrameworkView, reasons: &[ReasonCount]) -> String {
    if let Some(time) = &framework.teardown {
        return format!(
            "It has gone, and is to be torn down at {time} unless another scheduler has it."
        );
    }
    if let Some(trouble) = &framework.trouble {
        return format!("haggle is not subscribed for it: {trouble}");
    }
    let mut sentences = Vec::new();
    let is_suppressed = framework.roles.iter().all(|role| framework.suppressed.contains(role));
    if reasons.iter().any(ReasonCount::is_declined) && !is_suppressed {
        sentences.push(DECLINES_ADVICE.to_owned());
    }
    sentences.push(match framework.rule {
        None => "No rule matches it, so it sees whatever the master offers.".to_owned(),
        Some(_) if is_suppressed => "It has suppressed offers itself.".to_owned(),
        Some(_) if reasons.is_empty() => "No offer has come for it.".to_owned(),
        Some(rule) => {
            let offers = count(framework.offers, "offer");
            format!("Under rule {rule}, it holds {offers}. By each agent's latest offer:")
        }
    });
    sentences.join(" ")
}
