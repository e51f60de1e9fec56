//! A compact list of the causes that keep one job off a round's offers.

use std::sync::Arc;

use haggle_model::{JobName, impossible};

use crate::reason::{Cause, Reason};

/// How many of the most recent causes are searched for an equal one.
const SEARCH_DEPTH: usize = 8;

/// What keeps one job off each offer. Thousands of offers often share a few causes, so they share
/// their reasons too.
pub(super) struct Rejections {
    job: JobName,
    reasons: Vec<Arc<Reason>>,
    /// For each offer, the index of its reason in `reasons`.
    by_offer: Vec<Option<u32>>,
}

impl Rejections {
    /// No offer is rejected yet.
    pub(super) fn new(job: &JobName, offer_count: usize) -> Self {
        Self { job: job.clone(), reasons: Vec::new(), by_offer: vec![None; offer_count] }
    }

    /// Every offer is rejected, with the cause that `cause_at` gives for its position.
    pub(super) fn of_all<'a>(
        job: &JobName,
        offer_count: usize,
        cause_at: impl Fn(usize) -> &'a Cause,
    ) -> Self {
        let mut rejections = Self::new(job, offer_count);
        for position in 0..offer_count {
            rejections.set(position, cause_at(position));
        }
        rejections
    }

    #[inline]
    pub(super) fn set(&mut self, position: usize, cause: &Cause) {
        let mut recent = self.reasons.iter().enumerate().rev().take(SEARCH_DEPTH);
        let index = match recent.find(|(_, known)| is_same_cause(&known.cause, cause)) {
            Some((index, _)) => index,
            None => {
                self.reasons.push(cause.clone().about(&self.job));
                self.reasons.len() - 1
            }
        };
        match self.by_offer.get_mut(position) {
            Some(slot) => *slot = Some(index as u32),
            None => impossible!("the round has no offer at position {position}"),
        }
    }

    /// The reason for each offer, in order.
    pub(super) fn iter(&self) -> impl Iterator<Item = Option<&Arc<Reason>>> {
        self.by_offer.iter().map(|&index| self.reasons.get(index? as usize))
    }
}

/// Whether two causes are equal. For speed, constraints' messages are compared by address, so equal
/// texts may count as different.
fn is_same_cause(one: &Cause, other: &Cause) -> bool {
    match (one, other) {
        (Cause::Constraint(one), Cause::Constraint(other)) => one.is_same(other),
        _ => one == other,
    }
}
