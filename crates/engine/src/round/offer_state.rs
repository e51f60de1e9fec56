use haggle_mesos::{Offer, Totals};
use haggle_model::{JobName, TENANT_LABEL};
use haggle_resources::{Remainder, Scalar};

use crate::reason::{Cause, Reason};
use crate::shortage::Shortage;
use crate::verify::ResourceRequest;

/// An offer, and what the round has left of it.
pub(super) struct OfferState<'a> {
    pub(super) offer: &'a Offer,
    /// Once something has been taken.
    left: Option<Remainder>,
    /// All that is left, of whatever kind: a quick way to see that a task cannot fit.
    ceiling: Totals,
    /// Kept here so that a search need not look at the offer.
    pub(super) is_plain: bool,
    /// The first fault over it. That stands, even if the job then found a place elsewhere.
    pub(super) fault: Option<Box<Reason>>,
}

impl<'a> OfferState<'a> {
    pub(super) fn new(offer: &'a Offer) -> Self {
        Self { offer, ceiling: offer.totals(), is_plain: offer.is_plain(), left: None, fault: None }
    }

    pub(super) fn left(&self) -> &Remainder {
        self.left.as_ref().unwrap_or_else(|| self.offer.amounts())
    }

    pub(super) fn leave(&mut self, left: Remainder) {
        self.ceiling = Totals::of(self.offer.resources(), &left);
        self.left = Some(left);
    }

    /// Remembers `cause` if it is a fault.
    pub(super) fn note(&mut self, job: Option<&JobName>, cause: &Cause) {
        if matches!(cause, Cause::Fault(_)) && self.fault.is_none() {
            self.fault = Some(Box::new(Reason { job: job.cloned(), cause: cause.clone() }));
        }
    }

    pub(super) fn is_used(&self) -> bool {
        self.left.is_some()
    }

    pub(super) fn may_hold(&self, floor: &Totals) -> bool {
        self.ceiling.covers(floor)
    }

    /// What `request` is short of, told against the whole offer if even that is too small.
    pub(super) fn shortage(&self, request: &ResourceRequest<'_>) -> Option<Cause> {
        let now = request.shortage(self.offer, self.left())?;
        let whole =
            self.is_used().then(|| request.shortage(self.offer, self.offer.amounts())).flatten();
        Some(Cause::Resources(Box::new(whole.unwrap_or(Shortage { taken: self.is_used(), ..now }))))
    }

    /// What is left of a scalar, not counting volumes and instances' holdings, nor revocable resources unless asked.
    pub(super) fn free(&self, name: &str, revocable: bool) -> Scalar {
        if let Some(total) = self.ceiling.get(name).filter(|_| self.is_plain) {
            return total;
        }
        let resources = self.offer.resources().iter().zip(self.left().amounts());
        let plain = resources.filter(|(resource, _)| {
            resource.name == name
                && resource.volume_id().is_none()
                && resource.label(TENANT_LABEL).is_none()
                && (revocable || resource.revocable.is_none())
        });
        plain.map(|(_, amount)| amount.scalar()).sum()
    }
}
