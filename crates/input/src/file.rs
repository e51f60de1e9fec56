//! Reads a file within a limit of size, and decodes it as text.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// The size limit, in bytes, of a job, config or properties file, and of one Spark submission.
pub const MAX_DOCUMENT: usize = 1 << 20;

/// The size limit, in bytes, of a file of offers or of submissions.
pub const MAX_COLLECTION: usize = 512 << 20;

/// The first bytes of binary files that get passed by mistake, each with words that follow "it is".
const BINARY_SIGNATURES: [(&[u8], &str); 7] = [
    (b"\x1f\x8b", "compressed with gzip; unpack it with `gunzip`, or pipe it through `zcat`"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"\xfd7zXZ\0", "compressed with xz; unpack it first"),
    (b"BZh91AY", "compressed with bzip2; unpack it first"),
    (b"PK\x03\x04", "a zip archive, a jar or an office document, and not text"),
    (b"\0asm", "WebAssembly, and not text; a policy is given with `--policy`"),
    (b"\x7fELF", "a program, and not text"),
];

/// Reads a file of at most `limit` bytes, or standard input if `path` is `-`.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let too_large = || format!("{} is over the limit of {} MiB", path.display(), limit >> 20);
    let cannot_read = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        let file = File::open(path).with_context(cannot_read)?;
        let size = file.metadata().with_context(cannot_read)?.len();
        ensure!(size <= limit as u64, too_large());
        Box::new(file)
    };
    // A pipe has no size in advance, so one extra byte is read to tell whether it is over the limit.
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    ensure!(bytes.len() <= limit, too_large());
    Ok(bytes)
}

/// Reads a text file of at most `limit` bytes, and decodes it as [`decode`] does.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let bytes = read(path, limit)?;
    let text = decode(&bytes).with_context(|| path.display().to_string())?;
    Ok(text.into_owned())
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. Every line end becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    for (signature, description) in BINARY_SIGNATURES {
        ensure!(!bytes.starts_with(signature), "it is {description}");
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        let good_lines = text.lines().take_while(|line| !line.contains(['\u{fffd}', '\0'])).count();
        bail!("line {} is not UTF-8 text; save the file as UTF-8", good_lines + 1);
    }
    if text.contains('\r') {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n").into());
    }
    Ok(text)
}
