//! Reads Spark's properties, as in `spark-defaults.conf`.

use std::path::Path;

use anyhow::{Context, Result};
use haggle_spark::Properties;

use crate::file::{MAX_DOCUMENT, read_text};
use crate::format::Expected;

/// Reads Spark's properties from `file`, if there is one, and sets `overrides` over them.
pub fn properties(file: Option<&Path>, overrides: &[(String, String)]) -> Result<Properties> {
    let mut properties = Properties::default();
    if let Some(path) = file {
        let text = read_text(path, MAX_DOCUMENT)?;
        properties = parse(&text).with_context(|| path.display().to_string())?;
    }
    for (key, value) in overrides {
        properties.set(key, value);
    }
    Ok(properties)
}

fn parse(text: &str) -> Result<Properties> {
    let properties = Properties::parse(text)?;
    // Nearly any text parses as properties, so a file with no `spark.` key may be of another kind.
    let has_spark_key = properties.0.keys().any(|key| key.starts_with("spark."));
    if !has_spark_key && let Some(mismatch) = Expected::Properties.mismatch(text) {
        return Err(mismatch);
    }
    Ok(properties)
}
