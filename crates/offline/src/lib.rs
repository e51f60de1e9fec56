//! The daemon's scheduler run on files, with no master: what `eval` and `bench` do.

mod scenario;
mod timing;

pub use self::scenario::{Scenario, Warn, round};
pub use self::timing::{Timing, peak_megabytes, time};
