//! Takes resources in the order of the offer, whatever their role, as Spark does.

use haggle_sdk::{Interest, Job, NoOptions, Partition, Policy, Request, Slice};

#[derive(serde::Deserialize)]
pub(crate) struct OfferOrder {}

impl Policy for OfferOrder {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Partition for OfferOrder {
    fn carve(&self, _job: &Job<NoOptions>, request: &Request<'_>) -> Result<Vec<Slice>, String> {
        // Every source has the same rank, so `take` keeps the offer's order.
        let slices = request.take(|_| Some(()));
        slices.map_err(|want| format!("not enough {}", request.name(want)))
    }
}

haggle_sdk::export!(OfferOrder: partition);
