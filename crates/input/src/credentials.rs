//! Reads a file of credentials, in either of the formats of a master's `--credentials`.
//!
//! No error here quotes the file, since any part of it may be a secret.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use haggle_client::Credentials;
use haggle_mesos::proto::Credential;
use serde::Deserialize;

use crate::file::{MAX_DOCUMENT, read_text};

/// Reads credentials in JSON, or as a principal and its secret on each line.
pub fn read(path: &Path) -> Result<Vec<Credentials>> {
    let text = read_text(path, MAX_DOCUMENT)?;
    let is_json = text.trim_start().starts_with(['{', '[']);
    let parsed = if is_json { parse_json(&text) } else { parse_lines(&text) };
    let all = parsed.with_context(|| path.display().to_string())?;
    if all.is_empty() {
        tracing::warn!("{} has no credentials", path.display());
    }
    if let Some(index) = all.iter().position(|credentials| credentials.secret.is_empty()) {
        tracing::warn!("{}: credential {} has no `secret`", path.display(), index + 1);
    }
    Ok(all)
}

fn parse_json(text: &str) -> Result<Vec<Credentials>> {
    #[derive(Deserialize)]
    struct File {
        credentials: Vec<Credential>,
    }

    let expected = r#"expected {"credentials": [{"principal": "…", "secret": "…"}]}"#;
    let file: File =
        serde_json::from_str(text).map_err(|error| anyhow!("line {}: {expected}", error.line()))?;
    let convert = |credential: Credential| Credentials {
        principal: credential.principal.into(),
        secret: credential.secret.unwrap_or_default().into(),
    };
    Ok(file.credentials.into_iter().map(convert).collect())
}

fn parse_lines(text: &str) -> Result<Vec<Credentials>> {
    let mut all = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if line.trim_start().starts_with('#') {
            continue;
        }
        let words: Vec<&str> = line.split_whitespace().collect();
        match *words {
            [] => {}
            [principal, _] if principal.ends_with(':') => {
                bail!("line {number}: expected a principal and its secret, with no colon between")
            }
            [principal, secret] => {
                all.push(Credentials { principal: principal.to_owned(), secret: secret.to_owned() })
            }
            _ => bail!("line {number}: expected a principal and its secret"),
        }
    }
    Ok(all)
}
