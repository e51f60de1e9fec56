use std::collections::BTreeMap;
use std::str::FromStr;

use haggle_model::{Options, text};
use serde_json::Value;

/// The least overhead that Spark adds to a heap, in MiB.
const MIN_OVERHEAD: u64 = 384;

/// Properties under this prefix become keys of the job's `[policy]` table.
const POLICY_PREFIX: &str = "spark.haggle.policy.";

/// The properties that decide placement, to catch slips in their spelling.
const NOTABLE: [&str; 14] = [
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

/// Spark properties. Values are kept as they were written, and trimmed when they are interpreted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(pub BTreeMap<String, String>);

/// Why properties or a submission are unusable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SparkError {
    /// A property's value is not of the form that it must have.
    #[error("`{key}` is `{value}`, and must be {expected}")]
    Value {
        /// The property.
        key: String,
        /// Its value, cut to one line.
        value: String,
        /// What it must be.
        expected: &'static str,
    },
    /// Something else.
    #[error("{0}")]
    Other(String),
}

impl Properties {
    /// Reads a properties file by Java's rules, and trims its values as Spark does.
    pub fn parse(text: &str) -> Result<Self, SparkError> {
        let mut properties = Self::default();
        let mut lines =
            java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
        lines.read_into(|key, value| properties.set(&key, &value)).map_err(|error| {
            SparkError::Other(format!(
                "line {}: an escape is malformed",
                error.line_number().unwrap_or(0)
            ))
        })?;
        Ok(properties)
    }

    /// Sets a property, trimmed.
    pub fn set(&mut self, key: &str, value: &str) {
        self.0.insert(key.trim().to_owned(), value.trim().to_owned());
    }

    /// A property's value, trimmed.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim())
    }

    /// What to say about keys that look like mistakes. Spark has too many for any to be refused.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let doubt = |key: &String| {
            let shown = text::one_line(key, 80);
            let is_near = |known: &&str| {
                strsim::damerau_levenshtein(&known.to_lowercase(), &shown.to_lowercase()) <= 1
            };
            match NOTABLE.into_iter().find(is_near).filter(|known| known != key) {
                Some(known) => {
                    Some(format!("haggle does not read `{shown}`; did you mean `{known}`?"))
                }
                None => (!key.starts_with("spark."))
                    .then(|| format!("ignoring `{shown}`, which does not start with `spark.`")),
            }
        };
        self.0.keys().filter_map(doubt).take(10)
    }

    /// The properties under `prefix`, without it.
    pub(crate) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .iter()
            .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// The items of a list that is separated by commas.
    pub(crate) fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// A property that is set to something.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.is_empty())
    }

    /// A property as `interpret` reads it, or an error that says what it must be.
    pub(crate) fn read<T>(
        &self,
        key: &str,
        expected: &'static str,
        interpret: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SparkError> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let error = || SparkError::Value {
            key: key.to_owned(),
            value: text::one_line(value, 80),
            expected,
        };
        interpret(value).map(Some).ok_or_else(error)
    }

    /// A number that `accept` agrees to.
    pub(crate) fn number<T: FromStr>(
        &self,
        key: &str,
        expected: &'static str,
        accept: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>, SparkError> {
        self.read(key, expected, |value| value.parse().ok().filter(accept))
    }

    /// A whole number. Spark takes a negative one as it would zero.
    pub(crate) fn count(&self, key: &str) -> Result<Option<u32>, SparkError> {
        Ok(self
            .number::<i32>(key, "a whole number", |_| true)?
            .map(|count| count.try_into().unwrap_or(0)))
    }

    pub(crate) fn flag(&self, key: &str) -> Result<bool, SparkError> {
        Ok(self
            .read(key, "`true` or `false`", |value| value.to_ascii_lowercase().parse().ok())?
            .unwrap_or(false))
    }

    /// A size, rounded down to MiB. With no unit it is MiB, where Spark would take bytes.
    pub(crate) fn mebibytes(&self, key: &str) -> Result<Option<u64>, SparkError> {
        self.read(key, "a whole number and a unit, as in `512m` or `2g`", |value| {
            let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
            let number: u128 = value.strip_suffix(unit)?.parse().ok()?;
            let power = match unit.to_ascii_lowercase().as_str() {
                "b" => 0,
                "k" | "kb" => 1,
                "" | "m" | "mb" => 2,
                "g" | "gb" => 3,
                "t" | "tb" => 4,
                "p" | "pb" => 5,
                _ => return None,
            };
            u32::try_from(number.checked_mul(1024u128.pow(power))? >> 20).ok().map(u64::from)
        })
    }

    /// Spark's default overhead for `heap`, with the factor under `factor_key`.
    pub(crate) fn overhead(&self, factor_key: &str, heap: u64) -> Result<u64, SparkError> {
        let factor = self.number(factor_key, "a number from 0 to 1000", |it: &f64| {
            (0.0..=1000.0).contains(it)
        })?;
        Ok(((factor.unwrap_or(0.1) * heap as f64) as u64).max(MIN_OVERHEAD))
    }

    /// A job's `[policy]` table: Spark's constraints, and whatever is under `spark.haggle.policy.`,
    /// as JSON if it is that and otherwise as text.
    pub(crate) fn policy_options(&self, constraints_key: &str) -> Options {
        let own = self.under(POLICY_PREFIX).map(|(key, text)| {
            (
                key.to_owned(),
                serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.trim())),
            )
        });
        let constraints =
            self.text(constraints_key).map(|text| ("constraints".to_owned(), text.into()));
        own.chain(constraints).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_follow_javas_rules() {
        let text = "# c\r\n! c\r\na.b   1g  \r\nc=x\\\r\n   y\r\nd : caf\\u00e9 é\r\n";
        let pairs = Vec::from_iter(Properties::parse(text).unwrap().0);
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
