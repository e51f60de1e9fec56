//! The commands that need no daemon, and the files that they read.

mod eval;
pub(crate) mod inputs;
pub(crate) mod manual;
