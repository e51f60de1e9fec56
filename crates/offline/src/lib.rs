//! Runs the daemon's scheduler on files, with no master, for `haggle eval` and `haggle bench`.
//!
//! Build a [`Scenario`] of jobs and offers. Then [`round`] runs it once, or [`time`] measures it.

mod scenario;
mod timing;

pub use self::scenario::{Scenario, Warn, round};
pub use self::timing::{Timing, peak_megabytes, time};
