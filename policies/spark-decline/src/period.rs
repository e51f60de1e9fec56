//! Parsing durations as Spark's configuration writes them.

use std::fmt;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, Expected, Visitor};

/// A refusal period, written as in Spark's configuration (`30s`, `2min`) or as a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period {
    /// `None` for a negative period, which a master treats like no filter.
    pub(crate) refusal: Option<Duration>,
}

impl Period {
    /// Parses a whole number and an optional unit, and rounds to the nearest millisecond.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let number = text.trim_end_matches(char::is_alphabetic);
        let micros_each: u64 = match text.strip_prefix(number)? {
            "us" => 1,
            "ms" => 1000,
            "" | "s" => 1_000_000,
            "m" | "min" => 60_000_000,
            "h" => 3_600_000_000,
            "d" => 86_400_000_000,
            _ => return None,
        };
        let signed: i64 = number.parse().ok()?;
        let Ok(count) = u64::try_from(signed) else { return Some(Self { refusal: None }) };
        let millis = count.saturating_mul(micros_each).saturating_add(500) / 1000;
        Some(Self { refusal: Some(Duration::from_millis(millis)) })
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PeriodVisitor)
    }
}

struct PeriodVisitor;

impl Visitor<'_> for PeriodVisitor {
    type Value = Period;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number and a unit, as in `1500ms`, `30s` or `2m`")
    }

    fn visit_u64<E: Error>(self, seconds: u64) -> Result<Period, E> {
        Ok(Period { refusal: Some(Duration::from_secs(seconds)) })
    }

    fn visit_i64<E: Error>(self, seconds: i64) -> Result<Period, E> {
        Ok(Period { refusal: u64::try_from(seconds).ok().map(Duration::from_secs) })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Period, E> {
        Period::parse(text).ok_or_else(|| {
            let expected: &dyn Expected = &self;
            E::custom(format!("`{text}` is not a duration; write {expected}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sparks_spellings() {
        for text in ["90", " 90S ", "90000ms", "90000000us"] {
            let refusal = Some(Duration::from_secs(90));
            assert_eq!(Period::parse(text), Some(Period { refusal }), "{text}");
        }
        assert_eq!(Period::parse("-1s"), Some(Period { refusal: None }));
        for text in ["", "1.5s", "s", "3 min", "2w"] {
            assert_eq!(Period::parse(text), None, "{text}");
        }
    }
}
