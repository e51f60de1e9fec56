//! The part of an offer that a framework behind the gateway is shown.

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_model::{Amounts, Caps, Quantities, Usage, impossible};
use haggle_resources::{Amount, Scalar, Slice};

/// What a framework sees of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VisibleOffer {
    /// At most one slice of each resource, in the offer's order.
    pub(crate) slices: Vec<Slice>,
    /// What `slices` count against the framework's caps.
    pub(crate) usage: Usage,
    /// What the framework would see if it had no caps.
    pub(crate) granted: Vec<Slice>,
    /// Whether the caps or the queue's limit have cut anything off `granted`.
    pub(crate) capped: bool,
    /// Whether the caps would cut less if the offer were made again. Such an offer is refused only
    /// briefly.
    pub(crate) cap_has_grown: bool,
}

impl VisibleOffer {
    /// All of `offer`.
    pub(crate) fn whole(offer: &Offer) -> Self {
        Self::within(offer, &whole_slices(offer), Caps::default())
    }

    /// The visible slices of `offer`, as Mesos resources.
    pub(crate) fn resources(&self, offer: &Offer) -> Vec<Resource> {
        self.slices.iter().filter_map(|slice| offer.resource(slice)).collect()
    }

    /// What the visible slices of `offer` count against the framework's queue.
    pub(crate) fn amounts(&self, offer: &Offer) -> Amounts {
        let named = |slice: &Slice| {
            Some((&*offer.resources().get(slice.index)?.name, slice.amount.scalar()))
        };
        self.slices.iter().filter_map(named).collect()
    }

    /// Cuts the visible slices of `offer` down to `room`, for each resource that it names. Reserved resources are kept
    /// first. A volume or a whole disk that does not fit is left out.
    pub(crate) fn limit_to(&mut self, offer: &Offer, mut room: Quantities) {
        let resource_of = |slice: &Slice| offer.resources().get(slice.index);
        let mut slices = self.slices.clone();
        slices.sort_by_key(|slice| !resource_of(slice).is_some_and(Resource::is_reserved));
        for slice in &mut slices {
            if let Some(resource) = resource_of(slice)
                && let (Some(room), Amount::Scalar(amount)) =
                    (room.get_mut(&*resource.name), &mut slice.amount)
            {
                if *amount > *room {
                    *amount = if resource.is_indivisible() { Scalar::ZERO } else { *room };
                }
                *room = room.saturating_sub(*amount);
            }
        }
        let slices = merged(slices);
        self.capped |= slices != self.slices;
        self.slices = slices;
        self.usage = self.amounts(offer).usage();
    }

    /// As much of `granted` as fits under `caps`. The slices that the policy listed first are kept.
    pub(super) fn within(offer: &Offer, granted: &[Slice], caps: Caps) -> Self {
        let mut usage = Usage::default();
        let mut slices = Vec::new();
        for slice in granted {
            let Some(resource) = offer.resources().get(slice.index) else {
                impossible!("a granted slice is not in its offer");
                continue;
            };
            let amount = match (&slice.amount, caps.less(usage).on(&resource.name)) {
                (&Amount::Scalar(amount), Some(room)) => Amount::Scalar(amount.min(room)),
                (amount, _) => amount.clone(),
            };
            usage.count(&resource.name, amount.scalar());
            slices.push(Slice { index: slice.index, amount });
        }
        let slices = merged(slices);
        let granted = merged(granted.to_vec());
        Self { capped: slices != granted, cap_has_grown: false, slices, usage, granted }
    }
}

/// One slice for each resource of `offer`, with all of that resource.
pub(super) fn whole_slices(offer: &Offer) -> Vec<Slice> {
    let amounts = offer.amounts().amounts().iter().cloned();
    amounts.enumerate().map(|(index, amount)| Slice { index, amount }).collect()
}

/// `slices` in the offer's order, without the empty ones, and with those of one resource added up.
fn merged(mut slices: Vec<Slice>) -> Vec<Slice> {
    slices.retain(|slice| !slice.amount.is_empty());
    slices.sort_by_key(|slice| slice.index);
    slices.dedup_by(|next, kept| {
        if next.index == kept.index
            && let Some(sum) = kept.amount.checked_add(&next.amount)
        {
            kept.amount = sum;
            return true;
        }
        false
    });
    slices
}
