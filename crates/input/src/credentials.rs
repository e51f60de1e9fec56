//! A file of credentials, in either of the formats of a master's `--credentials`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use haggle_client::Credentials;
use haggle_mesos::proto::Credential;
use serde::Deserialize;

use super::{MAX_DOCUMENT, read_text};

/// Reads JSON, or a principal and its secret on each line.
pub fn read(path: &Path) -> Result<Vec<Credentials>> {
    let all = parse(&read_text(path, MAX_DOCUMENT)?).with_context(|| path.display().to_string())?;
    if all.is_empty() {
        tracing::warn!("{} has no credentials", path.display());
    }
    if let Some(index) = all.iter().position(|it| it.secret.is_empty()) {
        tracing::warn!("{}: credential {} has no `secret`", path.display(), index + 1);
    }
    Ok(all)
}

/// No error quotes the file.
fn parse(text: &str) -> Result<Vec<Credentials>> {
    #[derive(Deserialize)]
    struct File {
        credentials: Vec<Credential>,
    }

    if text.trim_start().starts_with(['{', '[']) {
        let expected = r#"expected {"credentials": [{"principal": "…", "secret": "…"}]}"#;
        let file: File =
            serde_json::from_str(text).map_err(|it| anyhow!("line {}: {expected}", it.line()))?;
        let pair = |it: Credential| Credentials {
            principal: it.principal.into(),
            secret: it.secret.unwrap_or_default().into(),
        };
        return Ok(file.credentials.into_iter().map(pair).collect());
    }
    let mut all = Vec::new();
    for (number, line) in
        (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'))
    {
        match *Vec::from_iter(line.split_whitespace()) {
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
