//! Splits a saved RecordIO stream into records. This is more lenient than reading a master's own
//! stream, because a saved one may have gained whitespace between records, or Windows' line ends.

use anyhow::{Context, Result, ensure};

/// Whether `bytes` start with a record's length, on a line of its own.
pub(super) fn is_stream(bytes: &[u8]) -> bool {
    split_length(bytes.trim_ascii_start()).is_some()
}

/// Splits a stream into its records.
pub(super) fn split(stream: &[u8]) -> Result<Vec<&[u8]>> {
    let mut records = Vec::new();
    let mut rest = stream.trim_ascii_start();
    while !rest.is_empty() {
        let number = records.len() + 1;
        let offset = stream.len() - rest.len();
        let cut_short = || format!("the stream is cut short in record {number}");
        ensure!(!rest.iter().all(u8::is_ascii_digit), cut_short());
        let (length, body) = split_length(rest)
            .with_context(|| format!("expected a record's length at byte {offset}"))?;
        let (record, after) = body.split_at_checked(length).with_context(cut_short)?;
        records.push(record);
        rest = after.trim_ascii_start();
    }
    Ok(records)
}

/// Parses the length on the first line of `bytes`, and returns it with the bytes after that line.
fn split_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = bytes.split_at_checked(count)?;
    let body = rest.strip_prefix(b"\n").or_else(|| rest.strip_prefix(b"\r\n"))?;
    Some((str::from_utf8(digits).ok()?.parse().ok()?, body))
}
