//! When to suppress and revive offers.
//!
//! A role in which nothing wants offers is suppressed. A revive clears the master's offer filters,
//! and is sent whenever an offer that was refused earlier may have become useful.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use haggle_mesos::proto::AgentId;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::{Offer, call};
use haggle_model::{Timestamp, earliest};
use indexmap::IndexMap;
use indexmap::map::Entry;

/// The least time between two revives. Each makes the master offer every agent again.
const REVIVE_INTERVAL: Duration = Duration::from_secs(1);

/// How long after a requested revive one more is sent, in case the master applied an earlier
/// refusal only after the first revive.
const FOLLOW_UP_DELAY: Duration = Duration::from_secs(3);

/// After how long without an offer an agent is forgotten.
const AGENT_MEMORY: Duration = Duration::from_secs(1800);

/// The number at which an agent's streak of unused offers stops growing.
const MAX_STREAK: u32 = 32;

/// Decides when one framework sends SUPPRESS and REVIVE.
///
/// It also keeps each agent's *streak*: how many of the agent's offers in a row have gone unused
/// since the last revive. A decline policy can use the streak to refuse for longer and longer.
#[derive(Default)]
pub(crate) struct ReviveManager {
    /// The roles that this manager has suppressed.
    suppressed: BTreeSet<String>,
    /// Whether an offer that was refused earlier may have become useful.
    is_revive_requested: bool,
    /// The earliest time for the next revive.
    not_before: Timestamp,
    /// When the follow-up to the last requested revive is due.
    follow_up: Option<Timestamp>,
    /// When a policy's reason for some refusal expires, which requests a revive.
    scheduled_request: Option<Timestamp>,

    /// The agents that have been offered lately.
    agents: IndexMap<AgentId, AgentHistory, RandomState>,
    /// The agents, among `agents`, that are outside the master's region.
    remote_agents: HashSet<AgentId>,
    /// When the agents that have not been offered lately are next forgotten.
    next_prune: Timestamp,
    /// Whether an agent has been counted twice at one time, since [`Self::count_offers`] last began.
    has_counted_agent_twice: bool,
}

/// What [`ReviveManager::count_offers`] has found.
pub(crate) struct CountedOffers {
    pub(crate) streaks: Vec<u32>,
    /// False if each of the offers is from another agent.
    pub(crate) may_repeat_agents: bool,
}

struct AgentHistory {
    last_offered: Timestamp,
    /// How many of the agent's offers in a row have gone unused.
    streak: u32,
}

impl ReviveManager {
    /// A new subscription has begun. It starts with no role suppressed, but it needs a revive: if
    /// it takes over from another subscription, the master keeps that one's offer filters.
    pub(crate) fn handle_subscribed(&mut self) {
        self.suppressed.clear();
        self.request_revive();
    }

    /// Asks for a revive as soon as one is allowed.
    pub(crate) fn request_revive(&mut self) {
        self.is_revive_requested = true;
    }

    /// Asks for a revive no later than `time`, if there is one.
    pub(crate) fn request_revive_at(&mut self, time: Option<Timestamp>) {
        self.scheduled_request = earliest(self.scheduled_request, time);
    }

    /// Adds the calls that are due to `calls`: a SUPPRESS for those of `roles` that have stopped
    /// wanting offers, and a REVIVE for the roles that want them.
    pub(crate) fn poll(
        &mut self,
        now: Timestamp,
        roles: &[String],
        wants_offers: impl Fn(&str) -> bool,
        calls: &mut Vec<Call>,
    ) {
        let mut wanting = Vec::new();
        let mut to_suppress = Vec::new();
        for role in roles {
            if wants_offers(role) {
                wanting.push(role.clone());
            } else if self.suppressed.insert(role.clone()) {
                to_suppress.push(role.clone());
            }
        }
        if !to_suppress.is_empty() {
            calls.push(call::suppress(to_suppress));
        }

        let is_request_due = self.scheduled_request.take_if(|due| *due <= now).is_some();
        if wanting.is_empty() {
            self.is_revive_requested = false;
            self.follow_up = None;
            return;
        }
        if is_request_due || wanting.iter().any(|role| self.suppressed.contains(role)) {
            self.request_revive();
        }
        if self.next_revive().is_some_and(|due| due <= now) {
            calls.push(self.revive(now, wanting));
        }
    }

    /// When [`Self::poll`] will have something to do.
    pub(crate) fn timeout(&self) -> Option<Timestamp> {
        earliest(self.next_revive(), self.scheduled_request)
    }

    /// Calls [`Self::count_offer`] for each of `offers`, and gives the streaks in the same order.
    /// It also notes which of the agents are outside `master_region`.
    pub(crate) fn count_offers(
        &mut self,
        now: Timestamp,
        offers: &[Offer],
        master_region: Option<&str>,
    ) -> CountedOffers {
        // The ids are read in a loop of their own, so that the processor's cache misses overlap.
        let agents: Vec<AgentId> = offers.iter().map(|offer| offer.agent().id.clone()).collect();
        self.agents.reserve(agents.len().saturating_sub(self.agents.len()));
        self.has_counted_agent_twice = false;
        let streaks = agents.into_iter().map(|agent| self.count_offer(now, agent)).collect();
        if let Some(region) = master_region {
            for agent in offers.iter().map(Offer::agent) {
                if agent.is_outside(region) {
                    self.remote_agents.insert(agent.id.clone());
                } else {
                    self.remote_agents.remove(&agent.id);
                }
            }
        }
        CountedOffers { streaks, may_repeat_agents: self.has_counted_agent_twice }
    }

    /// Adds an offer to its agent's streak, and gives the streak as it was before. The offer counts
    /// as unused unless [`Self::count_launch`] follows.
    #[inline(always)]
    pub(crate) fn count_offer(&mut self, now: Timestamp, agent: AgentId) -> u32 {
        if self.next_prune <= now {
            self.forget_old_agents(now);
        }
        match self.agents.entry(agent) {
            Entry::Vacant(entry) => {
                entry.insert(AgentHistory { last_offered: now, streak: 1 });
                0
            }
            Entry::Occupied(entry) => {
                let history = entry.into_mut();
                self.has_counted_agent_twice |= history.last_offered == now;
                history.last_offered = now;
                let streak = history.streak;
                history.streak = (streak + 1).min(MAX_STREAK);
                streak
            }
        }
    }

    /// Ends the streak of an offer's agent, because the offer has been used.
    pub(crate) fn count_launch(&mut self, offer: &Offer) {
        if let Some(history) = self.agents.get_mut(&offer.agent().id) {
            history.streak = 0;
        }
    }

    /// How many agents have been offered lately.
    pub(crate) fn agent_count(&self) -> usize {
        self.agents.len()
    }

    /// How many agents in the master's region have been offered lately.
    pub(crate) fn local_agent_count(&self) -> usize {
        self.agents.len().saturating_sub(self.remote_agents.len())
    }

    /// When the requested revive, or else the follow-up to the last one, is to be sent.
    fn next_revive(&self) -> Option<Timestamp> {
        if self.is_revive_requested {
            Some(self.not_before)
        } else {
            self.follow_up.map(|due| due.max(self.not_before))
        }
    }

    /// Notes that `roles` are being revived, and gives the call that revives them.
    fn revive(&mut self, now: Timestamp, roles: Vec<String>) -> Call {
        // A follow-up has no follow-up of its own.
        self.follow_up = self.is_revive_requested.then_some(now + FOLLOW_UP_DELAY);
        self.is_revive_requested = false;
        self.not_before = now + REVIVE_INTERVAL;
        self.suppressed.retain(|role| !roles.contains(role));
        for history in self.agents.values_mut() {
            history.streak = 0;
        }
        call::revive(roles)
    }

    fn forget_old_agents(&mut self, now: Timestamp) {
        self.next_prune = now + AGENT_MEMORY / 2;
        self.agents.retain(|_, history| now.since(history.last_offered) < AGENT_MEMORY);
        self.remote_agents.retain(|agent| self.agents.contains_key(agent));
    }
}
