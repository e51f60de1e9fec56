//! One allocation, which offers whatever is free, and finding out when further ones would change nothing.

use std::collections::BTreeMap;

use haggle_mesos::proto::{FrameworkId, Offer, OfferId};
use haggle_mesos::{Resources, format_text};

use super::{Allocator, Outstanding, Shares};
use crate::machine::Machine;

impl Allocator {
    /// Offers whatever is free, if an allocation is due. Returns the new offers of each framework.
    pub(crate) fn allocate(&mut self, now: u64) -> BTreeMap<FrameworkId, Vec<Offer>> {
        if self.schedule.as_mut().is_some_and(|schedule| !schedule.poll(now, self.useful_from)) {
            return BTreeMap::new();
        }
        self.useful_from = None;
        // Each entry is a position in `self.recipients`.
        let mut turns: Vec<usize> = (0..)
            .zip(&self.recipients)
            .filter(|(_, to)| !to.is_suppressed)
            .map(|(at, _)| at)
            .collect();
        if turns.is_empty() {
            return BTreeMap::new();
        }
        let mut agents: Vec<usize> = self.positions.values().copied().collect();
        if let Some(schedule) = &mut self.schedule {
            schedule.shuffle(&mut agents);
        }

        // What is on offer counts towards a role's share for the rest of this allocation.
        let mut shares = self.shares.clone();
        let mut offers = vec![Vec::new(); self.recipients.len()];
        for agent in agents {
            let has_rivals = turns.len() > 1;
            if has_rivals {
                self.sort_turns(&mut turns, agent, &shares);
            }
            let mut first_pick = None;
            for &turn in &turns {
                if let Some(offer) = self.make_offer(now, agent, turn)
                    && let Some(offers) = offers.get_mut(turn)
                {
                    first_pick.get_or_insert(turn);
                    if has_rivals {
                        shares.charge(&offer.resources);
                    }
                    offers.push(offer);
                }
            }
            if let Some(recipient) = first_pick.and_then(|turn| self.recipients.get(turn))
                && let Some(last_turn) = self.last_turns.get_mut(agent)
            {
                *last_turn = Some(recipient.framework.clone());
            }
        }

        let mut by_framework = BTreeMap::<FrameworkId, Vec<Offer>>::new();
        for (recipient, mut offers) in self.recipients.iter().zip(offers) {
            if let Some(earlier) = by_framework.get_mut(&recipient.framework) {
                earlier.append(&mut offers);
            } else if !offers.is_empty() {
                by_framework.insert(recipient.framework.clone(), offers);
            }
        }
        by_framework
    }

    /// Whether each role that takes offers has refused all that it could be offered, since it last revived.
    pub(crate) fn is_everything_refused(&mut self) -> bool {
        for recipient in self.recipients.iter_mut().filter(|recipient| !recipient.is_suppressed) {
            for (agent, machine) in self.machines.iter().enumerate() {
                if let Some((open, _)) = offerable(machine, &recipient.role)
                    && recipient.filters.covering(agent, &open).is_none()
                {
                    return false;
                }
            }
        }
        true
    }

    /// Renews each filter as often as it would expire before `until`, as if the same resources were offered
    /// and refused for as long each time. Returns how many offers that saves.
    pub(crate) fn skip_repeated_offers(&mut self, now: u64, until: u64) -> u64 {
        let Some(schedule) = &self.schedule else { return 0 };
        let mut skipped = 0_u64;
        for recipient in self.recipients.iter_mut().filter(|recipient| !recipient.is_suppressed) {
            for (agent, machine) in self.machines.iter().enumerate() {
                if let Some((open, _)) = offerable(machine, &recipient.role)
                    && let Some(filter) = recipient.filters.covering(agent, &open)
                {
                    let period = schedule.offer_period(filter.lifetime);
                    let expiry = filter.until.max(now);
                    let times = until.saturating_sub(expiry) / period;
                    if times > 0 {
                        filter.until = expiry + times * period;
                        skipped = skipped.saturating_add(times);
                    }
                }
            }
        }
        skipped
    }

    /// Puts the recipients in the order in which they are offered `agent`.
    fn sort_turns(&self, turns: &mut [usize], agent: usize, shares: &Shares) {
        if self.schedule.is_some() {
            let share =
                |turn: usize| self.recipients.get(turn).map_or(0.0, |to| shares.of(&to.role));
            turns.sort_by(|&one, &other| share(one).total_cmp(&share(other)).then(one.cmp(&other)));
        } else {
            // The frameworks that follow the one that had the last turn go first.
            let last_turn = self.last_turns.get(agent).and_then(Option::as_ref);
            let framework = |turn: usize| self.recipients.get(turn).map(|to| &to.framework);
            turns.sort_by_key(|&turn| (framework(turn) <= last_turn, turn));
        }
    }

    /// Offers the recipient at `turn` what it may use of `agent`, unless that is too little or is filtered.
    fn make_offer(&mut self, now: u64, agent: usize, turn: usize) -> Option<Offer> {
        let machine = self.machines.get_mut(agent)?;
        let recipient = self.recipients.get_mut(turn)?;
        let (resources, rest) = offerable(machine, &recipient.role)?;
        if let Some(filter) = recipient.filters.covering(agent, &resources)
            && filter.until > now
        {
            self.useful_from = Some(filter.until.min(self.useful_from.unwrap_or(u64::MAX)));
            return None;
        }

        let id = OfferId { value: format_text!("offer-{}", self.offer_count) };
        self.offer_count += 1;
        machine.free = rest;
        let offer = machine.offer_of(id.clone(), &recipient.role, &resources);
        let (framework, role) = (recipient.framework.clone(), recipient.role.clone());
        self.outstanding.insert(id, Outstanding { framework, role, agent, resources });
        Some(offer)
    }
}

/// The free resources of `machine` that `role` could be offered, and the rest. `None` if the agent is out of
/// service, or the offer would be too small.
fn offerable(machine: &Machine, role: &str) -> Option<(Resources, Resources)> {
    let (open, rest) = machine.split_for(role);
    (machine.is_in_service() && is_allocatable(&open)).then_some((open, rest))
}

/// Whether `resources` are enough for Mesos to make an offer of them.
fn is_allocatable(resources: &Resources) -> bool {
    let (mut cpus, mut mem) = (0.0, 0.0);
    for resource in resources.resources() {
        let amount = resource.scalar.map_or(0.0, |scalar| scalar.value);
        match resource.name.as_str() {
            "cpus" => cpus += amount,
            "mem" => mem += amount,
            _ => {}
        }
    }
    haggle_mesos::is_enough_to_offer(cpus, mem)
}
