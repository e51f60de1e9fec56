//! Which ports a task gets when it asks for any.
//!
//! The policy chooses, and most policies take the lowest port that they see. So the host shows a
//! policy the best ports first, and shows it more only if it turns those down. That works for every
//! policy, and leaves it the choice between roles and reservations.
//!
//! The best ports are unprivileged and have not been used lately. Tasks therefore cycle through an
//! agent's ports, and a port that a task has just left is the last to be given out again.

use std::collections::BTreeMap;

use haggle_mesos::Text;
use haggle_mesos::proto::AgentId;
use haggle_model::{Need, Want};
use haggle_resources::{Amount, Ranges, Remainder};

use crate::reason::Cause;
use crate::runner::{Selection, SliceQuestion};
use crate::shortage::{Exclusion, Shortage, Unusable};

/// The first port that a task can bind without privileges.
const FIRST_UNPRIVILEGED: u64 = 1024;

/// The last TCP or UDP port. An agent can be told to offer higher numbers.
const LAST_PORT: u64 = 65_535;

/// A history with more ranges than this starts a new cycle, which bounds its size.
const MAX_SPANS: usize = 256;

/// The port histories of a round's agents, by agent id.
#[derive(Clone, Debug, Default)]
pub struct PortHistories(pub BTreeMap<Text, PortHistory>);

/// The ports that haggle's tasks have had on one agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortHistory {
    /// The ports that have been used in the current cycle through the agent's ports.
    pub used: Ranges,
    /// The ports of the last launch, and of the tasks that have ended since.
    pub latest: Ranges,
}

impl PortHistories {
    /// A copy with only the history of `agent`, as if `ports` had never been used there.
    pub(super) fn ignoring(&self, agent: &AgentId, ports: &[u64]) -> Self {
        let mut histories = BTreeMap::new();
        if let Some(history) = self.of(agent) {
            let ports = ports.iter().copied().collect();
            histories.insert(agent.value.clone(), history.without(&ports));
        }
        Self(histories)
    }

    fn of(&self, agent: &AgentId) -> Option<&PortHistory> {
        self.0.get(&agent.value)
    }
}

impl PortHistory {
    /// Records a task that starts on `ports`. `chosen` are those of them that haggle picked just now.
    pub(crate) fn record_launch(&mut self, ports: Ranges, chosen: &Ranges) {
        // A port from earlier in the cycle is chosen only when the unused ones have run out, so that
        // starts a new cycle.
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

/// Answers `question` with the best ports that the policy accepts.
///
/// `ask` puts a question to the policy. It is called with ever more of the available ports, until the
/// policy finds slices. Without `histories` the policy is shown all the ports at once, which is how the
/// rounds were decided in recordings that have no histories.
pub(super) fn ask_with_best_ports(
    histories: Option<&PortHistories>,
    question: SliceQuestion<'_>,
    mut ask: impl FnMut(SliceQuestion<'_>) -> Result<Selection, Cause>,
) -> Result<Selection, Cause> {
    let Some(histories) = histories else { return ask(question) };
    let Some(port_request) = PortRequest::new(question) else { return ask(question) };
    let no_history = PortHistory::default();
    let history = histories.of(&question.offer.agent().id).unwrap_or(&no_history);

    let mut last_refusal = None;
    let mut last_shown = None;
    for choice in port_request.choices(history) {
        // Each choice is shown first without the ports of the current cycle, and then with them.
        for skipped in [&history.used, &Ranges::default()] {
            let shown = port_request.narrow(question.available, &choice, skipped);
            if last_shown.as_ref() == Some(&shown) {
                continue;
            }
            match ask(SliceQuestion { available: &shown, ..question }) {
                Ok(Selection { slices, .. }) => {
                    // What is left must include the ports that the policy was not shown.
                    let left = slices.subtract_from(question.available);
                    return Ok(Selection { slices, left });
                }
                Err(cause @ Cause::Partition(_)) => last_refusal = Some(cause),
                Err(cause) => return Err(cause),
            }
            last_shown = Some(shown);
        }
    }
    Err(last_refusal.unwrap_or_else(|| port_request.shortage()))
}

/// A need for ports of which at least one is "any", and what an offer has for it.
struct PortRequest<'a> {
    need: &'a Need,
    /// The ports that the need names.
    fixed: Ranges,
    /// How many more ports the need asks for, of haggle's choice.
    any: u64,
    /// For each resource that can serve the need: its index in the offer, and its free ports.
    sources: Vec<(usize, &'a Ranges)>,
    /// The free ports of all those resources.
    free: Ranges,
}

impl<'a> PortRequest<'a> {
    /// `None` if the question has no need for "any" port.
    fn new(question: SliceQuestion<'a>) -> Option<Self> {
        let SliceQuestion { request, offer, available, .. } = question;
        let position = request.needs.iter().position(Need::wants_any_port)?;
        let need = request.needs.get(position)?;
        let Want::Numbers(numbers) = &need.want else { return None };

        let mut sources = Vec::new();
        let mut free = Ranges::default();
        for (index, (resource, amount)) in
            offer.resources().iter().zip(available.amounts()).enumerate()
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

    /// Ever larger sets of ports to choose from, each with enough ports for the need.
    ///
    /// Unprivileged ports are added before the others. Within each of those two groups, the ports in
    /// `history.latest` are added last. Port 0 is in no set.
    fn choices(&self, history: &PortHistory) -> Vec<Ranges> {
        let candidates = self.free.difference(&self.fixed).within(1, u64::MAX);
        let unprivileged = candidates.within(FIRST_UNPRIVILEGED, LAST_PORT);
        let others = candidates.difference(&unprivileged);
        let tiers = [
            unprivileged.difference(&history.latest),
            unprivileged.intersection(&history.latest),
            others.difference(&history.latest),
            others.intersection(&history.latest),
        ];

        let mut choices = Vec::new();
        let mut better = Ranges::default();
        for tier in tiers.iter().filter(|tier| !tier.is_empty()) {
            // If there are too few better ports, the task should still get all of them.
            let missing = self.any.saturating_sub(better.count());
            if !better.is_empty() && missing > 0 && tier.count() > missing {
                choices.push(better.union(&tier.lowest(missing)));
            }
            better = better.union(tier);
            if better.count() >= self.any {
                choices.push(better.clone());
            }
        }
        choices
    }

    /// `available`, with no ports but the named ones and those in `choice`.
    ///
    /// A resource also loses its `skipped` ports, but only if it has enough without them. Skipping
    /// therefore never moves a task to the ports of another role.
    fn narrow(&self, available: &Remainder, choice: &Ranges, skipped: &Ranges) -> Remainder {
        let mut amounts = available.amounts().to_vec();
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

    /// The cause when [`Self::choices`] is empty: the offer has enough ports only if port 0 counts.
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
