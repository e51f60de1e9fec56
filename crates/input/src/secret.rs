//! Reads a secret that has a file to itself, such as the API's token.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::file::{MAX_DOCUMENT, read_text};

/// Reads a file that holds one line, and returns that line without the whitespace around it.
pub fn secret(path: &Path) -> Result<String> {
    let secret = read_text(path, MAX_DOCUMENT)?.trim().to_owned();
    ensure!(
        !secret.is_empty() && !secret.contains('\n'),
        "{} must hold one line: the secret",
        path.display()
    );
    Ok(secret)
}

/// Reads the API's token from `file`, or else from `HAGGLE_TOKEN`. An empty variable is no token.
pub fn token(file: Option<&Path>) -> Result<Option<String>> {
    let token = match file {
        Some(path) => secret(path)?,
        None => std::env::var("HAGGLE_TOKEN").unwrap_or_default().trim().to_owned(),
    };
    if token.is_empty() {
        return Ok(None);
    }
    ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "a token must be visible ASCII");
    Ok(Some(token))
}
