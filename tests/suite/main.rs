//! The end-to-end tests, in one binary because each takes long to link.
//!
//! Those in `real_mesos` need a real cluster, so they are ignored unless `tests/real-mesos` runs them.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "helpers fail their test"
)]

mod daemon;
mod offline;
mod protocol;
mod real_mesos;
mod released;
mod support;
mod virtual_time;
