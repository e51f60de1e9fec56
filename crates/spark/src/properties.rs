//! Spark's properties, and how their values are read as numbers, sizes, flags and lists.

use std::collections::BTreeMap;
use std::str::FromStr;

use haggle_model::{Options, QueueName, text};
use haggle_resources::Scalar;
use serde_json::Value;

use crate::error::SparkError;

/// The heap of a driver or an executor whose properties give none, in MiB.
pub(crate) const DEFAULT_HEAP: u64 = 1024;

/// The share of a heap that Spark adds as overhead, unless a property gives another.
const DEFAULT_OVERHEAD_FACTOR: f64 = 0.1;
/// The least overhead that Spark adds to a heap, in MiB.
const MIN_OVERHEAD: u64 = 384;

/// Properties under this prefix become keys of the job's `[policy]` table.
const POLICY_PREFIX: &str = "spark.haggle.policy.";

/// The most warnings that [`Properties::doubts`] gives.
const MAX_WARNINGS: usize = 10;

/// The properties that decide placement. A key that is one edit away from one of these gets a
/// warning.
const PLACEMENT_KEYS: [&str; 14] = [
    "spark.cores.max",
    "spark.driver.cores",
    "spark.driver.memory",
    "spark.executor.cores",
    "spark.executor.memory",
    "spark.mesos.constraints",
    "spark.mesos.driver.constraints",
    "spark.mesos.gpus.max",
    "spark.mesos.maxDrivers",
    "spark.mesos.rejectOfferDuration",
    "spark.mesos.rejectOfferDurationForReachedMaxCores",
    "spark.mesos.rejectOfferDurationForUnmetConstraints",
    "spark.mesos.retainedDrivers",
    "spark.mesos.role",
];

/// Spark properties, by key. Values are kept as they were written, and trimmed when they are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// Reads a properties file by Java's rules, and trims its values as Spark does.
    pub fn parse(text: &str) -> Result<Self, SparkError> {
        let mut properties = Self::default();
        let mut lines =
            java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
        if let Err(error) = lines.read_into(|key, value| properties.set(&key, &value)) {
            let line = error.line_number().unwrap_or(0);
            return Err(SparkError::other(format!("line {line}: an escape is malformed")));
        }
        Ok(properties)
    }

    /// Sets a property. Its key and its value are trimmed.
    pub fn set(&mut self, key: &str, value: &str) {
        self.0.insert(key.trim().to_owned(), value.trim().to_owned());
    }

    /// A property's value, trimmed.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.untrimmed(key).map(str::trim)
    }

    /// Warnings about keys that look like mistakes. They are not errors, because Spark has too many
    /// properties for haggle to know them all.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter_map(|key| warning_about(key)).take(MAX_WARNINGS)
    }

    /// A property's value as it was written.
    pub(crate) fn untrimmed(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// A property's trimmed value, unless that is empty.
    pub(crate) fn non_empty(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.is_empty())
    }

    /// Every key with its untrimmed value, in the order of the keys.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The properties whose keys start with `prefix`, with the prefix removed and the values
    /// untrimmed.
    pub(crate) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The items of a comma-separated property, trimmed and without the empty ones.
    pub(crate) fn list(&self, key: &str) -> Vec<&str> {
        list_items(self.get(key).unwrap_or_default()).collect()
    }

    /// A property's value as `parse` reads it, or `None` if the property is not set. If `parse`
    /// fails, the error says that the value must be `expected`.
    pub(crate) fn read<T>(
        &self,
        key: &str,
        expected: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SparkError> {
        let Some(value) = self.get(key) else { return Ok(None) };
        match parse(value) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(SparkError::Value {
                key: key.to_owned(),
                value: text::one_line(value, 80),
                expected,
            }),
        }
    }

    /// The items of a comma-separated property, each as `parse_item` reads it.
    pub(crate) fn read_list<T>(
        &self,
        key: &str,
        expected: &'static str,
        parse_item: fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, SparkError> {
        let items =
            self.read(key, expected, |value| list_items(value).map(parse_item).collect())?;
        Ok(items.unwrap_or_default())
    }

    /// A property as a number of type `T`.
    pub(crate) fn number<T: FromStr>(
        &self,
        key: &str,
        expected: &'static str,
    ) -> Result<Option<T>, SparkError> {
        self.read(key, expected, |value| value.parse().ok())
    }

    /// A property as a number of type `T` for which `is_valid` holds.
    pub(crate) fn number_where<T: FromStr>(
        &self,
        key: &str,
        expected: &'static str,
        is_valid: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>, SparkError> {
        self.read(key, expected, |value| value.parse().ok().filter(is_valid))
    }

    /// A property as a whole number. As in Spark, a negative number has the effect of zero.
    pub(crate) fn count(&self, key: &str) -> Result<Option<u32>, SparkError> {
        let count = self.number::<i32>(key, "a whole number")?;
        Ok(count.map(|count| u32::try_from(count).unwrap_or(0)))
    }

    /// A property as a boolean, which is false if the property is not set.
    pub(crate) fn flag(&self, key: &str) -> Result<bool, SparkError> {
        let parse = |value: &str| value.to_ascii_lowercase().parse().ok();
        Ok(self.read(key, "`true` or `false`", parse)?.unwrap_or(false))
    }

    /// A property as a size, rounded down to MiB. A number without a unit is in MiB, although Spark
    /// would take it as bytes.
    pub(crate) fn mebibytes(&self, key: &str) -> Result<Option<u64>, SparkError> {
        self.read(key, "a whole number and a unit, as in `512m` or `2g`", parse_mebibytes)
    }

    /// The overhead that Spark adds to `heap` if no property gives an amount. Both are in MiB.
    /// `factor_key` is the property that can give the overhead as a share of the heap.
    pub(crate) fn default_overhead(&self, factor_key: &str, heap: u64) -> Result<u64, SparkError> {
        let is_valid = |factor: &f64| (0.0..=1000.0).contains(factor);
        let factor = self.number_where(factor_key, "a number from 0 to 1000", is_valid)?;
        let overhead = factor.unwrap_or(DEFAULT_OVERHEAD_FACTOR) * heap as f64;
        Ok((overhead as u64).max(MIN_OVERHEAD))
    }

    /// The queue that `spark.haggle.queue` names, if it is set.
    pub(crate) fn queue(&self) -> Result<Option<QueueName>, SparkError> {
        let name = self.non_empty("spark.haggle.queue").map(|name| name.to_owned().try_into());
        name.transpose()
            .map_err(|error| SparkError::other(format!("`spark.haggle.queue`: {error}")))
    }

    /// A job's `[policy]` table. It has each property under `spark.haggle.policy.`, as JSON if the
    /// value parses as JSON and otherwise as text. The property `constraints_key`, which holds
    /// Spark's own constraints, becomes its `constraints`.
    pub(crate) fn policy_options(&self, constraints_key: &str) -> Options {
        let mut options = Vec::new();
        for (key, text) in self.under(POLICY_PREFIX) {
            let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.trim()));
            options.push((key.to_owned(), value));
        }
        if let Some(constraints) = self.non_empty(constraints_key) {
            options.push(("constraints".to_owned(), constraints.into()));
        }
        options.into_iter().collect()
    }
}

/// Parses a number of cores, which may have a fraction.
pub(crate) fn parse_cores(text: &str) -> Option<Scalar> {
    Scalar::try_from(text.parse::<f64>().ok()?).ok()
}

/// Parses a size such as `2g`, and rounds it down to MiB. The result must fit in 32 bits.
fn parse_mebibytes(size: &str) -> Option<u64> {
    let unit = size.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u128 = size.strip_suffix(unit)?.parse().ok()?;
    let power = match unit.to_ascii_lowercase().as_str() {
        "b" => 0,
        "k" | "kb" => 1,
        "" | "m" | "mb" => 2,
        "g" | "gb" => 3,
        "t" | "tb" => 4,
        "p" | "pb" => 5,
        _ => return None,
    };
    let bytes = number.checked_mul(1024u128.pow(power))?;
    u32::try_from(bytes >> 20).ok().map(u64::from)
}

fn list_items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A warning, if `key` looks like a misspelling of a property that decides placement, or is not one
/// of Spark's at all.
fn warning_about(key: &str) -> Option<String> {
    let shown = text::one_line(key, 80);
    let lowercase = shown.to_lowercase();
    let similar = PLACEMENT_KEYS
        .into_iter()
        .find(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &lowercase) <= 1);
    if let Some(known) = similar
        && known != key
    {
        Some(format!("haggle does not read `{shown}`; did you mean `{known}`?"))
    } else if !key.starts_with("spark.") {
        Some(format!("ignoring `{shown}`, which does not start with `spark.`"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_follow_javas_rules() {
        let text = "# c\r\n! c\r\na.b   1g  \r\nc=x\\\r\n   y\r\nd : caf\\u00e9 é\r\n";
        let Properties(properties) = Properties::parse(text).unwrap();
        let pairs: Vec<_> = properties.into_iter().collect();
        let expected = [("a.b", "1g"), ("c", "xy"), ("d", "café é")];
        assert_eq!(pairs, expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn sizes_are_whole_and_round_down() {
        let size = |text: &str| {
            Properties([("k".into(), text.into())].into()).mebibytes("k").ok().flatten()
        };
        assert_eq!(["2048", "2G", "2097153k", " 2gb "].map(size), [Some(2048); 4]);
        assert_eq!(["1.5g", "-1", "g", "", "99999999999999999999p"].map(size), [None; 5]);
    }
}
