//! The second half of step 4 of a round: asking the decline policy for how long each offer is refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use haggle_model::policy::{
    AgentHandle, DeclineRequest, JobHandle, Obstacles, PolicyMessage, Stage, Waiter,
};

use super::{Decline, Round};
use crate::reason::{Cause, Reason};

/// For how long an offer is refused after a policy's fault.
pub(super) const FAULT_REFUSAL: Duration = Duration::from_secs(5);

/// What has kept the round's jobs off its offers.
pub(super) struct OfferExplanations {
    /// For each offer, the reason to report. `None` means that nothing kept any job off it.
    pub(super) reasons: Vec<Option<Arc<Reason>>>,
    pub(super) obstacles: ObstaclesByJob,
}

/// The obstacles that jobs have met, by the job's handle with the decline policy. Jobs that look alike
/// to that policy share a handle, so this stays small however many jobs wait.
pub(super) type ObstaclesByJob = BTreeMap<JobHandle, OffersByObstacles>;

/// For each combination of obstacles, the positions of the offers on which a job has met it.
#[derive(Default)]
pub(super) struct OffersByObstacles {
    /// Indexed by the combination's bits. A combination that has not been met has a set of length 0.
    offers: Vec<FixedBitSet>,
}

impl Round<'_> {
    /// Gives each offer its reason and its refusal. The decline policy is asked once for each distinct
    /// question, and not at all about an offer whose reason is a fault or a deferred job.
    pub(super) fn answer_offers(
        &mut self,
        explanations: OfferExplanations,
        streaks: &[u32],
    ) -> Vec<Decline> {
        let OfferExplanations { reasons, obstacles } = explanations;
        let runner = self.runners.only(Stage::Decline);
        let projection = runner.default_projection();

        // Every waiter of the round, with the offers that it is a waiter for.
        let mut waiters = Vec::new();
        for (&job, by_obstacles) in &obstacles {
            for (obstacles, offers) in by_obstacles.iter() {
                waiters.push((Waiter { job, obstacles }, offers));
            }
        }

        let mut refusals =
            HashMap::<DeclineRequest, Result<Option<Duration>, PolicyMessage>>::default();
        // One request is filled in again for each offer, so that only a new question allocates.
        let mut request = DeclineRequest {
            agent: AgentHandle(0),
            leftover: false,
            streak: 0,
            waiters: Vec::new(),
            requested: None,
        };
        let mut ask = |position: usize, leftover: bool, streak: u32| {
            request.agent = runner.agent_handle_at(projection.clone()?, self.context, position);
            request.leftover = leftover;
            request.streak = streak;
            request.waiters.clear();
            for &(waiter, offers) in &waiters {
                if offers.contains(position) {
                    request.waiters.push(waiter);
                }
            }
            if let Some(refusal) = refusals.get(&request) {
                return refusal.clone();
            }
            let refusal = runner.refuse(self.context.now, &request);
            refusals.insert(request.clone(), refusal.clone());
            refusal
        };

        let no_work = Arc::<Reason>::from(Cause::NoWork);
        let rows = self.offer_states.iter().zip(reasons).zip(streaks);
        let declines = rows.enumerate().map(|(position, ((state, reason), &streak))| {
            let reason = reason.unwrap_or_else(|| no_work.clone());
            match reason.cause {
                Cause::Fault(_) => return Decline { reason, refusal: Some(FAULT_REFUSAL) },
                Cause::Deferred => return Decline { reason, refusal: Some(Duration::ZERO) },
                _ => {}
            }
            match ask(position, state.is_used(), streak) {
                Ok(refusal) => Decline { reason, refusal },
                Err(message) => {
                    Decline { reason: Cause::Fault(message).into(), refusal: Some(FAULT_REFUSAL) }
                }
            }
        });
        declines.collect()
    }
}

impl OffersByObstacles {
    /// Records that the job has met `obstacles` on the offer at `position`.
    pub(super) fn insert(&mut self, obstacles: Obstacles, position: usize, offer_count: usize) {
        let index = usize::from(obstacles.bits());
        if self.offers.len() <= index {
            self.offers.resize_with(index + 1, FixedBitSet::new);
        }
        if let Some(offers) = self.offers.get_mut(index) {
            offers.grow(offer_count);
            offers.insert(position);
        }
    }

    /// The combinations that have been met, each with its offers.
    fn iter(&self) -> impl Iterator<Item = (Obstacles, &FixedBitSet)> {
        let met = (0..).zip(&self.offers).filter(|(_, offers)| !offers.is_empty());
        met.map(|(bits, offers)| (Obstacles::from_bits_retain(bits), offers))
    }
}
