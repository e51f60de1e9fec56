//! Offers ordered by score, for a job whose every task changes the scores of many offers.
//!
//! A task on a rack changes the score of each offer in that rack, and by the same amount. So the offers
//! that look the same to the constraints with counts are a *family*. Within a family, those to which the
//! other constraints give the same scores are a *bucket*. Only a family's best bucket is scored and ordered.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::constraints::ScoredOffer;
use super::counts::Group;
use super::ranking::Score;

/// How far rounding can move a sum of scores, as a fraction of its terms. It is generous.
const ROUNDING: f64 = 1e-12;

/// The offers of one search, in buckets. An offer is known by its position.
///
/// Among equal scores, the first offer from the *cursor* on wins. The cursor goes round the offers
/// without ever starting again from 0: on its second lap, the offer at position `p` is at `p` plus the
/// number of offers.
pub(super) struct Buckets {
    families: Vec<Family>,
    family_by_inputs: HashMap<Vec<u64>, usize>,
    /// The families in each group that have any offer.
    families_by_group: HashMap<Group, BTreeSet<usize>>,
    buckets: Vec<Bucket>,
    /// The index of each bucket, by the index of its family and the bits of its [`BucketKey::scores`].
    bucket_by_key: HashMap<(usize, Vec<u64>), usize>,
    bucket_by_position: Vec<Option<usize>>,
    /// The buckets that have been scored and have passed the constraints, the best first.
    order: BTreeSet<Entry>,
    /// The families that have changed since they were scored, and are out of `order` until then.
    changed: Vec<usize>,
    /// The buckets that are to be scored because they may tie with the best of their family.
    possible_ties: Vec<usize>,
    cursor: usize,
}

/// What decides an offer's bucket.
#[derive(Default)]
pub(super) struct BucketKey {
    /// All that the constraints with counts see of the offer. A wide count is given as its group.
    pub(super) inputs: Vec<u64>,
    /// The groups of those wide counts.
    pub(super) groups: Vec<Group>,
    /// The weighted score from each of the other constraints.
    pub(super) scores: Vec<f64>,
}

struct Family {
    groups: Vec<Group>,
    /// The buckets that have any offer, by their base scores.
    buckets: BTreeSet<(Score, usize)>,
    /// The buckets that have been put in the order since the family last changed.
    scored: Vec<usize>,
}

struct Bucket {
    family: usize,
    /// The sum of the scores from the constraints that have no counts.
    base: Score,
    positions: BTreeSet<usize>,
    entry: Option<Entry>,
}

/// A bucket's place in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    score: Score,
    /// Where the cursor would next meet one of the bucket's offers. Once the cursor has passed that, the
    /// entry sorts before its equals, and is corrected when it comes first.
    next: usize,
    bucket: usize,
}

#[expect(clippy::indexing_slicing, reason = "nothing is removed, and positions are the round's")]
impl Buckets {
    /// No offer is in a bucket yet.
    pub(super) fn new(offer_count: usize) -> Self {
        Self {
            families: Vec::new(),
            family_by_inputs: HashMap::default(),
            families_by_group: HashMap::default(),
            buckets: Vec::new(),
            bucket_by_key: HashMap::default(),
            bucket_by_position: vec![None; offer_count],
            order: BTreeSet::new(),
            changed: Vec::new(),
            possible_ties: Vec::new(),
            cursor: 0,
        }
    }

    /// Puts an offer that is in no bucket in the one with this `key`.
    pub(super) fn insert(&mut self, position: usize, key: BucketKey) {
        let family = *self.family_by_inputs.entry(key.inputs).or_insert(self.families.len());
        if family == self.families.len() {
            let groups = key.groups;
            self.families.push(Family { groups, buckets: BTreeSet::new(), scored: Vec::new() });
        }
        let base = Score(key.scores.iter().sum());
        let bits = key.scores.into_iter().map(f64::to_bits).collect();
        let bucket = *self.bucket_by_key.entry((family, bits)).or_insert(self.buckets.len());
        if bucket == self.buckets.len() {
            self.buckets.push(Bucket { family, base, positions: BTreeSet::new(), entry: None });
        }

        let Family { groups, buckets, .. } = &mut self.families[family];
        if buckets.is_empty() {
            for &group in &*groups {
                self.families_by_group.entry(group).or_default().insert(family);
            }
        }
        buckets.insert((base, bucket));
        self.buckets[bucket].positions.insert(position);
        self.bucket_by_position[position] = Some(bucket);
        self.mark_changed(family);
    }

    /// Takes an offer out of its bucket, if it is in one.
    pub(super) fn remove(&mut self, position: usize) {
        let Some(bucket) = self.bucket_by_position[position].take() else { return };
        let Bucket { family, base, ref mut positions, entry } = self.buckets[bucket];
        positions.remove(&position);
        if !positions.is_empty() {
            if let Some(entry) = entry {
                self.enter(bucket, entry.score);
            }
            return;
        }

        let Family { groups, buckets, .. } = &mut self.families[family];
        buckets.remove(&(base, bucket));
        if buckets.is_empty() {
            for &group in &*groups {
                self.families_by_group.entry(group).or_default().remove(&family);
            }
        }
        self.mark_changed(family);
    }

    /// Notes that the families in `group` must be scored again.
    pub(super) fn mark_group_changed(&mut self, group: Group) {
        let families = self.families_by_group.get(&group).cloned();
        for family in families.unwrap_or_default() {
            self.mark_changed(family);
        }
    }

    /// One offer of each bucket that must be scored. Call [`Self::set_score`] with those that pass the
    /// constraints, and then this again, until it gives none.
    pub(super) fn take_unscored(&mut self) -> Vec<usize> {
        let mut buckets = std::mem::take(&mut self.possible_ties);
        self.changed.sort_unstable();
        self.changed.dedup();
        for family in self.changed.drain(..) {
            buckets.extend(self.families[family].buckets.first().map(|&(_, bucket)| bucket));
        }
        let first_offer = |bucket: usize| self.buckets[bucket].positions.first().copied();
        buckets.into_iter().filter_map(first_offer).collect()
    }

    /// Gives all the offers in the bucket of `offer` its score.
    pub(super) fn set_score(&mut self, offer: ScoredOffer) {
        let Some(bucket) = self.bucket_by_position[offer.position] else { return };
        self.enter(bucket, Score(offer.score));
        let Bucket { family, base, .. } = self.buckets[bucket];
        let family = &mut self.families[family];
        family.scored.push(bucket);

        // Base scores that differ by very little can give the same sum, or sums in the other order.
        let Score(best) = family.buckets.first().map_or(base, |&(best, _)| best);
        if let Some(&(Score(next), next_bucket)) = family.buckets.range((base, bucket + 1)..).next()
            && best - next <= ROUNDING * (best.abs() + offer.score.abs())
        {
            self.possible_ties.push(next_bucket);
        }
    }

    /// The position of an offer with the best score: the first from `start` on, or else the first.
    pub(super) fn best(&mut self, start: usize) -> Option<usize> {
        let offer_count = self.bucket_by_position.len();
        self.cursor += (start + offer_count - self.cursor.checked_rem(offer_count)?) % offer_count;
        loop {
            let Entry { score, next, bucket } = *self.order.first()?;
            if next >= self.cursor {
                return Some(next % offer_count);
            }
            self.enter(bucket, score);
        }
    }

    fn mark_changed(&mut self, family: usize) {
        while let Some(bucket) = self.families[family].scored.pop() {
            self.leave(bucket);
        }
        self.changed.push(family);
    }

    /// Puts a bucket in its place in the order.
    fn enter(&mut self, index: usize, score: Score) {
        self.leave(index);
        let bucket = &mut self.buckets[index];
        let offer_count = self.bucket_by_position.len();
        let start = self.cursor % offer_count;
        let on_this_lap = bucket.positions.range(start..).next().copied();
        let on_next_lap = || bucket.positions.first().map(|position| position + offer_count);
        if let Some(position) = on_this_lap.or_else(on_next_lap) {
            let entry = Entry { score, next: self.cursor - start + position, bucket: index };
            bucket.entry = Some(entry);
            self.order.insert(entry);
        }
    }

    fn leave(&mut self, index: usize) {
        if let Some(entry) = self.buckets[index].entry.take() {
            self.order.remove(&entry);
        }
    }
}
