//! A running `haggle serve`, against a simulated master.

mod access;
mod admission;
mod agents;
mod api;
mod audit;
mod chains;
mod containment;
mod data;
pub(crate) mod decisions;
pub(crate) mod drivers;
mod job_changes;
mod job_lists;
mod limits;
mod operating;
mod queues;
mod recordings;
mod registry;
pub(crate) mod spark_rest;
mod spark_tokens;
mod swaps;
mod tls;
mod tokens;
mod trust;
