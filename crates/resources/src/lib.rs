//! Exact arithmetic on Mesos resource amounts.
//!
//! An offer is a list of [`Amount`]s, each with metadata that this crate never sees. A [`Slice`]
//! names part of one by its index, and a [`Remainder`] tracks what is left as slices are taken.
//! Nothing here can go negative, overflow or leave floating-point dust.

mod amount;
mod ranges;
mod remainder;
mod scalar;
pub mod units;

pub use amount::Amount;
pub use ranges::{BackwardsRange, Ranges};
pub use remainder::{Remainder, Slice, TakeError};
pub use scalar::{Scalar, ScalarError};
