//! What a round has left of each of its offers.

use std::sync::Arc;

use haggle_mesos::{Offer, Totals};
use haggle_model::policy::Interest;
use haggle_model::{Amounts, JobName, JobSpec, TENANT_LABEL, impossible, is_interchangeable};
use haggle_resources::{Amount, Remainder, Scalar, Slice};

use crate::reason::{Cause, Reason};
use crate::shortage::Shortage;
use crate::verify::ResourceRequest;

/// The state of each of a round's offers, by position.
pub(super) struct OfferStates<'a>(Vec<OfferState<'a>>);

/// An offer, and what the round has left of it.
pub(super) struct OfferState<'a> {
    pub(super) offer: &'a Offer,
    /// `None` until something is taken from the offer.
    left: Option<Remainder>,
    /// Whether a task or a holding has taken anything.
    is_used: bool,
    /// A job for which part of the offer is withheld, because it has a claim on the agent.
    pub(super) kept_for: Option<JobName>,
    /// The sums of what is left, whatever its role or kind. They show quickly that a task cannot fit.
    totals: Totals,
    /// A copy of [`Offer::is_plain`], so that a search need not follow the pointer to the offer.
    pub(super) is_plain: bool,
    /// The first fault of a policy about this offer. It is the offer's reason even if the job then
    /// finds a place elsewhere.
    pub(super) fault: Option<Arc<Reason>>,
}

impl<'a> OfferStates<'a> {
    pub(super) fn new(offers: &'a [Offer]) -> Self {
        Self(offers.iter().map(OfferState::new).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The state at `position`. Only a bug leads to an error, which has then been reported.
    #[inline]
    pub(super) fn get(&self, position: usize) -> Result<&OfferState<'a>, Cause> {
        self.0.get(position).ok_or_else(|| no_such_offer(position))
    }

    /// The state at `position`. Only a bug leads to an error, which has then been reported.
    #[inline]
    pub(super) fn get_mut(&mut self, position: usize) -> Result<&mut OfferState<'a>, Cause> {
        self.0.get_mut(position).ok_or_else(|| no_such_offer(position))
    }

    /// The sums of what the offer at `position` has left.
    pub(super) fn totals(&self, position: usize) -> Totals {
        self.get(position).map(|state| state.totals).unwrap_or_default()
    }

    /// Appends to `row` what the offer at `position` has left of each resource that `interest` names, as
    /// a constraint on `job` is shown it.
    #[inline]
    pub(super) fn add_free(
        &self,
        position: usize,
        interest: &Interest,
        job: &JobSpec,
        row: &mut Vec<u64>,
    ) {
        for name in &interest.resources {
            let free = self.get(position).map(|state| state.free(name, job.placement.revocable));
            row.push(free.unwrap_or_default().get());
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &OfferState<'a>> {
        self.0.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut OfferState<'a>> {
        self.0.iter_mut()
    }
}

impl<'a> OfferState<'a> {
    pub(super) fn new(offer: &'a Offer) -> Self {
        Self {
            offer,
            left: None,
            is_used: false,
            kept_for: None,
            totals: offer.totals(),
            is_plain: offer.is_plain(),
            fault: None,
        }
    }

    /// What is left of each of the offer's resources.
    pub(super) fn left(&self) -> &Remainder {
        self.left.as_ref().unwrap_or_else(|| self.offer.amounts())
    }

    /// Records that a task or a holding has taken all of the offer but `left`.
    pub(super) fn set_left(&mut self, left: Remainder) {
        self.totals = Totals::of(self.offer.resources(), &left);
        self.left = Some(left);
        self.is_used = true;
    }

    /// Takes up to `amounts` out of what is left, so that no task gets that. Unreserved resources go first.
    pub(super) fn withhold(&mut self, amounts: &Amounts) {
        let mut left = self.left().clone();
        let mut wanted = amounts.clone();
        let mut resources: Vec<_> = self.offer.resources().iter().enumerate().collect();
        resources.retain(|(_, resource)| is_interchangeable(resource));
        resources.sort_by_key(|(_, resource)| resource.is_reserved());
        for (index, resource) in resources {
            let free = left.amounts().get(index).map_or(Scalar::ZERO, Amount::scalar);
            let amount = wanted.get(&resource.name).min(free);
            if !amount.is_zero()
                && left.take(&Slice { index, amount: Amount::Scalar(amount) }).is_ok()
            {
                wanted -= &Amounts::from_iter([(&*resource.name, amount)]);
            }
        }
        self.totals = Totals::of(self.offer.resources(), &left);
        self.left = Some(left);
    }

    /// Whether a task or a holding has taken anything from the offer.
    pub(super) fn is_used(&self) -> bool {
        self.is_used
    }

    /// Whether the sums of what is left are at least `least`.
    pub(super) fn has_totals(&self, least: &Totals) -> bool {
        self.totals.covers(least)
    }

    /// Keeps `cause` as the offer's reason, if it is the first fault about the offer.
    pub(super) fn record_if_fault(&mut self, job: Option<&JobName>, cause: &Cause) {
        if matches!(cause, Cause::Fault(_)) && self.fault.is_none() {
            self.fault = Some(Arc::new(Reason { job: job.cloned(), cause: cause.clone() }));
        }
    }

    /// Why what is left is too small for `request`, if it is. If the offer was too small even before
    /// anything was taken, the cause describes the whole offer.
    pub(super) fn shortage(&self, request: &ResourceRequest<'_>) -> Option<Cause> {
        let mut shortage = request.shortage(self.offer, self.left())?;
        if self.left.is_some() {
            let of_whole_offer = request.shortage(self.offer, self.offer.amounts());
            if let (None, Some(job)) = (&of_whole_offer, &self.kept_for) {
                return Some(Cause::Kept(job.clone()));
            }
            shortage = of_whole_offer.unwrap_or(Shortage { taken: true, ..shortage });
        }
        Some(Cause::Resources(Box::new(shortage)))
    }

    /// What is left of the scalar resource `name`, as a constraint is shown it. Volumes and instances'
    /// holdings never count, and revocable resources only if `revocable` is set.
    fn free(&self, name: &str, revocable: bool) -> Scalar {
        if self.is_plain
            && let Some(total) = self.totals.get(name)
        {
            return total;
        }
        let resources = self.offer.resources().iter().zip(self.left().amounts());
        let usable = resources.filter(|(resource, _)| {
            resource.name == name
                && resource.volume_id().is_none()
                && resource.label(TENANT_LABEL).is_none()
                && (revocable || resource.revocable.is_none())
        });
        usable.map(|(_, amount)| amount.scalar()).sum()
    }
}

#[cold]
fn no_such_offer(position: usize) -> Cause {
    impossible!("the round has no offer at position {position}");
    Cause::NoWork
}
