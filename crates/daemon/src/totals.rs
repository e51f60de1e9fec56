//! Keeps the scheduler's record of the agents' totals up to date, from the master's list of agents.
//!
//! An agent's totals hardly ever change, so the master is asked only when haggle starts to lead, when it is
//! offered an agent that it has not asked about, before it preempts, and every few minutes in case an agent has left.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use haggle_client::http::Url;
use haggle_engine::ClusterInputs;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;
use haggle_model::{AgentTotals, text};
use haggle_util::lock;
use tokio::sync::Notify;

use crate::agents::Agents;

/// For how long the master's list is waited for. Policies that need totals place nothing on a new agent
/// meanwhile.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How often the master's list of agents is fetched, even if no new agent has been offered.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// How often the master is asked again while a policy lacks totals.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

/// Fetches the totals, and knows why any are unknown.
pub(crate) struct TotalsKeeper {
    agents: Arc<Agents>,
    state: Mutex<State>,
    /// Notified when the master is to be asked at once.
    needed: Notify,
}

#[derive(Default)]
struct State {
    totals: Arc<AgentTotals>,
    /// The agents that have been offered, and that the master has not been asked about.
    new_agents: HashSet<AgentId>,
    /// The agents that the master was asked about and did not list, each with when it was asked.
    unlisted_agents: HashMap<AgentId, Instant>,
    /// What policies have been shown. `unknown_totals` is cleared once every agent has totals.
    inputs: ClusterInputs,
    /// Why the last fetch failed, if it did.
    error: Option<String>,
}

impl TotalsKeeper {
    pub(crate) fn new(agents: Arc<Agents>) -> Self {
        let totals = Arc::new(AgentTotals { asks_about_others: true, ..AgentTotals::default() });
        Self {
            agents,
            state: Mutex::new(State { totals, ..State::default() }),
            needed: Notify::new(),
        }
    }

    /// The latest totals.
    pub(crate) fn totals(&self) -> Arc<AgentTotals> {
        lock(&self.state).totals.clone()
    }

    /// Notes the agents of a round's `offers`, and what its policies were shown.
    pub(crate) fn note_round<'a>(
        &self,
        offers: impl Iterator<Item = &'a Offer>,
        inputs: ClusterInputs,
    ) {
        let mut state = lock(&self.state);
        state.inputs = state.inputs.union(inputs);
        for agent in offers.map(|offer| &offer.agent().id) {
            if state.totals.is_awaited(agent) && state.new_agents.insert(agent.clone()) {
                self.needed.notify_one();
            }
        }
    }

    /// Has the master asked at once, to learn which agents are in service.
    pub(crate) fn request_fetch(&self) {
        self.needed.notify_one();
    }

    /// Why a policy has been told that totals are unknown, if one has.
    pub(crate) fn warning(&self) -> Option<String> {
        let state = lock(&self.state);
        if !state.inputs.unknown_totals {
            return None;
        }
        let cause = state
            .error
            .as_deref()
            .unwrap_or("the master's list of agents leaves some out, or hides their resources");
        Some(format!(
            "policies are told that agents' totals are unknown: {cause}; haggle reads them from /master/slaves, as its principal"
        ))
    }

    /// Waits until the totals should be fetched again.
    pub(crate) async fn wait_until_needed(&self) {
        let mut waited = Duration::ZERO;
        while tokio::time::timeout(RETRY_INTERVAL, self.needed.notified()).await.is_err() {
            waited += RETRY_INTERVAL;
            if lock(&self.state).inputs.unknown_totals || waited >= REFRESH_INTERVAL {
                return;
            }
        }
    }

    /// Asks `master`, and returns the new totals. If it does not answer in time, its last list serves, and the
    /// totals of new agents become unknown. An answer that comes late is used by the next fetch.
    pub(crate) async fn fetch(&self, master: Url) -> Arc<AgentTotals> {
        let asked_about = mem::take(&mut lock(&self.state).new_agents);
        let fetched = self.agents.fetch_new(master, FETCH_TIMEOUT).await;

        let mut state = lock(&self.state);
        let AgentTotals { mut by_agent, inactive, .. } =
            self.agents.cached().map(|list| list.totals.clone()).unwrap_or_default();
        state.unlisted_agents.extend(asked_about.into_iter().map(|agent| (agent, Instant::now())));
        state.unlisted_agents.retain(|agent, asked_at| {
            !by_agent.contains_key(agent)
                && (fetched.is_err() || asked_at.elapsed() < REFRESH_INTERVAL)
        });
        by_agent.extend(state.unlisted_agents.keys().map(|agent| (agent.clone(), None)));
        if by_agent.values().all(Option::is_some) {
            state.inputs.unknown_totals = false;
        }
        state.error = fetched.err().map(|error| text::one_line(&error.to_string(), 300));
        state.totals = Arc::new(AgentTotals { by_agent, inactive, asks_about_others: true });
        state.totals.clone()
    }
}
