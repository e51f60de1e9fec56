//! The part of an offer that a framework behind the gateway is shown.

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_model::{Caps, Usage, impossible};
use haggle_resources::{Amount, Slice};

/// What a framework sees of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VisibleOffer {
    /// At most one slice of each resource, in the offer's order.
    pub(crate) slices: Vec<Slice>,
    /// What `slices` count against the framework's caps.
    pub(crate) usage: Usage,
    /// What the framework would see if it had no caps.
    pub(crate) granted: Vec<Slice>,
    /// Whether the caps have cut anything off `granted`.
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
