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
        if self.role == "*" {
            return Err("`role`: nothing can be reserved for `*`".to_owned());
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
    /// The agents that came first keep their shares. One that is out of reach keeps its own too,
    /// but does not count until it is back.
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let mut room = BTreeMap::<&str, BTreeMap<&str, u64>>::new();
        let (mut shares, mut trims) = (0, Vec::new());
        for (position, holding) in (0..).zip(holdings) {
            let belongs = holding.role == self.role && self.matches(holding.agent);
            if belongs
                && !room.contains_key(&*holding.agent.id)
                && (!holding.reachable || shares < self.most_shares())
            {
                shares += u64::from(holding.reachable);
                room.insert(
                    &holding.agent.id,
                    self.resources.iter().map(|(name, it)| (&**name, it.0)).collect(),
                );
            }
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
        Findings { trims, wants: Vec::from_iter(hungry.then_some(appetite)), valid_until: None }
    }

    fn reserve(&self, opening: &Opening<'_, NoOptions>) -> Result<Vec<Slice>, String> {
        if !self.matches(opening.request.agent) {
            return Err("the agent does not match".to_owned());
        }
        let held = |sums: &[Quantity], name: &str| {
            sums.iter().find(|it| it.name == name).map_or(0, |it| it.amount)
        };
        let mut request = opening.request.clone();
        for ((name, share), want) in self.resources.iter().zip(&mut request.wants) {
            let lacking = share.0.saturating_sub(held(&opening.held_here, name));
            if held(&opening.held_in_all, name).saturating_add(lacking)
                > self.most_shares().saturating_mul(share.0)
            {
                return Err("the pool is at its total".to_owned());
            }
            *want = Want::Scalar(Span { least: lacking, most: lacking, step: 1 });
        }
        request
            .take(|_| Some(()))
            .map_err(|want| format!("not enough unreserved {}", request.name(want)))
    }
}

haggle_sdk::export!(Pool: reservation);

impl Pool {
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
