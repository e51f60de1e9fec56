//! haggle's clock, and ways to write its time.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use haggle_model::Timestamp;

/// Both of the system's clocks, as they were when the time was first asked for.
static START: LazyLock<Start> = LazyLock::new(|| {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Start { wall_clock: Timestamp(0) + since_epoch, monotonic: Instant::now() }
});

struct Start {
    wall_clock: Timestamp,
    monotonic: Instant,
}

/// The current time: the wall clock's time at the first call, advanced by the monotonic clock. So no
/// wait is cut short or drawn out when someone corrects the machine's clock.
pub fn now() -> Timestamp {
    START.wall_clock + START.monotonic.elapsed()
}

/// Writes `time` in UTC, following a `strftime` pattern.
pub fn format(time: Timestamp, pattern: &str) -> String {
    time.civil().strftime(pattern).to_string()
}

/// Writes `time` in RFC 3339, to the second.
pub fn rfc3339(time: Timestamp) -> String {
    format!("{:.0}", time.civil())
}
