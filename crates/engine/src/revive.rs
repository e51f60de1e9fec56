//! Suppressing and reviving, so that idle roles get no offers and no waiting job is stranded
//! behind a filter.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use haggle_mesos::proto::AgentId;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::{Offer, call};
use haggle_model::{Timestamp, earliest};

/// The least time between two revives. Each makes the master offer every agent again.
const REVIVE_INTERVAL: Duration = Duration::from_secs(1);

/// How long after a revive there is one more, in case the master applied an earlier refusal late.
const FOLLOW_UP: Duration = Duration::from_secs(3);

/// After how long without an offer an agent is forgotten.
const AGENT_MEMORY: Duration = Duration::from_secs(1800);

const MAX_STREAK: u32 = 32;

#[derive(Default)]
pub(crate) struct ReviveManager {
    suppressed: BTreeSet<String>,
    /// Whether something has happened that an earlier refusal could not know of.
    stale: bool,
    /// The earliest time for the next revive.
    rested: Timestamp,
    follow_up: Option<Timestamp>,
    /// When a verdict behind some refusal expires.
    expiry: Option<Timestamp>,
    agents: HashMap<AgentId, Seen>,
    /// Those of `agents` that are outside the master's region.
    remote: HashSet<AgentId>,
    next_prune: Timestamp,
}

struct Seen {
    at: Timestamp,
    /// Its offers in a row that have gone unused.
    streak: u32,
}

impl ReviveManager {
    /// A subscription starts unsuppressed, but one that takes over from another keeps its filters.
    pub(crate) fn subscribed(&mut self) {
        self.suppressed.clear();
        self.stale = true;
    }

    pub(crate) fn request_revive(&mut self) {
        self.stale = true;
    }

    pub(crate) fn request_revive_at(&mut self, time: Option<Timestamp>) {
        self.expiry = earliest(self.expiry, time);
    }

    pub(crate) fn poll(
        &mut self,
        now: Timestamp,
        roles: &[String],
        wanted: impl Fn(&str) -> bool,
        calls: &mut Vec<Call>,
    ) {
        let idle =
            roles.iter().filter(|&role| !wanted(role) && self.suppressed.insert(role.clone()));
        let idle: Vec<String> = idle.cloned().collect();
        calls.extend((!idle.is_empty()).then(|| call::suppress(idle)));

        self.stale |= self.expiry.take_if(|expiry| *expiry <= now).is_some();
        let busy: Vec<String> = roles.iter().filter(|role| wanted(role)).cloned().collect();
        self.stale |= busy.iter().any(|role| self.suppressed.contains(role));
        if busy.is_empty() {
            (self.stale, self.follow_up) = (false, None);
        }
        if now < self.rested || !(self.stale || self.follow_up.is_some_and(|due| due <= now)) {
            return;
        }
        self.follow_up = std::mem::take(&mut self.stale).then_some(now + FOLLOW_UP);
        self.rested = now + REVIVE_INTERVAL;
        self.suppressed.retain(|role| !busy.contains(role));
        self.agents.values_mut().for_each(|seen| seen.streak = 0);
        calls.push(call::revive(busy));
    }

    pub(crate) fn timeout(&self) -> Option<Timestamp> {
        let revive = if self.stale {
            Some(self.rested)
        } else {
            self.follow_up.map(|due| due.max(self.rested))
        };
        earliest(revive, self.expiry)
    }

    /// [Counts](Self::count_offer) each of `offers`.
    pub(crate) fn count_offers(
        &mut self,
        now: Timestamp,
        offers: &[Offer],
        master_region: Option<&str>,
    ) -> Vec<u32> {
        // In a loop of their own, the processor fetches many agents at once.
        let agents = Vec::from_iter(offers.iter().map(|offer| offer.agent().id.clone()));
        self.agents.reserve(agents.len().saturating_sub(self.agents.len()));
        let streaks = agents.into_iter().map(|agent| self.count_offer(now, agent)).collect();
        if let Some(region) = master_region {
            for agent in offers.iter().map(Offer::agent) {
                if agent.is_outside(region) {
                    self.remote.insert(agent.id.clone());
                } else {
                    self.remote.remove(&agent.id);
                }
            }
        }
        streaks
    }

    /// Counts an offer of `agent`'s as unused until [`Self::count_launch`], and gives the streak
    /// before it.
    pub(crate) fn count_offer(&mut self, now: Timestamp, agent: AgentId) -> u32 {
        if self.next_prune <= now {
            self.next_prune = now + AGENT_MEMORY / 2;
            self.agents.retain(|_, seen| now.since(seen.at) < AGENT_MEMORY);
            self.remote.retain(|agent| self.agents.contains_key(agent));
        }
        let seen = self.agents.entry(agent).or_insert(Seen { at: now, streak: 0 });
        let before = seen.streak;
        *seen = Seen { at: now, streak: (before + 1).min(MAX_STREAK) };
        before
    }

    pub(crate) fn count_launch(&mut self, offer: &Offer) {
        self.agents.get_mut(&offer.agent().id).into_iter().for_each(|seen| seen.streak = 0);
    }

    /// How many agents have made offers lately: in the master's region, or in `any_region`.
    pub(crate) fn agents(&self, any_region: bool) -> usize {
        let left_out = if any_region { 0 } else { self.remote.len() };
        self.agents.len().saturating_sub(left_out)
    }
}
