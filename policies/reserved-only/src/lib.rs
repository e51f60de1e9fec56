//! Takes only reserved resources, in the order of the offer. A job waits rather than use
//! unreserved ones.

use haggle_sdk::{Interest, Job, NoOptions, Partition, Policy, Request, Slice};

#[derive(serde::Deserialize)]
struct ReservedOnly {}

impl Policy for ReservedOnly {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Partition for ReservedOnly {
    fn carve(&self, _job: &Job<NoOptions>, request: &Request<'_>) -> Result<Vec<Slice>, String> {
        // `take` skips the sources that have no rank.
        let slices = request.take(|kind| kind.is_reserved().then_some(()));
        slices.map_err(|want| format!("not enough reserved {}", request.name(want)))
    }
}

haggle_sdk::export!(ReservedOnly: partition);
