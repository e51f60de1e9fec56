//! Exact arithmetic on Mesos resource amounts.
//!
//! An offer is a list of [`Amount`]s, each with metadata that this crate never sees. A [`Slice`]
//! names part of one by its index, and a [`Remainder`] tracks what is left as slices are taken.
//! Nothing here can go negative, overflow or leave floating-point dust.

mod amount;
mod millis;
mod ranges;
mod remainder;
pub mod units;

pub use amount::Amount;
pub use millis::{Millis, ScalarError};
pub use ranges::{BackwardsRange, Ranges};
pub use remainder::{Remainder, Slice, TakeError};
