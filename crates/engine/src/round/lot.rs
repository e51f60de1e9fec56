use std::borrow::Cow;

use haggle_mesos::Offer;
use haggle_resources::{Millis, Remainder};

use crate::holding::TENANT_LABEL;
use crate::verify::Claim;
use crate::{Cause, JobName, Reason, Shortage, Usage};

/// An offer, and what the round has left of it.
pub(super) struct Lot<'a> {
    pub(super) offer: &'a Offer,
    left: Cow<'a, Remainder>,
    /// All that is left, of whatever kind: a quick way to see that a task cannot fit.
    ceiling: Usage,
    /// The first fault over it. That stands, even if the job then found a place elsewhere.
    pub(super) fault: Option<Reason>,
}

impl<'a> Lot<'a> {
    pub(super) fn new(offer: &'a Offer) -> Self {
        let left = offer.amounts();
        Self { offer, ceiling: ceiling(offer, left), left: Cow::Borrowed(left), fault: None }
    }

    pub(super) fn left(&self) -> &Remainder {
        &self.left
    }

    pub(super) fn leave(&mut self, left: Remainder) {
        self.ceiling = ceiling(self.offer, &left);
        self.left = Cow::Owned(left);
    }

    /// Remembers `cause` if it is a fault.
    pub(super) fn note(&mut self, job: Option<&JobName>, cause: &Cause) {
        if matches!(cause, Cause::Fault(_)) && self.fault.is_none() {
            self.fault = Some(Reason { job: job.cloned(), cause: cause.clone() });
        }
    }

    pub(super) fn is_used(&self) -> bool {
        matches!(self.left, Cow::Owned(_))
    }

    pub(super) fn may_hold(&self, floor: Usage) -> bool {
        floor.cpus <= self.ceiling.cpus
            && floor.mem <= self.ceiling.mem
            && floor.gpus <= self.ceiling.gpus
    }

    /// What `claim` is short of, told against the whole offer if even that is too small.
    pub(super) fn shortage(&self, claim: &Claim<'_>) -> Option<Shortage> {
        let now = claim.shortage(self.offer, &self.left)?;
        if !self.is_used() {
            return Some(now);
        }
        claim.shortage(self.offer, self.offer.amounts()).or(Some(Shortage { taken: true, ..now }))
    }

    /// What is left of a scalar, not counting volumes and instances' holdings, nor revocable resources unless asked.
    pub(super) fn free(&self, name: &str, revocable: bool) -> Millis {
        let resources = self.offer.resources().iter().zip(self.left.amounts());
        let plain = resources.filter(|(resource, _)| {
            resource.name == name
                && resource.volume_id().is_none()
                && resource.label(TENANT_LABEL).is_none()
                && (revocable || resource.revocable.is_none())
        });
        plain.map(|(_, amount)| amount.scalar()).sum()
    }
}

fn ceiling(offer: &Offer, left: &Remainder) -> Usage {
    let names = offer.resources().iter().map(|resource| resource.name.as_str());
    names.zip(left.amounts().iter().map(|amount| amount.scalar())).collect()
}
