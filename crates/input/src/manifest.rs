//! Reads `policy.toml`, the manifest in a policy's folder.

use anyhow::Result;
use haggle_model::policy::Manifest;
use haggle_model::{Options, text};

use crate::document;
use crate::format::Expected;
use crate::location::{KeyPath, LocatedError};

/// Parses a manifest as its author wrote it, and refuses unknown keys.
///
/// [`Manifest`] itself ignores unknown keys, because a built component may come from a later
/// haggle. In the author's own file they are typos.
pub fn manifest(text: &str) -> Result<Manifest> {
    let manifest: Manifest =
        document::parse(text).map_err(|error| Expected::Manifest.explain(text, error))?;
    let written: Options = document::parse(text)?;
    let known: Options = serde_json::from_value(serde_json::json!(manifest))?;
    let Some(unknown) = written.keys().find(|key| !known.contains_key(*key)) else {
        return Ok(manifest);
    };
    let suggestion = text::suggestion(unknown, known.keys().map(String::as_str));
    let message = format!("unknown key `{}`; {suggestion}", text::one_line(unknown, 80));
    Err(LocatedError::at_unknown_key(text, &KeyPath::new(&[unknown]), message).into())
}
