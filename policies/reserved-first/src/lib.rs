//! Takes the most refined reservations first and unreserved resources last, which leaves the most
//! for other frameworks.

use std::cmp::Reverse;

use haggle_sdk::{Interest, Job, NoOptions, Partition, Policy, Request, Slice};

#[derive(serde::Deserialize)]
struct ReservedFirst {}

impl Policy for ReservedFirst {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Partition for ReservedFirst {
    fn carve(&self, _job: &Job<NoOptions>, request: &Request<'_>) -> Result<Vec<Slice>, String> {
        // `take` uses the lowest rank first, so `Reverse` puts the deepest reservation first.
        let slices = request.take(|kind| Some(Reverse(kind.reservations.len())));
        slices.map_err(|want| format!("not enough {}", request.name(want)))
    }
}

haggle_sdk::export!(ReservedFirst: partition);
