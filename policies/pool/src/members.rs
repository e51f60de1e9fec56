//! Choosing which agents keep their share of a pool, and tracking how much of each share is held.

use std::collections::BTreeMap;

use haggle_policy_common::Amount;
use haggle_sdk::{Agent, Holding, Quantity};

/// The agents that keep a share of the pool.
pub(crate) struct Members<'a> {
    /// The part of each member's share that no holding has filled yet, by agent id and resource.
    unfilled: BTreeMap<&'a str, BTreeMap<&'a str, u64>>,
    reachable: u64,
}

impl<'a> Members<'a> {
    /// Chooses the members among the agents of `holdings`, which are listed oldest first.
    ///
    /// Up to `max_shares` reachable agents are chosen: those with a whole `share` first, and then
    /// those with the oldest holdings. An unreachable agent stays a member, but does not count
    /// towards `max_shares` until it is back.
    pub(crate) fn choose(
        holdings: impl Iterator<Item = &'a Holding<'a>>,
        share: &'a BTreeMap<String, Amount>,
        max_shares: u64,
    ) -> Self {
        let mut agents = BTreeMap::<&str, AgentHoldings<'_>>::new();
        for (index, holding) in holdings.enumerate() {
            let id = holding.agent.id.as_str();
            let agent = agents.entry(id).or_insert(AgentHoldings {
                id,
                oldest: index,
                reachable: holding.reachable,
                quantities: Vec::new(),
            });
            agent.quantities.extend(&holding.keeps);
        }

        let (mut reachable, unreachable): (Vec<_>, Vec<_>) =
            agents.into_values().partition(|agent| agent.reachable);
        reachable.sort_by_cached_key(|agent| (agent.is_short_of(share), agent.oldest));
        reachable.truncate(max_shares.try_into().unwrap_or(usize::MAX));

        let whole_share =
            || share.iter().map(|(name, amount)| (name.as_str(), amount.thousandths)).collect();
        let members = reachable.iter().chain(&unreachable);
        Self {
            unfilled: members.map(|agent| (agent.id, whole_share())).collect(),
            reachable: reachable.len() as u64,
        }
    }

    /// The number of reachable members, which are the ones that count towards the pool's total.
    pub(crate) fn reachable(&self) -> u64 {
        self.reachable
    }

    /// Counts `held` towards the agent's share, and returns how much of it fits in the share.
    /// Nothing fits if the agent is not a member.
    pub(crate) fn fill_share(&mut self, agent: &Agent, held: &Quantity) -> u64 {
        let Some(share) = self.unfilled.get_mut(agent.id.as_str()) else { return 0 };
        let Some(unfilled) = share.get_mut(held.name.as_str()) else { return 0 };
        let fitting = held.amount.min(*unfilled);
        *unfilled -= fitting;
        fitting
    }

    /// Whether [`Self::fill_share`] has left part of some member's share unfilled.
    pub(crate) fn any_share_is_short(&self) -> bool {
        self.unfilled.values().flat_map(BTreeMap::values).any(|&unfilled| unfilled > 0)
    }
}

/// The pool's holdings on one agent.
struct AgentHoldings<'a> {
    id: &'a str,
    /// The position of the agent's oldest holding among all holdings. Lower is older.
    oldest: usize,
    reachable: bool,
    quantities: Vec<&'a Quantity>,
}

impl AgentHoldings<'_> {
    /// Whether the holdings add up to less than `share` in some resource.
    fn is_short_of(&self, share: &BTreeMap<String, Amount>) -> bool {
        share.iter().any(|(name, wanted)| {
            let held = self.quantities.iter().filter(|quantity| quantity.name == *name);
            held.map(|quantity| quantity.amount).sum::<u64>() < wanted.thousandths
        })
    }
}
