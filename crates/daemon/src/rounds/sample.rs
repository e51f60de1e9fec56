//! A few recent offers, on which a policy that has faulted can be probed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_model::Timestamp;

/// How many agents are in the sample.
const SIZE: usize = 9;
/// After how long without an offer an agent leaves the sample.
const MAX_AGE: Duration = Duration::from_secs(1800);

/// The latest offer of each of a few agents. The sample holds the agents whose ids hash lowest, so an
/// agent that makes many offers is no likelier to be in it.
#[derive(Default)]
pub(super) struct OfferSample {
    hasher: RandomState,
    /// The offers, by the hash of their agent's id.
    offers: BTreeMap<u64, SampledOffer>,
}

struct SampledOffer {
    offer: Offer,
    seen_at: Timestamp,
}

impl OfferSample {
    /// Keeps those of a round's `offers` whose agents belong in the sample.
    pub(super) fn consider<'a>(&mut self, now: Timestamp, offers: impl Iterator<Item = &'a Offer>) {
        self.offers.retain(|_, sampled| now.since(sampled.seen_at) < MAX_AGE);
        for offer in offers {
            let hash = self.hasher.hash_one(&offer.agent().id);
            let highest = self.offers.keys().next_back();
            if self.offers.len() < SIZE || highest.is_some_and(|&highest| hash <= highest) {
                self.offers.insert(hash, SampledOffer { offer: offer.clone(), seen_at: now });
            }
            if self.offers.len() > SIZE {
                self.offers.pop_last();
            }
        }
    }

    pub(super) fn offers(&self) -> Vec<Offer> {
        self.offers.values().map(|sampled| sampled.offer.clone()).collect()
    }
}
