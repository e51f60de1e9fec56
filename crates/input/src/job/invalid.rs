//! The error for a key of a job file whose value has the right type, but is not allowed.

use std::time::Duration;

use haggle_model::text::format_duration;

use crate::location::KeyPath;
use crate::quantity::Period;

/// The longest duration that a job file may have, in days.
const MAX_DAYS: u64 = 365;

/// A key whose value deserializes, but is not allowed.
pub(super) struct InvalidKey {
    pub(super) path: KeyPath,
    pub(super) message: String,
}

impl InvalidKey {
    pub(super) fn new(keys: &[&str], message: impl Into<String>) -> Self {
        Self { path: KeyPath::new(keys), message: message.into() }
    }
}

/// The duration at the path `keys`, if it is at least `least_millis` and at most [`MAX_DAYS`].
pub(super) fn duration_within(
    keys: &[&str],
    Period(duration): Period,
    least_millis: u64,
) -> Result<Duration, InvalidKey> {
    let least = Duration::from_millis(least_millis);
    let key = keys.join(".");
    if duration < least {
        let message = format!("`{key}` must be at least {}", format_duration(least));
        return Err(InvalidKey::new(keys, message));
    }
    if duration > Duration::from_hours(24 * MAX_DAYS) {
        return Err(InvalidKey::new(keys, format!("`{key}` can be at most {MAX_DAYS} days")));
    }
    Ok(duration)
}
