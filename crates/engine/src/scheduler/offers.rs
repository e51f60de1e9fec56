//! The offers that the scheduler has yet to answer, and the round that is deciding some of them.

use std::mem;

use foldhash::HashSet;
use haggle_mesos::Offer;
use haggle_mesos::proto::OfferId;

use crate::reservations::PoolsVersion;

/// The scheduler's unanswered offers.
#[derive(Default)]
pub(super) struct Offers {
    /// The offers that wait for the next round.
    waiting: Vec<Offer>,
    /// The offers that the master has taken back, among those that wait or are in a round.
    rescinded: HashSet<OfferId>,
    round: Option<RoundUnderWay>,
}

/// What is remembered of a round until its plan comes back.
pub(super) struct RoundUnderWay {
    /// Whether the subscription that the round's offers came on has ended, so that they cannot be
    /// answered.
    pub(super) is_void: bool,
    /// The version of the pools when the round began.
    pub(super) pools_version: PoolsVersion,
}

impl Offers {
    /// Allocates room for `count` more offers.
    pub(super) fn reserve_capacity(&mut self, count: usize) {
        self.waiting.reserve(count);
    }

    pub(super) fn add(&mut self, offer: Offer) {
        self.waiting.push(offer);
    }

    pub(super) fn rescind(&mut self, id: OfferId) {
        self.rescinded.insert(id);
    }

    pub(super) fn is_rescinded(&self, id: &OfferId) -> bool {
        self.rescinded.contains(id)
    }

    /// Drops every offer, because the subscription has ended.
    pub(super) fn void_all(&mut self) {
        self.waiting.clear();
        if let Some(round) = &mut self.round {
            round.is_void = true;
        }
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn is_round_under_way(&self) -> bool {
        self.round.is_some()
    }

    /// Takes the waiting offers that have not been rescinded. No round may be under way.
    pub(super) fn take_waiting(&mut self) -> Vec<Offer> {
        let mut offers = mem::take(&mut self.waiting);
        let rescinded = mem::take(&mut self.rescinded);
        if !rescinded.is_empty() {
            offers.retain(|offer| !rescinded.contains(offer.id()));
        }
        offers
    }

    pub(super) fn begin_round(&mut self, pools_version: PoolsVersion) {
        self.round = Some(RoundUnderWay { is_void: false, pools_version });
    }

    /// Ends the round under way, if there is one.
    pub(super) fn end_round(&mut self) -> Option<RoundUnderWay> {
        self.round.take()
    }
}
