//! The offers that a group could use, by score, kept from one task to the next.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use foldhash::HashMap;

#[derive(Default)]
pub(super) struct Ranking {
    /// The best first, and among equals the first offer first.
    order: BTreeSet<(Score, usize)>,
    scores: HashMap<usize, Score>,
    /// Offers that have changed, and must be judged again.
    unsettled: Vec<usize>,
}

/// Higher sorts first.
#[derive(Clone, Copy)]
struct Score(f64);

impl Ranking {
    pub(super) fn unsettle(&mut self, position: usize) {
        self.remove(position);
        self.unsettled.push(position);
    }

    pub(super) fn take_unsettled(&mut self) -> Vec<usize> {
        let mut positions = std::mem::take(&mut self.unsettled);
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    pub(super) fn add(&mut self, candidates: Vec<(usize, f64)>) {
        let ranked = candidates.iter().map(|&(position, score)| (Score(score), position));
        match self.order.is_empty() {
            true => self.order = ranked.collect(),
            false => self.order.extend(ranked),
        }
        self.scores
            .extend(candidates.into_iter().map(|(position, score)| (position, Score(score))));
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.scores
            .remove(&position)
            .into_iter()
            .for_each(|score| _ = self.order.remove(&(score, position)));
    }

    /// Of the offers with the best score, the first from `next` on, or else the first.
    pub(super) fn best(&self, next: usize) -> Option<usize> {
        let &(score, first) = self.order.first()?;
        Some(self.order.range((score, next)..=(score, usize::MAX)).next().map_or(first, |it| it.1))
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Score {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Score {}
