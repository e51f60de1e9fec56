//! Reads a policy's limits, as a config file, a file of cases or `--limits` writes them.

use anyhow::{Result, anyhow};
use haggle_model::Options;
use haggle_model::policy::Limits;
use serde::Deserialize;

use crate::document;
use crate::location::without_line;
use crate::whole::whole_number;

/// Deserializes [`Limits`] with any spelling of a whole number. Name it in `#[serde(with)]`.
#[derive(Deserialize)]
#[serde(remote = "Limits", default = "Limits::default", deny_unknown_fields)]
pub struct LimitsTable {
    #[serde(deserialize_with = "whole_number")]
    fuel: u64,
    #[serde(deserialize_with = "whole_number")]
    fuel_per_item: u64,
    #[serde(deserialize_with = "whole_number")]
    memory_mib: u32,
    #[serde(deserialize_with = "whole_number")]
    result_kib: u32,
    #[serde(deserialize_with = "whole_number")]
    compile_seconds: u32,
    #[serde(deserialize_with = "whole_number")]
    compile_mib: u32,
}

/// Returns `limits` with the values in `changes` set over them, whether higher or lower.
pub fn raised(limits: Limits, changes: &Options) -> Result<Limits> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Raised(#[serde(with = "LimitsTable")] Limits);

    let mut all: Options = serde_json::from_value(serde_json::json!(limits))?;
    all.extend(changes.clone());
    match document::json(&serde_json::json!(all).to_string(), 0) {
        Ok(Raised(limits)) => Ok(limits),
        Err(error) => Err(anyhow!("limits: {}", without_line(error))),
    }
}
