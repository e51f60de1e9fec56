//! Where a component comes from: a file or an HTTPS URL, perhaps pinned to a digest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use haggle_client::http::{Trust, Url, get};
use haggle_sandbox::{MAX_COMPONENT, digest};
use http::HeaderMap;

/// What follows a path or a URL to pin it.
pub(crate) const PIN: &str = "#sha256=";

/// What may stand before a path, as in Mesos' flags.
pub const FILE_SCHEME: &str = "file://";

/// Reads a file of at most so many bytes.
pub type ReadFile = fn(&Path, usize) -> Result<Vec<u8>>;

/// Whether a POLICY is a path or a URL, rather than a name.
pub fn is_source(policy: &str) -> bool {
    let (place, _) = split(policy);
    place.ends_with(".wasm") || place.contains('/')
}

/// The place, and the digest if there is one.
pub fn split(source: &str) -> (&str, Option<&str>) {
    source.rsplit_once(PIN).map_or((source, None), |(place, pin)| (place, Some(pin)))
}

pub fn is_url(source: &str) -> bool {
    source.contains("://") && !source.starts_with(FILE_SCHEME)
}

/// The file that `source` names. A relative path starts at `folder`.
pub fn path(source: &str, folder: &Path) -> PathBuf {
    let (place, _) = split(source);
    folder.join(place.strip_prefix(FILE_SCHEME).unwrap_or(place))
}

/// The bytes at `source`. A relative path starts at `folder`.
pub fn read(source: &str, folder: &Path) -> Result<Vec<u8>> {
    read_with(source, folder, crate::read)
}

/// Like [`read`], with a choice of how a file is read.
pub fn read_with(source: &str, folder: &Path, read_file: ReadFile) -> Result<Vec<u8>> {
    let (place, pin) = split(source);
    let is_digest = |pin: &str| pin.len() == 64 && pin.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(
        pin.is_none_or(is_digest),
        "a sha256 is 64 hexadecimal digits; `haggle policy inspect` shows a file's"
    );
    let bytes = if is_url(place) {
        let url = Url::parse(place, 443)?;
        ensure!(url.tls, "a policy's URL must be https");
        ensure!(
            pin.is_some(),
            "a policy from a URL must be pinned; add `{PIN}DIGEST` to it, or `sha256` to its table"
        );
        download(url, HeaderMap::new(), MAX_COMPONENT)?
    } else {
        read_file(&path(source, folder), MAX_COMPONENT)?
    };
    if let Some(pin) = pin {
        let actual = digest(&bytes);
        ensure!(
            actual.eq_ignore_ascii_case(pin),
            "{} has the sha256 {actual}, and not the one that it is pinned to",
            without_query(place)
        );
    }
    Ok(bytes)
}

/// A query may hold a token.
pub fn without_query(source: &str) -> &str {
    source.split(['?', '#']).next().unwrap_or(source)
}

/// On a thread of its own, since the caller may or may not be in a runtime.
pub(crate) fn download(url: Url, headers: HeaderMap, limit: usize) -> Result<Vec<u8>> {
    let place = format!("cannot download {}", without_query(&url.to_string()));
    let fetch = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        anyhow::Ok(runtime.block_on(get(url, &Trust::default(), headers, limit))?.into())
    };
    std::thread::spawn(fetch)
        .join()
        .map_err(|_| anyhow!("its thread failed"))
        .flatten()
        .context(place)
}
