//! Code that several stock policies share: the types of their settings, and the scoring of soft
//! constraints.

mod amount;
mod field;
mod packing;
mod rules;
mod soft;

pub use amount::Amount;
pub use field::presence_of;
pub use packing::Packing;
pub use rules::{Rule, Rules};
pub use soft::SoftScore;
