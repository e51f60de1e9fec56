//! Keeps resources reserved for a role on each matching agent, up to a total, whether or not any
//! job is waiting.
//!
//! The amount to keep on one agent is a *share*. An agent is given a whole share or nothing.

mod members;

use std::collections::BTreeMap;

use haggle_policy_common::{Amount, Rules};
use haggle_sdk::{
    Agent, AgentParts, Appetite, Findings, Holding, Interest, Job, NoOptions, Opening, Policy,
    Quantity, Reservation, Slice, Span, Trim, Want,
};
use members::Members;
use serde::Deserialize;

#[derive(Deserialize)]
struct Pool {
    role: String,
    /// One share: the amount of each resource to keep on an agent.
    resources: BTreeMap<String, Amount>,
    /// Which agents get a share.
    #[serde(default)]
    constraints: Rules,
    /// The most to keep on all agents together.
    #[serde(default)]
    total: BTreeMap<String, Amount>,
}

impl Policy for Pool {
    type Options = NoOptions;

    fn validate(&self) -> Result<(), String> {
        if ["", "*"].contains(&self.role.trim()) {
            return Err(format!("`role`: nothing can be reserved for `{}`", self.role));
        }
        for name in self.total.keys() {
            if !self.resources.contains_key(name) {
                return Err(format!("`total` has `{name}`, which `resources` has not"));
            }
        }
        Ok(())
    }

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        let attributes = self.constraints.iter().map(|rule| &rule.name);
        Interest::NOTHING.parts(AgentParts::ID).attributes(attributes)
    }
}

impl Reservation for Pool {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let max_shares = self.max_shares();
        let eligible = holdings
            .iter()
            .filter(|holding| holding.role == self.role && self.matches(holding.agent));
        let mut members = Members::choose(eligible, &self.resources, max_shares);

        let mut trims = Vec::new();
        for (index, holding) in (0..).zip(holdings) {
            let mut keep = holding.keeps.clone();
            for quantity in &mut keep {
                quantity.amount = if holding.role == self.role {
                    members.fill_share(holding.agent, quantity)
                } else {
                    0
                };
            }
            if keep != holding.keeps {
                trims.push(Trim { holding: index, keep });
            }
        }

        let mut appetites = Vec::new();
        if members.reachable() < max_shares || members.any_share_is_short() {
            let resources = self.resources.keys().cloned().collect();
            appetites.push(Appetite { role: self.role.clone(), resources });
        }
        Findings { trims, appetites, valid_until: None }
    }

    fn reserve(&self, opening: &Opening<'_, NoOptions>) -> Result<Vec<Slice>, String> {
        if !self.matches(opening.request.agent) {
            return Err("the agent does not match".to_owned());
        }
        // Below the total, some share is missing or incomplete. A whole share on this agent may
        // replace an incomplete one elsewhere, which the next review then releases.
        let max_shares = self.max_shares();
        let is_at_total = self.resources.iter().all(|(name, share)| {
            amount_of(name, &opening.held_in_all) >= max_shares.saturating_mul(share.thousandths)
        });
        if is_at_total {
            return Err("the pool is at its total".to_owned());
        }

        // The wants are in the order of the appetite, which is that of `self.resources`.
        let mut request = opening.request.clone();
        for ((name, share), want) in self.resources.iter().zip(&mut request.wants) {
            let missing = share.thousandths.saturating_sub(amount_of(name, &opening.held_here));
            *want = Want::Scalar(Span { least: missing, most: missing, step: 1 });
        }
        let slices = request.take(|_| Some(()));
        slices.map_err(|want| format!("not enough unreserved {}", request.name(want)))
    }
}

haggle_sdk::export!(Pool: reservation);

impl Pool {
    fn matches(&self, agent: &Agent) -> bool {
        self.constraints.iter().all(|rule| rule.holds(agent))
    }

    /// How many shares fit in the total. Without a total there is no limit, unless a share is
    /// empty.
    fn max_shares(&self) -> u64 {
        let limits = self.total.iter().filter_map(|(name, total)| {
            total.thousandths.checked_div(self.resources.get(name)?.thousandths)
        });
        match limits.min() {
            Some(limit) => limit,
            None if self.resources.values().any(|share| share.thousandths > 0) => u64::MAX,
            None => 0,
        }
    }
}

/// The amount of the resource `name` in `totals`, or 0 if it is not listed.
fn amount_of(name: &str, totals: &[Quantity]) -> u64 {
    totals.iter().find(|total| total.name == name).map_or(0, |total| total.amount)
}
