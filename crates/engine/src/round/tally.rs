//! Counting agents rather than offers. An agent can have an offer in each of several roles.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use haggle_mesos::{Agent, Offer};
use haggle_model::Need;

use crate::pending_reasons::{Nearness, PendingReasons, nearness, progress};
use crate::reason::Cause;

/// For each offer whose agent has several in the round: the position of the first of them.
pub(super) struct Repeats(Vec<Option<usize>>);

impl Repeats {
    pub(super) fn of(offers: &[Offer]) -> Self {
        let mut firsts = HashMap::with_capacity(offers.len());
        let mut repeats = vec![None; offers.len()];
        for (position, offer) in offers.iter().enumerate() {
            let first = *firsts.entry(&offer.agent().id).or_insert(position);
            if let Ok([earlier, this]) = repeats.get_disjoint_mut([first, position]) {
                *earlier = Some(first);
                *this = Some(first);
            }
        }
        Self(repeats)
    }
}

/// Builds one job's [`PendingReasons`], in which an agent is charged to its offer that came nearest to fitting.
pub(super) struct Tally<'a> {
    repeats: &'a Repeats,
    needs: &'a [Need],
    pending_reasons: PendingReasons,
    /// The nearest miss so far of each agent that has several offers, by the position of its first.
    nearest: BTreeMap<usize, (&'a Arc<Agent>, Cause)>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(repeats: &'a Repeats, needs: &'a [Need]) -> Self {
        Self {
            repeats,
            needs,
            pending_reasons: PendingReasons::default(),
            nearest: BTreeMap::new(),
        }
    }

    /// Notes that `cause` keeps the job off the offer at `position`, which is from `agent`.
    #[inline]
    pub(super) fn add(&mut self, position: usize, agent: &'a Arc<Agent>, cause: &Cause) {
        let Some(&Some(first)) = self.repeats.0.get(position) else {
            self.pending_reasons.record(cause, agent);
            return;
        };
        let known = self.nearest.get(&first);
        if known.is_none_or(|(_, known)| self.rank(cause) > self.rank(known)) {
            self.nearest.insert(first, (agent, cause.clone()));
        }
    }

    pub(super) fn finish(mut self) -> PendingReasons {
        for (agent, cause) in self.nearest.values() {
            self.pending_reasons.record(cause, agent);
        }
        self.pending_reasons
    }

    /// Higher is nearer to fitting. Needs are checked in order, so an offer that is short of a later
    /// need has met the earlier ones.
    fn rank(&self, cause: &Cause) -> (u8, Option<usize>, Nearness) {
        let needs_met = match cause {
            Cause::Resources(shortage) => {
                self.needs.iter().position(|need| need.name == shortage.need.name)
            }
            _ => None,
        };
        (progress(cause), needs_met, nearness(cause))
    }
}
