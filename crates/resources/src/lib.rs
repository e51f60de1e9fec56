//! Exact arithmetic on Mesos resource amounts.
//!
//! Start with [`Amount`], which is a [`Scalar`], [`Ranges`] or a set. This crate sees an offer as a
//! list of amounts, without their names, roles or other metadata. A [`Slice`] refers to part of one
//! amount by its index in that list, and a [`Remainder`] tracks what is left as slices are taken.
//!
//! No operation can go negative, overflow, or accumulate floating-point error.

mod amount;
mod ranges;
mod remainder;
mod scalar;
pub mod units;

pub use amount::Amount;
pub use ranges::{BackwardsRange, Ranges};
pub use remainder::{Remainder, Slice, TakeError};
pub use scalar::{Scalar, ScalarError};
