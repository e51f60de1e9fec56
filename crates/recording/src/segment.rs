//! The files of a recording: their names, and how one is opened and recognised.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use flate2::bufread::GzDecoder;
use haggle_formats::migrate::Migration;
use haggle_formats::recording::Line;

/// The most segments that are kept besides the newest.
pub(crate) const MAX_OLDER_SEGMENTS: usize = 100;

/// The bytes that every gzip file starts with.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The most bytes that are read in search of the header line's end.
const MAX_HEADER: u64 = 100;

/// A segment whose header has been read.
pub(crate) struct OpenSegment {
    /// The lines after the header, decompressed.
    pub(crate) lines: Box<dyn BufRead>,
    /// What brings those lines up to the current format.
    pub(crate) migration: Migration,
}

/// The segments of the recording at `path`, the newest first.
pub fn segments(path: &Path) -> Vec<PathBuf> {
    // A crash in the middle of a rotation can leave out one number, so a gap does not end the
    // search.
    let candidates = (0..=MAX_OLDER_SEGMENTS + 1).map(|age| segment_path(path, age));
    candidates.filter(|candidate| candidate.is_file()).collect()
}

/// Whether the segment at `path` ends before its header does, as a crash or a full disk can leave
/// it.
pub fn is_blank(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let mut file = BufReader::new(file);
    // A blank segment may have only a part of the magic number, or none of it.
    if let Ok(start) = file.fill_buf()
        && start.iter().zip(&GZIP_MAGIC).any(|(found, expected)| found != expected)
    {
        return false;
    }
    let mut lines = BufReader::new(GzDecoder::new(file)).take(MAX_HEADER);
    let result = lines.read_until(b'\n', &mut Vec::new());
    result.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// Opens the segment at `path`, compressed or not, and reads its header.
pub(crate) fn open(path: &Path) -> Result<OpenSegment> {
    let mut file = BufReader::new(File::open(path)?);
    let mut lines: Box<dyn BufRead> = if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(BufReader::new(GzDecoder::new(file)))
    } else {
        Box::new(file)
    };
    let mut header = Vec::new();
    // After a failed read, the header is incomplete and fails to parse below.
    _ = lines.by_ref().take(MAX_HEADER).read_until(b'\n', &mut header);
    let Ok(Line::HaggleRecording(format)) = serde_json::from_slice(&header) else {
        bail!("it is not a recording of haggle's")
    };
    Ok(OpenSegment { lines, migration: Migration::from_format(format)? })
}

/// The path of one segment of the recording at `path`. The newest segment's `age` is 0.
pub(crate) fn segment_path(path: &Path, age: usize) -> PathBuf {
    if age == 0 { path.to_owned() } else { path.with_added_extension(age.to_string()) }
}
