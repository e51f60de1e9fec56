//! Files that people write. Every error names the file, and the line where there is one.

pub mod agents;
pub mod config;
pub mod credentials;
pub mod document;
pub mod format;
pub mod job;
mod json;
pub mod limits;
mod names;
mod nulls;
pub mod offers;
mod quantity;
pub mod rule;
pub mod source;
pub mod submissions;
pub mod whole;

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use haggle_model::policy::Manifest;
use haggle_model::{Options, text};
use haggle_spark::Properties;

use self::format::Expected;
pub use self::quantity::duration;

/// The largest job, config or properties file, and the largest submission.
pub const MAX_DOCUMENT: usize = 1 << 20;

/// The largest file of offers or of submissions.
pub const MAX_COLLECTION: usize = 512 << 20;

/// Reads a file of at most `limit` bytes, or standard input for `-`.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let too_large = || format!("{} is over the limit of {} MiB", path.display(), limit >> 20);
    let cannot_read = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        let file = File::open(path).with_context(cannot_read)?;
        ensure!(file.metadata().with_context(cannot_read)?.len() <= limit as u64, too_large());
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    ensure!(bytes.len() <= limit, too_large());
    Ok(bytes)
}

/// Reads a text file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    decode(&read(path, limit)?).map(Cow::into_owned).with_context(|| path.display().to_string())
}

/// UTF-8, or UTF-16 after a byte order mark, with Unix line ends.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    if let Some(description) = format::of_binary(bytes) {
        bail!("it is {description}");
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\u{fffd}', '\0'])).count() + 1;
        return Err(anyhow!("line {line} is not UTF-8 text; save the file as UTF-8"));
    }
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    })
}

/// Spark's properties: those of a file, overlaid by `KEY=VALUE` pairs.
pub fn properties(file: Option<&Path>, pairs: &[(String, String)]) -> Result<Properties> {
    let mut properties = match file {
        Some(path) => parse_properties(&read_text(path, MAX_DOCUMENT)?)
            .with_context(|| path.display().to_string())?,
        None => Properties::default(),
    };
    pairs.iter().for_each(|(key, value)| properties.set(key, value));
    Ok(properties)
}

/// Nearly any text reads as properties, so a file without one of Spark's may be of another kind.
fn parse_properties(text: &str) -> Result<Properties> {
    let properties = Properties::parse(text)?;
    if !properties.0.keys().any(|key| key.starts_with("spark."))
        && let Some(mismatch) = Expected::Properties.mismatch(text)
    {
        return Err(mismatch);
    }
    Ok(properties)
}

/// A secret in a file of its own, without the blanks around it.
pub fn secret(path: &Path) -> Result<String> {
    let secret = read_text(path, MAX_DOCUMENT)?.trim().to_owned();
    ensure!(
        !secret.is_empty() && !secret.contains('\n'),
        "{} must hold one line: the secret",
        path.display()
    );
    Ok(secret)
}

/// A policy's manifest as its author writes it. A component's may have keys from a later haggle, but
/// here those are slips.
pub fn manifest(text: &str) -> Result<Manifest> {
    let manifest: Manifest =
        document::parse(text).map_err(|error| Expected::Manifest.explain(text, error))?;
    let written: Options = document::parse(text)?;
    let known: Options = serde_json::from_value(serde_json::json!(manifest))?;
    match written.keys().find(|key| !known.contains_key(*key)) {
        Some(key) => Err(job::locate(
            text,
            format!(
                "unknown key `{}`; {}",
                text::one_line(key, 80),
                text::suggestion(key, known.keys().map(String::as_str))
            ),
        )),
        None => Ok(manifest),
    }
}

/// The API's token: a file's, or else the environment's.
pub fn token(file: Option<&Path>) -> Result<Option<String>> {
    let from_environment = std::env::var("HAGGLE_TOKEN").ok().map(|token| token.trim().to_owned());
    let token =
        file.map(secret).transpose()?.or(from_environment).filter(|token| !token.is_empty());
    ensure!(
        token.iter().all(|it| it.bytes().all(|b| b.is_ascii_graphic())),
        "a token must be visible ASCII"
    );
    Ok(token)
}
