//! A policy's description of itself, which is embedded in its component as TOML.

use std::collections::BTreeMap;

use regex_lite::{Regex, RegexBuilder};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Stage;
use crate::options::Options;
use crate::text;

/// The most `[[refuse]]` tables in a manifest. The host runs their patterns, and no fuel pays for that.
const MAX_REFUSALS: usize = 8;

/// The most memory that a compiled pattern may take.
const MAX_PATTERN_BYTES: usize = 32 << 10;

/// The longest setting or job key, in bytes, that is searched for what a manifest refuses. A longer
/// value passes that check.
const MAX_SEARCHED_BYTES: usize = 4 << 10;

/// What a policy says about itself, readable without compiling it. Unknown keys are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of this format.
    #[serde(deserialize_with = "format_version")]
    pub manifest: u32,
    /// The policy's name.
    pub name: String,
    /// The policy's version.
    pub version: String,
    /// One line on what the policy does.
    #[serde(default)]
    pub description: String,
    /// The stages that the policy serves.
    pub stages: Vec<Stage>,
    /// The settings that the policy takes, each with a line of help.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The keys that the policy reads from a job's `[policy]` table, each with a line of help.
    #[serde(default)]
    pub job_keys: BTreeMap<String, String>,
    /// What the policy must see of a job besides its keys. Jobs that agree on all that the policy sees
    /// share its answers.
    #[serde(default)]
    pub job_fields: Vec<JobField>,
    /// Whether a job is first shown with none of `job_fields`, and then with those that the policy's
    /// interest in it asks for. That suits a policy for which the job's keys say what else matters.
    #[serde(default)]
    pub job_fields_on_request: bool,
    /// Whether the policy, as part of a chain, is skipped unless it has a setting or the job has one of
    /// its keys. It is not even compiled before then.
    #[serde(default)]
    pub silent_by_default: bool,
    /// Values that are refused in new jobs, rules and settings. Stored ones are not checked, so a
    /// later version of a policy can refuse a mistake without stopping the work that already has it.
    #[serde(default, deserialize_with = "refusals")]
    pub refuse: Vec<Refusal>,
}

/// A `[[refuse]]` table of a manifest: a pattern that some keys' values must not contain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The settings and job keys whose values are searched.
    keys: Vec<String>,
    /// A regular expression that is searched for in a value, or in its JSON if it is not text.
    pattern: String,
    /// What is wrong, worded to follow the text that the pattern matched.
    message: String,
}

/// A part of a job that a policy sees only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobField {
    /// The job's name.
    Name,
    /// The job's role, priority and needs.
    Demand,
    /// The name of the token that the job was submitted with.
    Owner,
    /// The user that the job names.
    User,
    /// The image of the job's container.
    Image,
    /// The job's labels.
    Labels,
    /// How many instances the job is to have.
    Instances,
    /// The most that one task can take.
    Max,
    /// The job's queue, and whether the job is preemptible.
    Queue,
}

impl JobField {
    /// Every field.
    pub const ALL: [Self; 9] = [
        Self::Name,
        Self::Demand,
        Self::Owner,
        Self::User,
        Self::Image,
        Self::Labels,
        Self::Instances,
        Self::Max,
        Self::Queue,
    ];

    /// Whether the field can differ between jobs that have the same placement spec, priority and caps.
    pub fn tells_jobs_apart(self) -> bool {
        !matches!(self, Self::Demand | Self::Max)
    }
}

impl Manifest {
    /// The message of the first of [`Self::refuse`] that matches a value in `options`. Only keys that are
    /// in `known` are searched.
    pub fn refusal(&self, options: &Options, known: &BTreeMap<String, String>) -> Option<String> {
        for refusal in &self.refuse {
            for (key, value) in options {
                if known.contains_key(key)
                    && refusal.keys.contains(key)
                    && let Some(found) = refusal.find(value)
                {
                    return Some(format!("`{key}`: `{found}` {}", refusal.message));
                }
            }
        }
        None
    }
}

impl Refusal {
    /// The text in `value` that the pattern matches.
    fn find(&self, value: &Value) -> Option<String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if text.len() > MAX_SEARCHED_BYTES {
            return None;
        }
        let found = self.regex().ok()?.find(&text)?;
        Some(text::one_line(found.as_str(), 80))
    }

    fn regex(&self) -> Result<Regex, regex_lite::Error> {
        RegexBuilder::new(&self.pattern).size_limit(MAX_PATTERN_BYTES).build()
    }
}

/// Reads a whole number, which may be written as `1` or as `1.0`.
fn format_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let number = f64::deserialize(deserializer)?;
    let whole = number as u32;
    if f64::from(whole) != number {
        return Err(D::Error::custom(format!("expected a whole number, found {number}")));
    }
    Ok(whole)
}

/// Reads the `[[refuse]]` tables, and checks their number and their patterns.
fn refusals<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Refusal>, D::Error> {
    let refusals = Vec::<Refusal>::deserialize(deserializer)?;
    if refusals.len() > MAX_REFUSALS {
        return Err(D::Error::custom(format!(
            "there can be at most {MAX_REFUSALS} `refuse` tables"
        )));
    }
    for refusal in &refusals {
        if let Err(error) = refusal.regex() {
            return Err(D::Error::custom(format!("a `pattern` of `refuse` is unusable: {error}")));
        }
    }
    Ok(refusals)
}
