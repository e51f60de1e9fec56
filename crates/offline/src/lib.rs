//! Runs the daemon's scheduler on files, with no master, for `haggle eval` and `haggle bench`.
//!
//! Build a [`Scenario`] of jobs and offers. Then run it once with
//! [`haggle_engine::virtual_time::step`], or measure it with [`time`].

mod scenario;
mod timing;

pub use self::scenario::{Scenario, Warn};
pub use self::timing::{Timing, peak_megabytes, time};
