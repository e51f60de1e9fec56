//! Running the chain of constraint policies over some offers.

use haggle_mesos::Offer;
use haggle_model::policy::{ConfiguredPolicy, Interest, Stage};
use haggle_model::{OnFault, earliest, impossible};

use super::bindings::ConstraintBinding;
use super::counts::TaskCounts;
use super::offer_state::OfferStates;
use super::{PendingJob, Round};
use crate::reason::Cause;
use crate::runner::Verdict;

/// An offer that has passed the constraints.
#[derive(Clone, Copy)]
pub(super) struct ScoredOffer {
    pub(super) position: usize,
    /// The weighted sum of the policies' scores. Higher is better.
    pub(super) score: f64,
}

impl Round<'_> {
    /// Asks the constraints whether `pending` may run on the offers at `positions`. Returns those that
    /// pass, in the same order, and calls `on_reject` with the position and cause of each other.
    ///
    /// Each policy is asked only about the offers that the policies before it have passed.
    pub(super) fn filter_and_score(
        &mut self,
        constraints: &[Option<ConstraintBinding>],
        pending: &PendingJob,
        mut positions: Vec<usize>,
        mut on_reject: impl FnMut(usize, &Cause),
    ) -> Vec<ScoredOffer> {
        let mut passed: Vec<ScoredOffer> =
            positions.iter().map(|&position| ScoredOffer { position, score: 0.0 }).collect();
        if !self.use_shortcuts {
            self.counts.forget();
        }

        for (runner, binding) in self.runners.chain(Stage::Constraint).zip(constraints) {
            let Some(ConstraintBinding { job, scores, ref interest }) = *binding else { continue };
            if interest.projection.totals {
                passed.retain(|candidate| {
                    let result = runner.require_totals(true, self.context, candidate.position);
                    result.inspect_err(|cause| on_reject(candidate.position, cause)).is_ok()
                });
                positions = passed.iter().map(|candidate| candidate.position).collect();
            }
            let policy = runner.policy.clone();
            let mut candidates = passed.into_iter();
            passed = Vec::with_capacity(positions.len());
            let on_verdict = |verdict: &Verdict| {
                let Some(mut candidate) = candidates.next() else {
                    return impossible!("a constraint has more verdicts than candidates");
                };
                match verdict {
                    Verdict::Fit(score) => {
                        candidate.score += weighted_score(&policy, scores, *score)
                    }
                    Verdict::Unfit(Cause::Constraint(_)) if policy.soft => {}
                    Verdict::Unfit(Cause::Fault(_)) if self.on_fault == OnFault::Open => {}
                    Verdict::Unfit(cause) => return on_reject(candidate.position, cause),
                }
                passed.push(candidate);
            };
            let offers = self.context.offers;
            let rows = row_writer(interest, pending, offers, &self.offer_states, &mut self.counts);
            let valid_until =
                runner.verdicts(job, self.context, pending.tasks(), &positions, rows, on_verdict);
            self.valid_until = earliest(self.valid_until, valid_until);
            positions.clear();
            positions.extend(passed.iter().map(|candidate| candidate.position));
        }
        passed
    }
}

/// A function that appends an offer's free amounts and counts to a row, as `interest` asks for them. It
/// takes the offer's position.
pub(super) fn row_writer(
    interest: &Interest,
    pending: &PendingJob,
    offers: &[Offer],
    offer_states: &OfferStates<'_>,
    counts: &mut TaskCounts,
) -> impl FnMut(usize, &mut Vec<u64>) {
    let groupings: Vec<_> =
        interest.counts.iter().map(|count| counts.update(&count.by, pending)).collect();
    move |position, row| {
        offer_states.add_free(position, interest, &pending.job, row);
        for (count, &grouping) in interest.counts.iter().zip(&groupings) {
            let group = counts.group_at(grouping, offers, position);
            row.push(counts.value(count, group));
        }
    }
}

/// What a pass with `score` adds to an offer's score. `scores` says whether the policy's scores count.
#[inline]
pub(super) fn weighted_score(policy: &ConfiguredPolicy, scores: bool, score: f64) -> f64 {
    // A soft constraint rejects nothing. Instead, passing it scores 1.
    let bonus = if policy.soft { 1.0 } else { 0.0 };
    policy.weight * (bonus + if scores { score } else { 0.0 })
}
