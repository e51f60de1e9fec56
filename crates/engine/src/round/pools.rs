//! The reservation policies' own part of a round, which comes before any job's: reviewing what they
//! hold, and reserving what they want more of.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::AgentId;
use haggle_model::policy::{Appetite, Opening, Stage, Trim, Volume};
use haggle_model::{Caps, HoldingId, JobId, Need, Quantities, Span, Timestamp, Want, earliest};
use haggle_resources::Scalar;

use super::Round;
use crate::runner::{Carving, HoldingInfo, SliceQuestion};
use crate::verify::{Access, ResourceRequest, Verified};

/// How long after a fault a policy's holdings are reviewed again. Until then they stay as they are.
const REVIEW_RETRY: Duration = Duration::from_secs(5);

/// The reservations as a round finds them.
#[derive(Clone, Debug, Default)]
pub struct HoldingsSnapshot {
    /// The holdings. Empty if no policy will be shown them in this round.
    pub held: Vec<HoldingInfo>,
    /// What each policy, by name, wants more of.
    pub appetites: Vec<(Arc<str>, Appetite)>,
    /// Whether the policies are to review their holdings in this round.
    pub review_due: bool,
    /// Whether launching is paused, which stops reserving too.
    pub paused: bool,
    /// The roles that haggle has subscribed with, or none for any.
    pub roles: Vec<String>,
    /// The master's region, if there is one and what is reserved for no job must stay in it.
    pub region: Option<Arc<str>>,
}

/// What the policies made of their holdings.
#[derive(Debug, Default)]
pub(crate) struct Review {
    pub(crate) trims: Vec<(HoldingId, Quantities)>,
    pub(crate) appetites: Vec<(Arc<str>, Appetite)>,
    pub(crate) valid_until: Option<Timestamp>,
}

/// A new holding.
#[derive(Debug)]
pub(crate) struct Proposal {
    /// The offer's position.
    pub(crate) offer: usize,
    pub(crate) policy: Arc<str>,
    pub(crate) tenant: Option<(JobId, u32)>,
    pub(crate) slices: Verified,
    /// Its volume, and the position of the slice that this is made of.
    pub(crate) volume: Option<(usize, Volume)>,
}

impl Round<'_> {
    pub(super) fn review(&mut self, holdings: &mut HoldingsSnapshot) -> Review {
        let mut review = Review::default();
        for runner in self.planner.stage(Stage::Reservation) {
            let policy = runner.policy.name.clone();
            let mut own: Vec<&mut HoldingInfo> = holdings
                .held
                .iter_mut()
                .filter(|it| it.policy == policy && !it.has_failed)
                .collect();
            if own.is_empty() && runner.policy.is_opt_in() {
                continue;
            }
            let Ok(result) = runner.review(self.context.now, &own, &holdings.roles) else {
                review
                    .appetites
                    .extend(holdings.appetites.iter().filter(|it| it.0 == policy).cloned());
                review.valid_until =
                    earliest(review.valid_until, Some(self.context.now + REVIEW_RETRY));
                continue;
            };
            for Trim { holding: position, keep } in result.trims {
                let Some(held) = own.get_mut(position) else { continue };
                let before = held.keeps.clone();
                held.keeps.iter_mut().for_each(|(name, it)| {
                    *it = (*it).min(keep.get(name).copied().unwrap_or_default())
                });
                review.trims.extend((held.keeps != before).then_some((held.id, keep)));
            }
            review.appetites.extend(result.appetites.into_iter().map(|it| (policy.clone(), it)));
            let soonest = self.context.now + Duration::from_secs(1);
            review.valid_until =
                earliest(review.valid_until, result.valid_until.map(|end| end.max(soonest)));
        }
        holdings.appetites.clone_from(&review.appetites);
        review
    }

    /// Shows each offer to the policies that have an appetite in its role.
    pub(super) fn fill_pools(&mut self, holdings: &HoldingsSnapshot) {
        for (policy, Appetite { role, resources }) in
            holdings.appetites.iter().filter(|it| !holdings.paused && &*it.1.role != "*")
        {
            let Some(runner) =
                self.planner.stage(Stage::Reservation).find(|it| it.policy.name == *policy)
            else {
                continue;
            };
            let any_amount =
                Want::Scalar(Span { least: Scalar::ZERO, most: Scalar::MAX, step: Scalar::LEAST });
            let needs: Vec<Need> =
                resources.iter().map(|name| Need::new(name, any_amount.clone())).collect();
            let request = ResourceRequest {
                needs: &needs,
                revocable: false,
                remaining_caps: Caps::default(),
                executor: &[],
                access: Access::Unreserved,
            };
            let mut sums = Sums::default();
            let mut retry_at = Vec::new();
            for held in holdings
                .held
                .iter()
                .filter(|it| it.policy == *policy && it.role == *role && it.tenant.is_none())
            {
                sums.add(
                    &held.agent.id,
                    held.reachable,
                    held.keeps.iter().map(|(name, &amount)| (&**name, amount)),
                );
                retry_at.extend(held.has_failed.then_some(&held.agent.id));
            }

            for (position, state) in self.offer_states.iter_mut().enumerate() {
                let (offer, agent) = (state.offer, &state.offer.agent().id);
                let is_remote =
                    holdings.region.as_ref().is_some_and(|region| offer.agent().is_outside(region));
                if offer.role() != Some(role) || is_remote || retry_at.contains(&agent) {
                    continue;
                }
                let held_here = sums.by_agent.get(agent).cloned().unwrap_or_default();
                let opening =
                    Opening { applicant: None, held_here: &held_here, held_in_all: &sums.in_all };
                match runner.reserve(
                    opening,
                    self.context,
                    SliceQuestion { request: &request, offer, position, available: state.left() },
                ) {
                    Ok(Carving { slices, left }) if !slices.slices().is_empty() => {
                        state.leave(left);
                        let taken = slices.slices().iter().filter_map(|it| {
                            Some((&*offer.resources().get(it.index)?.name, it.amount.scalar()))
                        });
                        sums.add(agent, true, taken);
                        self.proposals.push(Proposal {
                            offer: position,
                            policy: policy.clone(),
                            tenant: None,
                            slices,
                            volume: None,
                        });
                    }
                    Ok(_) => {}
                    Err(cause) => state.note(None, &cause),
                }
            }
        }
    }
}

#[derive(Default)]
struct Sums<'a> {
    by_agent: HashMap<&'a AgentId, Quantities>,
    in_all: Quantities,
}

impl<'a> Sums<'a> {
    fn add<'n>(
        &mut self,
        agent: &'a AgentId,
        reachable: bool,
        amounts: impl Iterator<Item = (&'n str, Scalar)>,
    ) {
        for (name, amount) in amounts {
            *self.by_agent.entry(agent).or_default().entry(name.to_owned()).or_default() += amount;
            *self.in_all.entry(name.to_owned()).or_default() +=
                if reachable { amount } else { Scalar::ZERO };
        }
    }
}
