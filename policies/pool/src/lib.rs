//! Keeps a share of each matching agent reserved for a role, up to a total, whether or not any job
//! waits. An agent gets a whole share or none.

use std::collections::BTreeMap;

use haggle_policy_common::{Amount, Rules};
use haggle_sdk::{
    Agent, AgentParts, Appetite, Findings, Holding, Interest, Job, NoOptions, Opening, Policy,
    Quantity, Reservation, Slice, Span, Trim, Want,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Pool {
    role: String,
    resources: BTreeMap<String, Amount>,
    #[serde(default)]
    constraints: Rules,
    #[serde(default)]
    total: BTreeMap<String, Amount>,
}

impl Policy for Pool {
    type Options = NoOptions;

    fn validate(&self) -> Result<(), String> {
        if ["", "*"].contains(&self.role.trim()) {
            return Err(format!("`role`: nothing can be reserved for `{}`", self.role));
        }
        match self.total.keys().find(|name| !self.resources.contains_key(*name)) {
            Some(name) => Err(format!("`total` has `{name}`, which `resources` has not")),
            None => Ok(()),
        }
    }

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
            .parts(AgentParts::ID)
            .attributes(self.constraints.0.iter().map(|rule| &rule.name))
    }
}

impl Reservation for Pool {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let (members, shares) = self.members(holdings);
        let share = || BTreeMap::from_iter(self.resources.iter().map(|(name, it)| (&**name, it.0)));
        let mut room = BTreeMap::from_iter(members.into_iter().map(|agent| (agent, share())));
        let mut trims = Vec::new();
        for (position, holding) in (0..).zip(holdings) {
            let belongs = holding.role == self.role;
            let mut keep = holding.keeps.clone();
            for Quantity { name, amount } in &mut keep {
                let left = room
                    .get_mut(&*holding.agent.id)
                    .filter(|_| belongs)
                    .and_then(|it| it.get_mut(name.as_str()));
                *amount = left.as_ref().map_or(0, |left| (*amount).min(**left));
                left.into_iter().for_each(|left| *left -= *amount);
            }
            trims.extend((keep != holding.keeps).then_some(Trim { holding: position, keep }));
        }
        let hungry =
            shares < self.most_shares() || room.values().flatten().any(|(_, &left)| left > 0);
        let appetite = Appetite {
            role: self.role.clone(),
            resources: self.resources.keys().cloned().collect(),
        };
        Findings { trims, appetites: Vec::from_iter(hungry.then_some(appetite)), valid_until: None }
    }

    fn reserve(&self, opening: &Opening<'_, NoOptions>) -> Result<Vec<Slice>, String> {
        if !self.matches(opening.request.agent) {
            return Err("the agent does not match".to_owned());
        }
        let held = |sums: &[Quantity], name: &str| {
            sums.iter().find(|it| it.name == name).map_or(0, |it| it.amount)
        };
        // Short of the total, some place is empty or partly filled, and a whole share takes it.
        let is_full = |(name, share): (&String, &Amount)| {
            held(&opening.held_in_all, name) >= self.most_shares().saturating_mul(share.0)
        };
        if self.resources.iter().all(is_full) {
            return Err("the pool is at its total".to_owned());
        }
        let mut request = opening.request.clone();
        for ((name, share), want) in self.resources.iter().zip(&mut request.wants) {
            let lacking = share.0.saturating_sub(held(&opening.held_here, name));
            *want = Want::Scalar(Span { least: lacking, most: lacking, step: 1 });
        }
        request
            .take(|_| Some(()))
            .map_err(|want| format!("not enough unreserved {}", request.name(want)))
    }
}

haggle_sdk::export!(Pool: reservation);

impl Pool {
    /// The agents that keep what they have, and how many of them count towards the total. Whole
    /// shares go first, and then the oldest. An agent that is out of reach does not count until it
    /// is back.
    fn members<'a>(&self, holdings: &'a [Holding<'_>]) -> (Vec<&'a str>, u64) {
        let mut agents = BTreeMap::<&str, (usize, bool, Vec<&Quantity>)>::new();
        for (age, it) in holdings
            .iter()
            .enumerate()
            .filter(|(_, it)| it.role == self.role && self.matches(it.agent))
        {
            agents
                .entry(&it.agent.id)
                .or_insert((age, it.reachable, Vec::new()))
                .2
                .extend(&it.keeps);
        }
        let (mut present, away): (Vec<_>, Vec<_>) =
            agents.into_iter().partition(|(_, (_, reachable, _))| *reachable);
        present.sort_by_cached_key(|(_, (age, _, keeps))| {
            let has = |name: &str| {
                keeps.iter().filter(|it| it.name == name).map(|it| it.amount).sum::<u64>()
            };
            (self.resources.iter().any(|(name, share)| has(name) < share.0), *age)
        });
        present.truncate(self.most_shares().try_into().unwrap_or(usize::MAX));
        let shares = present.len() as u64;
        (present.into_iter().chain(away).map(|agent| agent.0).collect(), shares)
    }

    fn matches(&self, agent: &Agent) -> bool {
        self.constraints.0.iter().all(|rule| rule.holds(agent))
    }

    /// How many agents' shares fit in the total.
    fn most_shares(&self) -> u64 {
        let fitting = self
            .total
            .iter()
            .filter_map(|(name, total)| total.0.checked_div(self.resources.get(name)?.0));
        fitting.min().unwrap_or(if self.resources.values().any(|share| share.0 > 0) {
            u64::MAX
        } else {
            0
        })
    }
}
