use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use haggle_model::Timestamp;

/// The time of day at the start, advanced by a clock that is never set back, so that no wait is
/// cut short or drawn out when someone corrects the machine's.
pub fn now() -> Timestamp {
    static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| {
        (
            Timestamp(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            Instant::now(),
        )
    });
    START.0 + START.1.elapsed()
}

/// `time` in UTC, spelled by a `strftime` pattern.
pub fn format(time: Timestamp, pattern: &str) -> String {
    time.civil().strftime(pattern).to_string()
}

/// `time` as RFC 3339, to the second.
pub fn rfc3339(time: Timestamp) -> String {
    format!("{:.0}", time.civil())
}
