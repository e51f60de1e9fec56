//! What has been decided lately: each agent's latest offers, the last decisions, and counts over time.
//! The API's explanations, `/v1/decisions` and `/v1/timeline` are made from these.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use haggle_api::{Timeline, TimelineBucket};
use haggle_engine::proxy::OfferAnswer;
use haggle_engine::{Cause, Decision};
use haggle_mesos::call::DEFAULT_REFUSAL;
use haggle_mesos::proto::{AgentId, FrameworkId};
use haggle_mesos::{Agent, Offer};
use haggle_model::{Timestamp, Usage};
use haggle_util::clock;

/// How many of the latest decisions are kept.
const MAX_DECISIONS: usize = 500;

/// The length of each interval of the timeline.
const BUCKET_LENGTH: Duration = Duration::from_secs(10);
const BUCKET_MILLIS: u64 = BUCKET_LENGTH.as_millis() as u64;
/// The most intervals that the timeline has.
const MAX_BUCKETS: u64 = 90;
/// The fewest intervals that the timeline has, even if the daemon has only just started.
const MIN_BUCKETS: u64 = 12;

/// For how long an offer is remembered after its refusal has expired, if no new offer replaces it.
const OFFER_RETENTION: Duration = Duration::from_secs(30 * 60);
/// How often the offers that are past [`OFFER_RETENTION`] are dropped.
const PRUNE_INTERVAL: Duration = Duration::from_secs(3 * 60);
/// A longer refusal counts as this long, so that the offer of an agent that has gone is not kept for ever.
const MAX_REFUSAL: Duration = Duration::from_secs(24 * 60 * 60);

/// For how long an agent's last decision is remembered. Offers come only while work waits, so it can be old.
const LAST_DECISION_RETENTION: Duration = Duration::from_hours(7 * 24);

/// The recent decisions of the scheduler and of the gateway.
#[derive(Default)]
pub struct DecisionHistory {
    /// What haggle's own tasks left of the latest offers to haggle.
    own_offers: LatestOffers<Offer>,
    /// What became of the latest offers to each framework behind the gateway.
    framework_offers: HashMap<FrameworkId, LatestOffers<FrameworkOffer>>,
    /// The last decision about each agent, whoever its offer was for.
    last_decisions: HashMap<AgentId, Decision>,
    next_prune: Timestamp,
    /// The latest decisions, the oldest first.
    decisions: VecDeque<Decision>,
    /// Counts of offers by outcome or cause, for each interval's number since the epoch.
    buckets: BTreeMap<u64, BTreeMap<&'static str, u64>>,
}

/// An offer that has been answered lately.
#[derive(Clone)]
pub struct RecentOffer<T> {
    /// What is remembered of the offer: an [`Offer`] or a [`FrameworkOffer`].
    pub offer: T,
    /// When the offer was answered.
    pub answered_at: Timestamp,
    /// When the master may make the offer again.
    pub refused_until: Timestamp,
}

/// What became of an offer to a framework behind the gateway.
#[derive(Clone)]
pub struct FrameworkOffer {
    /// The offer's agent.
    pub agent: Arc<Agent>,
    /// Why the offer was hidden from the framework, or else [`Cause::Shown`].
    pub cause: Cause,
    /// If the framework itself declined the last offer of this agent and role that it answered, what it was shown.
    pub declined: Option<Usage>,
}

/// Each agent's latest offer in each role.
type LatestOffers<T> = HashMap<OfferKey, RecentOffer<T>>;

#[derive(PartialEq, Eq, Hash)]
struct OfferKey {
    agent: AgentId,
    role: Option<String>,
}

impl OfferKey {
    fn of(offer: &Offer) -> Self {
        Self { agent: offer.agent().id.clone(), role: offer.role().map(str::to_owned) }
    }
}

impl DecisionHistory {
    /// What haggle's own tasks left of each agent's latest offer in each role, in no order.
    pub fn own_offers(&self) -> Vec<RecentOffer<Offer>> {
        self.own_offers.values().cloned().collect()
    }

    /// What became of each agent's latest offer in each of a framework's roles, in no order.
    pub fn framework_offers(&self, id: &FrameworkId) -> Vec<RecentOffer<FrameworkOffer>> {
        match self.framework_offers.get(id) {
            Some(offers) => offers.values().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// The latest decisions, the newest first.
    pub fn latest_decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().rev()
    }

    /// The last decision about an offer of `agent`.
    pub fn last_decision(&self, agent: &AgentId) -> Option<&Decision> {
        self.last_decisions.get(agent)
    }

    /// Counts of offers by outcome, up to `now`. The timeline starts at the first decision that is still
    /// counted, so that a young daemon's plot is not mostly empty.
    pub fn timeline(&self, now: Timestamp) -> Timeline {
        let last = bucket_number(now);
        let first_with_decisions = self.buckets.keys().next().copied().unwrap_or(last);
        let first = first_with_decisions
            .clamp(last.saturating_sub(MAX_BUCKETS - 1), last.saturating_sub(MIN_BUCKETS - 1));
        let bucket = |number: u64| TimelineBucket {
            time: clock::rfc3339(Timestamp(number * BUCKET_MILLIS)),
            offers: self.buckets.get(&number).cloned().unwrap_or_default(),
        };
        Timeline { seconds: BUCKET_LENGTH.as_secs(), buckets: (first..=last).map(bucket).collect() }
    }

    /// Forgets the offers of an agent that the master has lost.
    pub(crate) fn forget_agent(&mut self, agent: &AgentId) {
        self.own_offers.retain(|key, _| key.agent != *agent);
        for offers in self.framework_offers.values_mut() {
            offers.retain(|key, _| key.agent != *agent);
        }
    }

    /// Forgets the offers to one framework.
    pub(crate) fn forget_framework(&mut self, id: &FrameworkId) {
        self.framework_offers.remove(id);
    }

    /// Remembers what a framework has itself done with offers that it was shown.
    pub(crate) fn add_answers(
        &mut self,
        now: Timestamp,
        framework: &FrameworkId,
        answers: Vec<OfferAnswer>,
    ) {
        let offers = self.framework_offers.entry(framework.clone()).or_default();
        for OfferAnswer { offer, declined } in answers {
            let shown =
                FrameworkOffer { agent: offer.agent().clone(), cause: Cause::Shown, declined };
            // The offers of a framework that no rule matches have had no decision.
            let recent = offers.entry(OfferKey::of(&offer)).or_insert(RecentOffer {
                offer: shown,
                answered_at: now,
                refused_until: now,
            });
            recent.offer.declined = declined;
            recent.answered_at = now;
            recent.refused_until = recent.refused_until.max(now);
        }
        self.prune_offers_if_due(now);
    }

    /// Remembers the decisions of a round.
    pub(super) fn add(&mut self, now: Timestamp, decisions: Vec<Decision>) {
        self.count(now, &decisions);

        let too_old = decisions.len().saturating_sub(MAX_DECISIONS);
        self.decisions.extend(decisions.iter().skip(too_old).cloned());
        self.decisions.drain(..self.decisions.len().saturating_sub(MAX_DECISIONS));

        for decision in decisions {
            self.remember_offer(now, decision);
        }
        self.prune_offers_if_due(now);
    }

    /// Adds `decisions` to the timeline.
    fn count(&mut self, now: Timestamp, decisions: &[Decision]) {
        let current = bucket_number(now);
        self.buckets.retain(|&number, _| number + MAX_BUCKETS > current);
        let counts = self.buckets.entry(current).or_default();
        for decision in decisions {
            *counts.entry(decision.cause().unwrap_or(decision.outcome_name())).or_default() += 1;
        }
    }

    fn remember_offer(&mut self, now: Timestamp, decision: Decision) {
        let agent = decision.offer.agent();
        let key = OfferKey::of(&decision.offer);
        self.last_decisions.insert(agent.id.clone(), decision.clone());
        let refused_until = now + decision.refusal.unwrap_or(DEFAULT_REFUSAL).min(MAX_REFUSAL);

        if let Some(gateway) = &decision.gateway {
            let (cause, refused_until) = match &decision.outcome {
                Ok(_) => (Cause::Shown, now),
                Err(reason) => (reason.cause.clone(), refused_until),
            };
            let offers = self.framework_offers.entry(gateway.framework.clone()).or_default();
            let declined = offers.get(&key).and_then(|earlier| earlier.offer.declined);
            let offer = FrameworkOffer { agent: agent.clone(), cause, declined };
            offers.insert(key, RecentOffer { offer, answered_at: now, refused_until });
        } else {
            let offer = decision.into_leftover();
            self.own_offers.insert(key, RecentOffer { offer, answered_at: now, refused_until });
        }
    }

    fn prune_offers_if_due(&mut self, now: Timestamp) {
        if now < self.next_prune {
            return;
        }
        self.last_decisions.retain(|_, last| now.since(last.time) < LAST_DECISION_RETENTION);
        self.next_prune = now + PRUNE_INTERVAL;
        self.own_offers.retain(|_, offer| now.since(offer.refused_until) < OFFER_RETENTION);
        for offers in self.framework_offers.values_mut() {
            offers.retain(|_, offer| now.since(offer.refused_until) < OFFER_RETENTION);
        }
        self.framework_offers.retain(|_, offers| !offers.is_empty());
    }
}

/// The number of the timeline's interval that `time` is in.
fn bucket_number(time: Timestamp) -> u64 {
    time.0 / BUCKET_MILLIS
}
