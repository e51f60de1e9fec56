//! What has been decided lately: each agent's latest offer, the last decisions, and counts over time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::{Cause, Decision, Funnel, Step, Timestamp};
use haggle_mesos::proto::{AgentId, FrameworkId};
use haggle_mesos::{Agent, Offer};
use serde::Serialize;

use crate::clock;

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
type Latest<T> = HashMap<(AgentId, Option<String>), (T, Timestamp)>;

/// An offer's agent, and why it was hidden from a framework unless it was shown.
type Fate = (Arc<Agent>, Option<Cause>);

#[derive(Default)]
pub(crate) struct Atlas {
    /// What haggle's own tasks left of each, and until when that is refused.
    own: Latest<Offer>,
    frameworks: HashMap<FrameworkId, Latest<Fate>>,
    next_prune: Timestamp,
    feed: VecDeque<Decision>,
    timeline: BTreeMap<u64, BTreeMap<&'static str, u64>>,
}

/// Offers by outcome, in equal intervals up to now.
#[derive(Serialize)]
pub(crate) struct Timeline {
    seconds: u64,
    buckets: Vec<Bucket>,
}

#[derive(Serialize)]
struct Bucket {
    time: String,
    /// By outcome, and declines by cause.
    offers: BTreeMap<&'static str, u64>,
}

impl Atlas {
    pub(super) fn add(&mut self, now: Timestamp, decisions: Vec<Decision>) {
        let bucket = now.0 / BUCKET.as_millis() as u64;
        self.timeline.retain(|&old, _| old + BUCKETS > bucket);
        self.feed.extend(decisions.iter().skip(decisions.len().saturating_sub(FEED)).cloned());
        self.feed.drain(..self.feed.len().saturating_sub(FEED));
        let counts = self.timeline.entry(bucket).or_default();
        for decision in decisions {
            *counts.entry(decision.cause().unwrap_or(decision.outcome_name())).or_default() += 1;
            let (agent, role) = (decision.offer.agent(), decision.offer.role().map(str::to_owned));
            let (key, until) = (
                (agent.id.clone(), role),
                now + decision.refusal.unwrap_or(DEFAULT_REFUSAL).min(LONGEST_REFUSAL),
            );
            match (&decision.passage, &decision.outcome) {
                (None, _) => _ = self.own.insert(key, (decision.into_leftover(), until)),
                (Some(passage), outcome) => {
                    let cause = outcome.as_ref().err().map(|reason| reason.cause.clone());
                    let until = if cause.is_some() { until } else { now };
                    self.frameworks
                        .entry(passage.framework.clone())
                        .or_default()
                        .insert(key, ((agent.clone(), cause), until));
                }
            }
        }
        if self.next_prune <= now {
            self.next_prune = now + MEMORY / 10;
            self.own.retain(|_, (_, until)| now.since(*until) < MEMORY);
            self.frameworks
                .values_mut()
                .for_each(|latest| latest.retain(|_, (_, until)| now.since(*until) < MEMORY));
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

    /// haggle's own latest offers by hostname, in `role` if one is given and any are, and when the
    /// first of their refusals expires.
    pub(crate) fn offers(
        &self,
        now: Timestamp,
        role: Option<&str>,
    ) -> (Vec<Offer>, Option<Timestamp>) {
        let role = role.filter(|&role| self.own.keys().any(|key| key.1.as_deref() == Some(role)));
        let latest =
            || self.own.values().filter(|(offer, _)| role.is_none() || offer.role() == role);
        let mut offers = Vec::from_iter(latest().map(|it| it.0.clone()));
        offers
            .sort_by(|a, b| (&a.agent().hostname, a.role()).cmp(&(&b.agent().hostname, b.role())));
        (offers, latest().map(|it| it.1).filter(|&until| until > now).min())
    }

    /// What became of a framework's latest offers, and when the first of their refusals expires.
    pub(crate) fn funnel(
        &self,
        now: Timestamp,
        id: &FrameworkId,
    ) -> (Vec<Step>, Option<Timestamp>) {
        let mut latest =
            Vec::from_iter(self.frameworks.get(id).into_iter().flat_map(HashMap::values));
        latest.sort_by_key(|((agent, _), _)| &agent.hostname);
        let mut funnel = Funnel::default();
        latest.iter().for_each(|((agent, cause), _)| {
            funnel.charge(cause.as_ref().unwrap_or(&Cause::Shown), agent)
        });
        (funnel.steps(), latest.iter().map(|it| it.1).filter(|&until| until > now).min())
    }

    /// The newest first.
    pub(crate) fn feed(&self) -> impl Iterator<Item = &Decision> {
        self.feed.iter().rev()
    }

    pub(crate) fn timeline(&self, now: Timestamp) -> Timeline {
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
