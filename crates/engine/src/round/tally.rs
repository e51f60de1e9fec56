//! Counting a job's reasons by agent rather than by offer. An agent can have one offer in each of
//! several roles.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use haggle_mesos::{Agent, Offer};
use haggle_model::Need;

use crate::pending_reasons::{Nearness, PendingReasons, Progress};
use crate::reason::Cause;

/// The agents that have several offers in a round.
#[derive(Default)]
pub(super) struct RepeatedAgents {
    /// For each offer, the position of its agent's first offer. `None` if the agent has only one.
    /// The list may be empty if that goes for every agent.
    first_offers: Vec<Option<usize>>,
}

impl RepeatedAgents {
    pub(super) fn of(offers: &[Offer]) -> Self {
        let mut first_by_agent = HashMap::with_capacity(offers.len());
        let mut first_offers = vec![None; offers.len()];
        for (position, offer) in offers.iter().enumerate() {
            let first = *first_by_agent.entry(&offer.agent().id).or_insert(position);
            // The two positions are disjoint only if this is not the agent's first offer.
            if let Ok([earlier, this]) = first_offers.get_disjoint_mut([first, position]) {
                *earlier = Some(first);
                *this = Some(first);
            }
        }
        Self { first_offers }
    }
}

/// Builds one job's [`PendingReasons`]. An agent counts once, under the cause of whichever of its
/// offers came nearest to fitting.
pub(super) struct Tally<'a> {
    repeated_agents: &'a RepeatedAgents,
    needs: &'a [Need],
    reasons: PendingReasons,
    /// The nearest miss so far of each agent that has several offers, by the position of its first.
    nearest: BTreeMap<usize, (&'a Arc<Agent>, Cause)>,
}

/// How near an offer came to fitting. Higher is nearer, and the fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    progress: Progress,
    /// For a shortage, how many needs were met. Needs are checked in order, so this is the position
    /// of the one that was not.
    needs_met: Option<usize>,
    nearness: Nearness,
}

impl<'a> Tally<'a> {
    /// An empty tally for a job whose tasks have these `needs`.
    pub(super) fn new(repeated_agents: &'a RepeatedAgents, needs: &'a [Need]) -> Self {
        Self {
            repeated_agents,
            needs,
            reasons: PendingReasons::default(),
            nearest: BTreeMap::new(),
        }
    }

    /// Records that `cause` keeps the job off the offer at `position`, which is from `agent`.
    #[inline]
    pub(super) fn add(&mut self, position: usize, agent: &'a Arc<Agent>, cause: &Cause) {
        let Some(&Some(first)) = self.repeated_agents.first_offers.get(position) else {
            self.reasons.record(cause, agent);
            return;
        };
        let known = self.nearest.get(&first);
        if known.is_none_or(|(_, known)| self.rank(cause) > self.rank(known)) {
            self.nearest.insert(first, (agent, cause.clone()));
        }
    }

    pub(super) fn finish(mut self) -> PendingReasons {
        for (agent, cause) in self.nearest.values() {
            self.reasons.record(cause, agent);
        }
        self.reasons
    }

    fn rank(&self, cause: &Cause) -> Rank {
        let needs_met = match cause {
            Cause::Resources(shortage) => {
                self.needs.iter().position(|need| need.name == shortage.need.name)
            }
            _ => None,
        };
        Rank { progress: Progress::of(cause), needs_met, nearness: Nearness::of(cause) }
    }
}
