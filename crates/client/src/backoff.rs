//! How long to wait before subscribing again.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After a subscription that lasted this long, the waits start again from the first.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// Exponential backoff between attempts to subscribe. Each wait is shortened at random by up to half, so
/// that many subscribers do not return at once.
#[derive(Debug, Default)]
pub struct Backoff {
    /// The last wait, before it was shortened.
    wait: Duration,
}

impl Backoff {
    /// Returns how long to wait after an attempt that `lasted` this long.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        self.wait = if lasted >= STABLE_AFTER {
            FIRST_WAIT
        } else {
            (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT)
        };
        self.wait.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
