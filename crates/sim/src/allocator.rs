//! Sharing the agents' free resources among the frameworks: offers, filters and suppression.
//!
//! Mesos offers an agent to the framework with the lowest dominant share. Here the frameworks take
//! turns at each agent, which also starves none of them and is easier for a test to predict.

use std::collections::{BTreeMap, BTreeSet};

use haggle_mesos::proto::{AgentId, Filters, FrameworkId, Offer, OfferId, Resource};
use haggle_mesos::{Resources, Text};

use crate::machine::Machine;

/// For how many seconds resources are refused if a call has no valid filter.
const DEFAULT_REFUSAL: f64 = 5.0;

/// Keeps the agents, and the offers of their resources that are outstanding.
#[derive(Default)]
pub(crate) struct Allocator {
    machines: BTreeMap<AgentId, Machine>,
    /// The frameworks that are subscribed.
    recipients: BTreeMap<FrameworkId, Recipient>,
    /// The framework that had the first pick when each agent was last offered.
    last_turns: BTreeMap<AgentId, FrameworkId>,
    offer_count: u64,
}

/// What the allocator knows of one subscribed framework.
#[derive(Default)]
struct Recipient {
    roles: Vec<String>,
    suppressed: BTreeSet<String>,
    filters: BTreeMap<AgentId, Vec<Filter>>,
    /// The offers that the framework has yet to answer.
    offers: BTreeMap<OfferId, Offer>,
}

/// Holds back an agent's offers to one role while they have nothing more than what was refused.
struct Filter {
    role: String,
    refused: Resources,
    until: u64,
}

impl Allocator {
    pub(crate) fn add_machine(&mut self, machine: Machine) {
        self.machines.insert(machine.id.clone(), machine);
    }

    pub(crate) fn machine(&self, agent: &AgentId) -> Option<&Machine> {
        self.machines.get(agent)
    }

    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values()
    }

    pub(crate) fn is_reachable(&self, agent: &AgentId) -> bool {
        self.machine(agent).is_some_and(|machine| machine.reachable)
    }

    pub(crate) fn set_reachable(&mut self, agent: &AgentId, reachable: bool) {
        if let Some(machine) = self.machines.get_mut(agent) {
            machine.reachable = reachable;
        }
    }

    /// Starts making offers to a framework.
    pub(crate) fn activate(
        &mut self,
        framework: FrameworkId,
        roles: Vec<String>,
        suppressed: &[Text],
    ) {
        let suppressed = suppressed.iter().map(String::from).collect();
        self.recipients.insert(framework, Recipient { roles, suppressed, ..Recipient::default() });
    }

    /// Stops making offers to a framework, takes back those that it has, and forgets its filters.
    pub(crate) fn deactivate(&mut self, framework: &FrameworkId) {
        self.rescind(framework, |_| true);
        self.recipients.remove(framework);
    }

    /// Offers whatever is free, and returns the new offers of each framework.
    pub(crate) fn allocate(&mut self, now: u64) -> BTreeMap<FrameworkId, Vec<Offer>> {
        for recipient in self.recipients.values_mut() {
            for filters in recipient.filters.values_mut() {
                filters.retain(|filter| filter.until > now);
            }
        }
        let mut offers = BTreeMap::<FrameworkId, Vec<Offer>>::new();
        for machine in self.machines.values_mut().filter(|machine| machine.reachable) {
            // The frameworks that follow the one that had the last turn go first.
            let last_turn = self.last_turns.get(&machine.id);
            let mut queue: Vec<_> = self.recipients.iter_mut().collect();
            queue.sort_by_key(|(framework, _)| Some(*framework) <= last_turn);

            let mut first_pick = None;
            for (framework, recipient) in queue {
                for offer in recipient.make_offers(machine, &mut self.offer_count) {
                    first_pick.get_or_insert(framework);
                    offers.entry(framework.clone()).or_default().push(offer);
                }
            }
            if let Some(framework) = first_pick {
                self.last_turns.insert(machine.id.clone(), framework.clone());
            }
        }
        offers
    }

    /// The offers that have been neither answered nor rescinded.
    pub(crate) fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.recipients.values().flat_map(|recipient| recipient.offers.values())
    }

    /// Removes an offer that `framework` is answering. Returns `None` if it holds no such offer.
    pub(crate) fn take_offer(&mut self, framework: &FrameworkId, id: &OfferId) -> Option<Offer> {
        self.recipients.get_mut(framework)?.offers.remove(id)
    }

    /// Frees what `framework` has left `unused` of an offer, and filters it for that framework.
    pub(crate) fn refuse(
        &mut self,
        now: u64,
        framework: &FrameworkId,
        offer: &Offer,
        unused: Resources,
        filters: Option<Filters>,
    ) {
        self.recover(&offer.agent_id, unused.resources());
        let Some(recipient) = self.recipients.get_mut(framework) else { return };
        let seconds = match filters.and_then(|filters| filters.refuse_seconds) {
            Some(seconds) if seconds >= 0.0 => seconds,
            _ => DEFAULT_REFUSAL,
        };
        let filter = Filter {
            role: offer.allocation_info.as_ref().map_or("*", |info| info.role()).to_owned(),
            refused: unused,
            until: now.saturating_add((seconds * 1000.0) as u64),
        };
        recipient.filters.entry(offer.agent_id.clone()).or_default().push(filter);
    }

    /// Frees resources that were in use or on offer.
    pub(crate) fn recover(&mut self, agent: &AgentId, resources: &[Resource]) {
        if let Some(machine) = self.machines.get_mut(agent) {
            machine.free.extend(resources);
        }
    }

    /// Takes back those of a framework's offers that `is_chosen` picks, and returns their ids.
    pub(crate) fn rescind(
        &mut self,
        framework: &FrameworkId,
        is_chosen: impl Fn(&Offer) -> bool,
    ) -> Vec<OfferId> {
        let Some(recipient) = self.recipients.get_mut(framework) else { return Vec::new() };
        let chosen: Vec<_> = recipient.offers.extract_if(.., |_, offer| is_chosen(offer)).collect();
        let mut ids = Vec::new();
        for (id, offer) in chosen {
            self.recover(&offer.agent_id, &offer.resources);
            ids.push(id);
        }
        ids
    }

    /// Stops a framework's offers in `roles`, or in all its roles if none is named.
    pub(crate) fn suppress(&mut self, framework: &FrameworkId, roles: &[Text]) {
        if let Some(recipient) = self.recipients.get_mut(framework) {
            let named = recipient.roles.iter().filter(|role| is_named(role, roles));
            recipient.suppressed.extend(named.cloned());
        }
    }

    /// Ends a framework's suppression and filters in `roles`, or in all its roles if none is named.
    pub(crate) fn revive(&mut self, framework: &FrameworkId, roles: &[Text]) {
        let Some(recipient) = self.recipients.get_mut(framework) else { return };
        recipient.suppressed.retain(|role| !is_named(role, roles));
        for filters in recipient.filters.values_mut() {
            filters.retain(|filter| !is_named(&filter.role, roles));
        }
    }

    pub(crate) fn is_suppressed(&self, framework: &FrameworkId, role: &str) -> bool {
        self.recipients.get(framework).is_some_and(|recipient| recipient.suppressed.contains(role))
    }
}

impl Recipient {
    /// Offers `machine` to each role in turn. `offer_count` numbers the offers.
    fn make_offers(&mut self, machine: &mut Machine, offer_count: &mut u64) -> Vec<Offer> {
        let mut offers = Vec::new();
        for role in self.roles.iter().filter(|&role| !self.suppressed.contains(role)) {
            let offer = machine.offer(format!("offer-{offer_count}").into(), role);
            if !is_allocatable(&offer) || self.is_filtered(&offer, role) {
                continue;
            }
            machine.free = machine.free.without(&offer.resources).unwrap_or_default();
            *offer_count += 1;
            self.offers.insert(offer.id.clone(), offer.clone());
            offers.push(offer);
        }
        offers
    }

    fn is_filtered(&self, offer: &Offer, role: &str) -> bool {
        let Some(filters) = self.filters.get(&offer.agent_id) else { return false };
        filters
            .iter()
            .any(|filter| filter.role == role && filter.refused.without(&offer.resources).is_some())
    }
}

/// A master makes no offer that has neither cpus nor memory.
fn is_allocatable(offer: &Offer) -> bool {
    offer.resources.iter().any(|resource| resource.name == "cpus" || resource.name == "mem")
}

/// Whether a SUPPRESS or a REVIVE that lists `roles` applies to `role`. An empty list means all.
fn is_named(role: &str, roles: &[Text]) -> bool {
    roles.is_empty() || roles.iter().any(|named| named == role)
}
