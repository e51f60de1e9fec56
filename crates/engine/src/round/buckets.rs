//! Offers ordered by score, for a job whose every task changes the scores of many offers.
//!
//! A task on a rack changes the score of each offer in that rack. So offers that are sure to have equal
//! scores are kept in one *bucket*, and it is buckets that are scored and ordered.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::constraints::ScoredOffer;
use super::counts::Group;
use super::ranking::Score;

/// The offers of one job's search, in buckets. An offer is known by its position.
///
/// Among equal scores, the first offer from the *cursor* on wins. The cursor goes round the offers
/// without ever starting again from 0: on its second lap, the offer at position `p` is at `p` plus the
/// number of offers.
pub(super) struct Buckets {
    buckets: Vec<Bucket>,
    by_key: HashMap<Vec<u64>, usize>,
    by_position: Vec<Option<usize>>,
    /// The buckets in each group that have any offer.
    by_group: HashMap<Group, BTreeSet<usize>>,
    /// The buckets that have passed the constraints, the best first.
    order: BTreeSet<Entry>,
    /// The buckets that have changed since they were scored, and are out of `order` until then.
    changed: Vec<usize>,
    cursor: usize,
}

struct Bucket {
    positions: BTreeSet<usize>,
    /// The groups that all of the bucket's offers are in.
    groups: Vec<Group>,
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

#[expect(clippy::indexing_slicing, reason = "no bucket is removed, and positions are the round's")]
impl Buckets {
    /// No offer is in a bucket yet, and the cursor is at the position `start`.
    pub(super) fn new(offer_count: usize, start: usize) -> Self {
        Self {
            buckets: Vec::new(),
            by_key: HashMap::default(),
            by_position: vec![None; offer_count],
            by_group: HashMap::default(),
            order: BTreeSet::new(),
            changed: Vec::new(),
            cursor: start,
        }
    }

    /// Puts an offer that is in no bucket in the one with this `key`. Equal keys must have equal `groups`.
    pub(super) fn insert(&mut self, position: usize, key: &[u64], groups: &[Group]) {
        let index = self.by_key.get(key).copied().unwrap_or(self.buckets.len());
        if index == self.buckets.len() {
            self.by_key.insert(key.to_vec(), index);
            let groups = groups.to_vec();
            self.buckets.push(Bucket { positions: BTreeSet::new(), groups, entry: None });
        }
        let bucket = &mut self.buckets[index];
        if bucket.positions.is_empty() {
            for &group in groups {
                self.by_group.entry(group).or_default().insert(index);
            }
        }
        bucket.positions.insert(position);
        self.by_position[position] = Some(index);
        self.mark_changed(index);
    }

    /// Takes an offer out of its bucket, if it is in one.
    pub(super) fn remove(&mut self, position: usize) {
        let Some(index) = self.by_position[position].take() else { return };
        let bucket = &mut self.buckets[index];
        bucket.positions.remove(&position);
        if bucket.positions.is_empty() {
            for group in &bucket.groups {
                self.by_group.entry(*group).or_default().remove(&index);
            }
        }
        if let Some(entry) = bucket.entry {
            self.enter(index, entry.score);
        }
    }

    /// Notes that the buckets in `group` must be scored again.
    pub(super) fn mark_group_changed(&mut self, group: Group) {
        let indices: Vec<usize> =
            self.by_group.get(&group).into_iter().flatten().copied().collect();
        for index in indices {
            self.mark_changed(index);
        }
    }

    /// One offer of each bucket that must be scored again. A bucket stays out of the order until
    /// [`Self::set_score`] is called for its offer.
    pub(super) fn take_changed(&mut self) -> Vec<usize> {
        self.changed.sort_unstable();
        self.changed.dedup();
        let changed = self.changed.drain(..);
        changed.filter_map(|index| self.buckets[index].positions.first().copied()).collect()
    }

    /// Gives all the offers in the bucket of `offer` its score.
    pub(super) fn set_score(&mut self, offer: ScoredOffer) {
        if let Some(index) = self.by_position[offer.position] {
            self.enter(index, Score(offer.score));
        }
    }

    /// The position of an offer with the best score: the first from the cursor on.
    pub(super) fn best(&mut self) -> Option<usize> {
        loop {
            let Entry { score, next, bucket } = *self.order.first()?;
            if next >= self.cursor {
                return Some(next % self.by_position.len());
            }
            self.enter(bucket, score);
        }
    }

    /// Moves the cursor to just after the offer that [`Self::best`] has given.
    pub(super) fn advance(&mut self) {
        if let Some(best) = self.order.first() {
            self.cursor = best.next + 1;
        }
    }

    fn mark_changed(&mut self, index: usize) {
        self.leave(index);
        self.changed.push(index);
    }

    /// Puts a bucket in its place in the order, unless it has no offers.
    fn enter(&mut self, index: usize, score: Score) {
        self.leave(index);
        let bucket = &mut self.buckets[index];
        let offer_count = self.by_position.len();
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
