//! Handles JSON's `null`. A `null` counts as a key that is left out, but gets a warning, because
//! often it means that a template failed to fill in the value.

use haggle_model::text;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const MAX_WARNINGS: usize = 10;

/// Returns a warning for each key that `text` sets to `null`. TOML has no `null`, so it gives none.
pub(crate) fn warnings(text: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Ok(value) = serde_json::from_str(text) {
        collect_warnings(&value, &mut Vec::new(), &mut warnings);
    }
    warnings
}

/// Deserializes `null` as the type's default. Name it in `#[serde(deserialize_with)]`.
pub(crate) fn as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Adds a warning for each `null` in `value`. `path` leads to `value`, in parts like `.key` or `[0]`.
fn collect_warnings(value: &Value, path: &mut Vec<String>, warnings: &mut Vec<String>) {
    match value {
        Value::Null if warnings.len() < MAX_WARNINGS => warnings.push(warning(path)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push(format!("[{index}]"));
                collect_warnings(item, path, warnings);
                path.pop();
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                path.push(format!(".{key}"));
                collect_warnings(field, path, warnings);
                path.pop();
            }
        }
        _ => {}
    }
}

fn warning(path: &[String]) -> String {
    let key = text::one_line(path.concat().trim_start_matches('.'), 200);
    let mut parents = path.iter().rev().skip(1);
    if parents.any(|parent| parent == ".policy" || parent == ".settings") {
        format!("`{key}` is null, and a policy may take that as not set")
    } else {
        format!("`{key}` is null, so it has its default")
    }
}
