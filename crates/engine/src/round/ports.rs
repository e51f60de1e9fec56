//! Which ports a task gets when it asks for any.
//!
//! The policy chooses, and most policies take the lowest port that they see. So the host shows a
//! policy the best ports first, and shows it more only if it turns those down. That works for every
//! policy, and leaves it the choice between roles and reservations.

use std::collections::BTreeMap;

use haggle_mesos::proto::AgentId;
use haggle_mesos::{Offer, Text};
use haggle_model::{Need, Want};
use haggle_resources::{Amount, Ranges, Remainder};

use crate::reason::Cause;
use crate::shortage::{Exclusion, Shortage, Unusable};
use crate::verify::{ResourceRequest, Verified};

/// The ports that a task can bind without privileges.
const FIRST_UNPRIVILEGED: u64 = 1024;
const LAST_PORT: u64 = 65_535;

/// A history with more ranges than this starts a new cycle, which bounds its size.
const MAX_SPANS: usize = 256;

/// The port histories of a round's agents, by agent id.
#[derive(Clone, Debug, Default)]
pub struct PortHistories(pub BTreeMap<Text, PortHistory>);

/// The ports that haggle's tasks have had on one agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortHistory {
    /// Those used in this cycle through the agent's ports.
    pub used: Ranges,
    /// Those of the last launch, and of the tasks that have ended since.
    pub latest: Ranges,
}

impl PortHistories {
    /// The history of `agent` alone, as if `ports` had never been used there.
    pub(super) fn ignoring(&self, agent: &AgentId, ports: &[u64]) -> Self {
        let mut histories = Self::default();
        if let Some(history) = self.0.get(&agent.value) {
            let ports = ports.iter().copied().collect();
            histories.0.insert(agent.value.clone(), history.without(&ports));
        }
        histories
    }
}

impl PortHistory {
    /// Records a task that starts on `ports`, of which those in `chosen` were picked for it just now.
    pub(crate) fn record_launch(&mut self, ports: Ranges, chosen: &Ranges) {
        // A port from earlier in the cycle is chosen only when the unused ones have run out.
        let earlier = self.used.difference(&self.latest);
        if !chosen.intersection(&earlier).is_empty() || self.used.spans().len() > MAX_SPANS {
            self.used = self.latest.clone();
        }
        self.used = self.used.union(&ports);
        self.latest = ports;
    }

    /// Records that a task has ended and left `ports`.
    pub(crate) fn record_end(&mut self, ports: &Ranges) {
        self.used = self.used.union(ports);
        self.latest = self.latest.union(ports);
    }

    fn without(&self, ports: &Ranges) -> Self {
        Self { used: self.used.difference(ports), latest: self.latest.difference(ports) }
    }
}

/// Meets `request` from what is `left` of `offer`, with the best ports that the policy accepts.
///
/// `ask` puts some part of `left` to the policy. Without `histories` it is shown all of `left`, which
/// is how the rounds in a recording that has none were decided.
pub(super) fn ask_with_best_ports(
    histories: Option<&PortHistories>,
    offer: &Offer,
    left: &Remainder,
    request: &ResourceRequest<'_>,
    mut ask: impl FnMut(&Remainder) -> Result<(Verified, Remainder), Cause>,
) -> Result<(Verified, Remainder), Cause> {
    let Some(histories) = histories else { return ask(left) };
    let Some(port_request) = PortRequest::new(offer, left, request) else { return ask(left) };
    let no_history = PortHistory::default();
    let history = histories.0.get(&offer.agent().id.value).unwrap_or(&no_history);

    let mut refusal = None;
    let mut last_shown = None;
    for choice in port_request.choices(history) {
        for skipped in [&history.used, &no_history.used] {
            let shown = port_request.narrow(left, &choice, skipped);
            if last_shown.as_ref() == Some(&shown) {
                continue;
            }
            match ask(&shown) {
                Ok((slices, _)) => {
                    let left = slices.leave(left);
                    return Ok((slices, left));
                }
                Err(cause @ Cause::Partition(_)) => refusal = Some(cause),
                Err(cause) => return Err(cause),
            }
            last_shown = Some(shown);
        }
    }
    Err(refusal.unwrap_or_else(|| port_request.shortage()))
}

/// A need for ports of which at least one is "any", and what an offer has for it.
struct PortRequest<'a> {
    need: &'a Need,
    /// The ports that it names.
    fixed: Ranges,
    /// How many more it wants.
    any: u64,
    /// Each resource that can serve it: its position in the offer, and its free ports.
    sources: Vec<(usize, &'a Ranges)>,
    /// The free ports of all those resources.
    free: Ranges,
}

impl<'a> PortRequest<'a> {
    fn new(offer: &Offer, left: &'a Remainder, request: &ResourceRequest<'a>) -> Option<Self> {
        let position = request.needs.iter().position(Need::wants_any_port)?;
        let need = request.needs.get(position)?;
        let Want::Numbers(numbers) = &need.want else { return None };

        let mut sources = Vec::new();
        let mut free = Ranges::default();
        for (index, (resource, amount)) in offer.resources().iter().zip(left.amounts()).enumerate()
        {
            if let Amount::Ranges(ports) = amount
                && request.need_served_by(resource) == Some(position)
            {
                sources.push((index, ports));
                free = free.union(ports);
            }
        }
        Some(Self {
            need,
            fixed: numbers.iter().copied().filter(|&port| port != 0).collect(),
            any: numbers.iter().filter(|&&port| port == 0).count() as u64,
            sources,
            free,
        })
    }

    /// Ever larger sets of ports to choose from, each large enough. Ports that were just used come
    /// after the others, and privileged ports after those. Port 0 is in none.
    fn choices(&self, history: &PortHistory) -> Vec<Ranges> {
        let candidates = self.free.difference(&self.fixed).within(1, u64::MAX);
        let unprivileged = candidates.within(FIRST_UNPRIVILEGED, LAST_PORT);
        let others = candidates.difference(&unprivileged);
        let classes = [
            unprivileged.difference(&history.latest),
            unprivileged.intersection(&history.latest),
            others.difference(&history.latest),
            others.intersection(&history.latest),
        ];

        let mut choices = Vec::new();
        let mut better = Ranges::default();
        for class in classes.iter().filter(|class| !class.is_empty()) {
            // If there are too few better ports, the task should still get all of them.
            let missing = self.any.saturating_sub(better.count());
            if !better.is_empty() && missing > 0 && class.count() > missing {
                choices.push(better.union(&class.lowest(missing)));
            }
            better = better.union(class);
            if better.count() >= self.any {
                choices.push(better.clone());
            }
        }
        choices
    }

    /// `left`, with only the named ports and those in `choice`. A resource also loses its `skipped`
    /// ports if it has enough without them, so that skipping never moves a task to another role's.
    fn narrow(&self, left: &Remainder, choice: &Ranges, skipped: &Ranges) -> Remainder {
        let mut amounts = left.amounts().to_vec();
        for &(index, free) in &self.sources {
            let allowed = free.intersection(choice);
            let unused = allowed.difference(skipped);
            let shown = if unused.count() >= self.any { unused } else { allowed };
            if let Some(amount) = amounts.get_mut(index) {
                *amount = Amount::Ranges(shown.union(&free.intersection(&self.fixed)));
            }
        }
        amounts.into_iter().collect()
    }

    /// Why there is no choice: the offer has enough ports only if port 0 counts.
    fn shortage(&self) -> Cause {
        let zero = Amount::Ranges(self.free.within(0, 0));
        Cause::Resources(Box::new(Shortage {
            need: self.need.clone(),
            offered: Some(Amount::Ranges(self.free.within(1, u64::MAX))),
            unusable: Some(Unusable { amount: zero, why: Exclusion::PortZero }),
            taken: false,
        }))
    }
}
