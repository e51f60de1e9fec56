//! The engine's own tests. They run in virtual time, against the simulated master, with policies
//! that are plain Rust, so they need neither WebAssembly nor a network.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "helpers fail their test")]

mod fake;
mod gateway;
mod jobs;
mod offers;
mod reservations;
mod support;
