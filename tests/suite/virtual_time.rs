//! The engine with the real components, against a simulated master, in virtual time.

mod admission;
mod bounds;
mod caches;
mod chaos;
mod cluster;
mod counts;
mod drains;
mod endings;
mod faults;
mod gateway;
mod offers;
mod placement;
mod recovery;
mod reservations;
mod resources;
mod rollouts;
mod scaling;
mod sharing;
mod verifier;
