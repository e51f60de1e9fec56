//! A framework's unanswered offers, and when they next need a round.
//!
//! An offer is *unseen* from when the master makes it until a round decides on it. If the framework
//! is then given the offer, it is *shown* until the framework answers or the offer is rescinded.

use std::mem;
use std::time::Duration;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use haggle_mesos::proto::{AgentId, ExecutorId, OfferId};
use haggle_mesos::{Offer, Raw};
use haggle_model::{Amounts, Timestamp, Usage, earliest};
use indexmap::IndexMap;

use crate::round::{FilterKind, VisibleOffer};

/// For how long an unseen offer may wait for room under the caps. The framework makes room when it
/// answers the offers that it holds.
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

/// The offers that the master has made to one framework, and that have not been answered.
#[derive(Default)]
pub(super) struct OfferTable {
    /// The offers that the framework has not seen, in the master's order.
    unseen: IndexMap<OfferId, UnseenOffer, RandomState>,
    /// The offers that the framework holds.
    shown: IndexMap<OfferId, ShownOffer, RandomState>,
    /// The last OFFERS event without its offers. Offers are shown in a copy of it, which keeps any
    /// fields that haggle does not know.
    pub(super) envelope: Option<Raw>,
    /// Whether another round may decide differently on an unseen offer than the last one did.
    needs_refilter: bool,
    /// When the shown offers must be checked against the policies again.
    next_recheck: Option<Timestamp>,
}

/// An offer as the master made it.
pub(super) struct ReceivedOffer {
    pub(super) offer: Offer,
    /// The framework's executors on the offer's agent, as the offer lists them.
    pub(super) executors: Vec<ExecutorId>,
    /// How many offers in a row from the same agent went unused before this one.
    pub(super) streak: u32,
}

/// An offer that the framework has not seen.
pub(super) struct UnseenOffer {
    pub(super) received: ReceivedOffer,
    /// The offer as the master encoded it.
    pub(super) raw: Raw,
    readiness: Readiness,
}

/// Whether an unseen offer can go into a round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readiness {
    /// The reservation manager is to see the offer first, or is looking at it.
    AwaitsReservations,
    /// The offer can go into a round, and can wait for room under the caps until `overdue`.
    Ready { overdue: Timestamp },
}

/// An offer that the framework holds.
pub(super) struct ShownOffer {
    pub(super) received: ReceivedOffer,
    /// The part of the offer that the framework was shown.
    pub(super) visible: VisibleOffer,
    /// What that part counts against the framework's queue.
    amounts: Amounts,
    /// When the framework was shown the offer.
    pub(super) since: Timestamp,
}

impl OfferTable {
    pub(super) fn add_unseen(&mut self, received: ReceivedOffer, raw: Raw, readiness: Readiness) {
        self.unseen.insert(received.offer.id().clone(), UnseenOffer { received, raw, readiness });
    }

    pub(super) fn add_shown(
        &mut self,
        now: Timestamp,
        received: ReceivedOffer,
        visible: VisibleOffer,
    ) {
        let id = received.offer.id().clone();
        let amounts = visible.amounts(&received.offer);
        self.shown.insert(id, ShownOffer { received, visible, amounts, since: now });
    }

    /// Removes an offer, unseen or shown. That may make room under the caps for an unseen one.
    pub(super) fn remove(&mut self, id: &OfferId) {
        self.needs_refilter = true;
        self.unseen.shift_remove(id);
        self.shown.swap_remove(id);
    }

    /// Removes every offer, and gives the ids of those that the framework holds.
    pub(super) fn clear(&mut self) -> Vec<OfferId> {
        self.unseen.clear();
        mem::take(&mut self.shown).into_keys().collect()
    }

    /// Takes out the unseen offers with these ids.
    pub(super) fn take_unseen(&mut self, ids: &HashSet<OfferId>) -> HashMap<OfferId, UnseenOffer> {
        self.unseen.extract_if(.., |id, _| ids.contains(id)).collect()
    }

    /// Removes every unseen offer, and gives their ids.
    pub(super) fn clear_unseen(&mut self) -> Vec<OfferId> {
        mem::take(&mut self.unseen).into_keys().collect()
    }

    pub(super) fn is_unseen(&self, id: &OfferId) -> bool {
        self.unseen.contains_key(id)
    }

    pub(super) fn shown(&self, id: &OfferId) -> Option<&ShownOffer> {
        self.shown.get(id)
    }

    pub(super) fn all_shown(&self) -> impl ExactSizeIterator<Item = &ShownOffer> {
        self.shown.values()
    }

    /// The sum of what the framework was shown of the offers that it holds.
    pub(super) fn outstanding(&self) -> Usage {
        self.shown.values().map(|shown| shown.visible.usage).sum()
    }

    /// The same as [`Self::outstanding`], for every scalar resource.
    pub(super) fn outstanding_amounts(&self) -> Amounts {
        self.shown.values().map(|shown| &shown.amounts).sum()
    }

    /// Whether the unseen offer with this id may wait for room a little longer.
    pub(super) fn may_wait(&self, now: Timestamp, id: &OfferId) -> bool {
        let readiness = self.unseen.get(id).map(|unseen| unseen.readiness);
        matches!(readiness, Some(Readiness::Ready { overdue }) if now < overdue)
    }

    /// How many offers in a row from the same agent went unused before the offer with this id.
    pub(super) fn streak(&self, id: &OfferId) -> u32 {
        match self.unseen.get(id) {
            Some(unseen) => unseen.received.streak,
            None => self.shown.get(id).map_or(0, |shown| shown.received.streak),
        }
    }

    /// The unseen offers that the reservation manager is to see first.
    pub(super) fn awaiting_reservations(&self) -> impl Iterator<Item = &Offer> {
        self.unseen
            .values()
            .filter(|unseen| unseen.readiness == Readiness::AwaitsReservations)
            .map(|unseen| &unseen.received.offer)
    }

    /// Lets an unseen offer go into a round, because the reservation manager has no use for it.
    pub(super) fn mark_ready(&mut self, now: Timestamp, id: &OfferId) {
        if let Some(unseen) = self.unseen.get_mut(id) {
            unseen.readiness = Readiness::ready_from(now);
        }
    }

    /// Takes an executor that has ended off the lists in the offers from its agent.
    pub(super) fn remove_executor(&mut self, agent: &AgentId, executor: &ExecutorId) {
        let unseen = self.unseen.values_mut().map(|unseen| &mut unseen.received);
        let shown = self.shown.values_mut().map(|shown| &mut shown.received);
        for received in unseen.chain(shown) {
            if received.offer.agent().id == *agent {
                received.executors.retain(|id| id != executor);
            }
        }
    }

    /// Notes, on each shown offer that the caps trimmed, that they would now trim less.
    pub(super) fn mark_caps_grown(&mut self) {
        for shown in self.shown.values_mut() {
            shown.visible.cap_has_grown |= shown.visible.capped;
        }
    }

    /// Asks for a round over the unseen offers.
    pub(super) fn request_refilter(&mut self) {
        self.needs_refilter = true;
    }

    /// Asks for a round over the shown offers, at once.
    pub(super) fn request_recheck(&mut self) {
        self.next_recheck = Some(Timestamp::EPOCH);
    }

    /// Asks for a round over the shown offers no later than `time`, if there is one.
    pub(super) fn request_recheck_at(&mut self, time: Option<Timestamp>) {
        self.next_recheck = earliest(self.next_recheck, time);
    }

    /// The kind and the offers of a round over the shown offers, if one is due.
    pub(super) fn poll_recheck(&mut self, now: Timestamp) -> Option<(FilterKind, Vec<Offer>)> {
        self.next_recheck.take_if(|due| *due <= now)?;
        self.needs_refilter = true;
        if self.shown.is_empty() {
            return None;
        }
        let offers = self.shown.values().map(|shown| shown.received.offer.clone()).collect();
        Some((FilterKind::Recheck, offers))
    }

    /// The kind and the offers of a round over the unseen offers, if one is due.
    pub(super) fn poll_unseen(&mut self, now: Timestamp) -> Option<(FilterKind, Vec<Offer>)> {
        let needs_refilter = mem::take(&mut self.needs_refilter);
        let overdue: Vec<bool> = self.ready().map(|(_, overdue)| overdue <= now).collect();
        let is_due = needs_refilter || overdue.contains(&true);
        if overdue.is_empty() || !is_due {
            return None;
        }
        let offers = self.ready().map(|(offer, _)| offer.clone()).collect();
        Some((FilterKind::Show { outstanding: self.outstanding(), overdue }, offers))
    }

    /// When [`Self::poll_recheck`] or [`Self::poll_unseen`] will have a round to give.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        let first_overdue = self.ready().map(|(_, overdue)| overdue).min();
        earliest(first_overdue, self.next_recheck)
    }

    /// The unseen offers that can go into a round, each with the time at which it is overdue.
    fn ready(&self) -> impl Iterator<Item = (&Offer, Timestamp)> {
        self.unseen.values().filter_map(|unseen| match unseen.readiness {
            Readiness::AwaitsReservations => None,
            Readiness::Ready { overdue } => Some((&unseen.received.offer, overdue)),
        })
    }
}

impl Readiness {
    /// The readiness of an offer that can go into a round from `now` on.
    pub(super) fn ready_from(now: Timestamp) -> Self {
        Self::Ready { overdue: now + MAX_WAIT_FOR_ROOM }
    }
}

impl ShownOffer {
    pub(super) fn id(&self) -> &OfferId {
        self.received.offer.id()
    }

    /// The whole offer, including any part that the framework was not shown.
    pub(super) fn offer(&self) -> &Offer {
        &self.received.offer
    }
}
