//! What has been decided lately: each agent's latest offer, the last decisions, and counts over time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::{Cause, Decision};
use haggle_mesos::proto::{AgentId, FrameworkId};
use haggle_mesos::{Agent, Offer};
use haggle_model::Timestamp;
use haggle_util::clock;
use serde::Serialize;

const FEED: usize = 500;
const BUCKET: Duration = Duration::from_secs(10);
const BUCKETS: u64 = 90;
/// For how long after its refusal has expired an agent that makes no offer is still counted, and the
/// longest refusal that is waited out.
const MEMORY: Duration = Duration::from_secs(1800);
const LONGEST_REFUSAL: Duration = Duration::from_secs(86_400);
/// What a master makes of no filter.
const DEFAULT_REFUSAL: Duration = Duration::from_secs(5);

/// An agent's offers are told apart by their role.
type Latest<T> = HashMap<(AgentId, Option<String>), RecentOffer<T>>;

/// What is remembered of one offer.
#[derive(Clone)]
pub struct RecentOffer<T> {
    pub what: T,
    /// When it was answered.
    pub seen: Timestamp,
    pub refused_until: Timestamp,
}

/// What became of an offer to a framework.
#[derive(Clone)]
pub struct FrameworkOffer {
    pub agent: Arc<Agent>,
    /// Why it was hidden, or [`Cause::Shown`].
    pub cause: Cause,
}

#[derive(Default)]
pub struct DecisionHistory {
    /// What haggle's own tasks left of each.
    own: Latest<Offer>,
    frameworks: HashMap<FrameworkId, Latest<FrameworkOffer>>,
    next_prune: Timestamp,
    feed: VecDeque<Decision>,
    timeline: BTreeMap<u64, BTreeMap<&'static str, u64>>,
}

/// Offers by outcome, in equal intervals up to now.
#[derive(Serialize)]
pub struct Timeline {
    seconds: u64,
    buckets: Vec<Bucket>,
}

#[derive(Serialize)]
struct Bucket {
    time: String,
    /// By outcome, and declines by cause.
    offers: BTreeMap<&'static str, u64>,
}

impl DecisionHistory {
    pub(super) fn add(&mut self, now: Timestamp, decisions: Vec<Decision>) {
        let bucket = now.0 / BUCKET.as_millis() as u64;
        self.timeline.retain(|&old, _| old + BUCKETS > bucket);
        self.feed.extend(decisions.iter().skip(decisions.len().saturating_sub(FEED)).cloned());
        self.feed.drain(..self.feed.len().saturating_sub(FEED));
        let counts = self.timeline.entry(bucket).or_default();
        for decision in decisions {
            *counts.entry(decision.cause().unwrap_or(decision.outcome_name())).or_default() += 1;
            let (agent, role) = (decision.offer.agent(), decision.offer.role().map(str::to_owned));
            let key = (agent.id.clone(), role);
            let refused_until =
                now + decision.refusal.unwrap_or(DEFAULT_REFUSAL).min(LONGEST_REFUSAL);
            let Some(gateway) = &decision.gateway else {
                let what = decision.into_leftover();
                self.own.insert(key, RecentOffer { what, seen: now, refused_until });
                continue;
            };
            let (cause, refused_until) = match &decision.outcome {
                Ok(_) => (Cause::Shown, now),
                Err(reason) => (reason.cause.clone(), refused_until),
            };
            let what = FrameworkOffer { agent: agent.clone(), cause };
            let latest = self.frameworks.entry(gateway.framework.clone()).or_default();
            latest.insert(key, RecentOffer { what, seen: now, refused_until });
        }
        if self.next_prune <= now {
            self.next_prune = now + MEMORY / 10;
            self.own.retain(|_, offer| now.since(offer.refused_until) < MEMORY);
            for latest in self.frameworks.values_mut() {
                latest.retain(|_, offer| now.since(offer.refused_until) < MEMORY);
            }
            self.frameworks.retain(|_, latest| !latest.is_empty());
        }
    }

    /// The master has lost `agent`.
    pub(crate) fn forget_agent(&mut self, agent: &AgentId) {
        self.own.retain(|key, _| key.0 != *agent);
        self.frameworks.values_mut().for_each(|latest| latest.retain(|key, _| key.0 != *agent));
    }

    pub(crate) fn forget_framework(&mut self, id: &FrameworkId) {
        self.frameworks.remove(id);
    }

    /// What haggle's own tasks left of each agent's latest offer in each role, in no order.
    pub fn offers(&self) -> Vec<RecentOffer<Offer>> {
        self.own.values().cloned().collect()
    }

    /// What became of each agent's latest offer in each of a framework's roles, in no order.
    pub fn framework_offers(&self, id: &FrameworkId) -> Vec<RecentOffer<FrameworkOffer>> {
        self.frameworks.get(id).into_iter().flat_map(HashMap::values).cloned().collect()
    }

    /// The newest first.
    pub fn feed(&self) -> impl Iterator<Item = &Decision> {
        self.feed.iter().rev()
    }

    pub fn timeline(&self, now: Timestamp) -> Timeline {
        let (length, last) = (BUCKET.as_millis() as u64, now.0 / BUCKET.as_millis() as u64);
        // A young daemon's plot is not mostly empty.
        let first = self
            .timeline
            .keys()
            .next()
            .map_or(last, |first| *first)
            .clamp(last.saturating_sub(BUCKETS - 1), last.saturating_sub(11));
        let bucket = |number: u64| Bucket {
            time: clock::rfc3339(Timestamp(number * length)),
            offers: self.timeline.get(&number).cloned().unwrap_or_default(),
        };
        Timeline { seconds: BUCKET.as_secs(), buckets: (first..=last).map(bucket).collect() }
    }
}
