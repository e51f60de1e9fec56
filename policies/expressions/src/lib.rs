//! The CEL expressions of the stock policies `cel` and `house-rules`.
//!
//! Start with `expression`, which has the two kinds of expression that a user writes. `program`
//! compiles and runs them, and `variables` builds the values that they read. `slots` and `placements`
//! rewrite an expression so that it runs faster.

mod data;
mod expiry;
mod expression;
mod functions;
mod placements;
mod presence;
mod program;
mod references;
mod slots;
mod tree;
mod variables;

pub use data::Data;
pub use expression::{Condition, Score};
pub use variables::Inputs;
