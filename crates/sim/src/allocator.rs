//! Offers, filters and suppression.

use std::collections::{BTreeMap, BTreeSet};

use haggle_mesos::proto::{AgentId, Filters, Offer, OfferId};
use haggle_mesos::{Resources, Text};

use crate::Machine;

#[derive(Default)]
pub(crate) struct Allocator {
    pub(crate) machines: BTreeMap<AgentId, Machine>,
    pub(crate) roles: Vec<String>,
    pub(crate) suppressed: BTreeSet<String>,
    pub(crate) offers: BTreeMap<OfferId, Offer>,
    filters: BTreeMap<AgentId, Vec<Filter>>,
    offers_made: u64,
}

/// It hides what was refused, or less.
struct Filter {
    role: String,
    refused: Resources,
    until: u64,
}

impl Allocator {
    pub(crate) fn allocate(&mut self, now: u64) -> Vec<Offer> {
        self.filters.values_mut().for_each(|all| all.retain(|filter| filter.until > now));
        let mut made = Vec::new();
        for machine in self.machines.values_mut().filter(|machine| machine.reachable) {
            for role in self.roles.iter().filter(|&role| !self.suppressed.contains(role)) {
                let offer = machine.offer(format!("offer-{}", self.offers_made).into(), role);
                let mut filters = self
                    .filters
                    .get(&machine.id)
                    .into_iter()
                    .flatten()
                    .filter(|it| it.role == *role);
                let worthwhile =
                    offer.resources.iter().any(|it| it.name == "cpus" || it.name == "mem");
                if worthwhile
                    && filters.all(|filter| filter.refused.without(&offer.resources).is_none())
                {
                    machine.free = machine.free.without(&offer.resources).unwrap_or_default();
                    self.offers_made += 1;
                    self.offers.insert(offer.id.clone(), offer.clone());
                    made.push(offer);
                }
            }
        }
        made
    }

    /// Takes back what is `left` of an offer that has been answered.
    pub(crate) fn refuse(
        &mut self,
        now: u64,
        offer: &Offer,
        left: Resources,
        filters: Option<Filters>,
    ) {
        let seconds =
            filters.and_then(|it| it.refuse_seconds).filter(|it| *it >= 0.0).unwrap_or(5.0);
        let role = offer.allocation_info.as_ref().map_or("*", |info| info.role()).to_owned();
        self.recover(&offer.agent_id, &left);
        let until = now + (seconds * 1000.0) as u64;
        self.filters.entry(offer.agent_id.clone()).or_default().push(Filter {
            role,
            refused: left,
            until,
        });
    }

    pub(crate) fn recover(&mut self, agent: &AgentId, resources: &Resources) {
        self.machines
            .get_mut(agent)
            .into_iter()
            .for_each(|it| it.free.extend(resources.resources()));
    }

    /// Takes back the offers that `chosen` picks, and gives their ids.
    pub(crate) fn rescind(&mut self, chosen: impl Fn(&Offer) -> bool) -> Vec<OfferId> {
        let offers: Vec<_> = self.offers.extract_if(.., |_, offer| chosen(offer)).collect();
        offers.iter().for_each(|(_, offer)| {
            self.recover(&offer.agent_id, &offer.resources.iter().collect())
        });
        offers.into_iter().map(|(id, _)| id).collect()
    }

    /// No roles means all of them.
    pub(crate) fn revive(&mut self, roles: &[Text]) {
        let stays = |role: &String| !roles.is_empty() && roles.iter().all(|it| it != role);
        self.filters.values_mut().for_each(|all| all.retain(|filter| stays(&filter.role)));
        self.suppressed.retain(stays);
    }
}
