//! The offers that a class of jobs could use, ordered by score and kept from one task to the next.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Choice;
use super::constraints::ScoredOffer;

/// Offers by score. An offer is known by its position.
#[derive(Default)]
pub(super) struct Ranking {
    /// Each offer's score and position: the best score first, and among equals the first offer.
    order: BTreeSet<(Score, usize)>,
    /// Each offer's score, by which it is found in `order`.
    scores: HashMap<usize, Score>,
    /// The offers that have changed since they were scored, and are out of the ranking until then.
    changed: Vec<usize>,
}

/// A score that sorts before any lower one.
#[derive(Clone, Copy)]
pub(super) struct Score(pub(super) f64);

impl Ranking {
    pub(super) fn add(&mut self, offers: &[ScoredOffer]) {
        let entries = offers.iter().map(|offer| (Score(offer.score), offer.position));
        if self.order.is_empty() {
            // Building a tree in bulk is faster than inserting into one.
            self.order = entries.collect();
        } else {
            self.order.extend(entries);
        }
        self.scores.extend(offers.iter().map(|offer| (offer.position, Score(offer.score))));
    }

    pub(super) fn remove(&mut self, position: usize) {
        if let Some(score) = self.scores.remove(&position) {
            self.order.remove(&(score, position));
        }
    }

    /// Takes an offer out of the ranking, and notes that it must be scored again.
    pub(super) fn mark_changed(&mut self, position: usize) {
        self.remove(position);
        self.changed.push(position);
    }

    /// The positions that have been marked as changed since the last call, in order.
    pub(super) fn take_changed(&mut self) -> Vec<usize> {
        let mut positions = std::mem::take(&mut self.changed);
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The position of an offer with the best score: the first from `start` on, or else the first.
    pub(super) fn best(&self, start: usize) -> Option<usize> {
        let &(score, first) = self.order.first()?;
        match self.order.range((score, start)..=(score, usize::MAX)).next() {
            Some(&(_, position)) => Some(position),
            None => Some(first),
        }
    }

    /// How the offer at `position` compares with the best of the others.
    pub(super) fn choice(&self, position: usize) -> Choice {
        let other = self.order.iter().find(|&&(_, other)| other != position);
        Choice {
            offer: position,
            score: self.scores.get(&position).map(|&Score(score)| score),
            runner_up: other.map(|&(Score(score), other)| (other, score)),
        }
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
