//! A file of Spark's `CreateSubmissionRequest` bodies: one after another, or in an array.

use anyhow::{Result, ensure};
use haggle_spark::Submission;

use super::format::Expected;
use super::{MAX_DOCUMENT, json};

/// One submission in a file.
pub struct Entry {
    /// Where it starts.
    pub place: String,
    /// It, or why Spark's REST port would turn it away.
    pub submission: Result<Submission>,
}

/// Text that is not JSON, or is another kind of file, is an error. Any other fault is its entry's.
pub fn parse(text: &str) -> Result<Vec<Entry>> {
    let items = json::items(text).map_err(|error| Expected::Submissions.explain(text, error))?;
    let entries: Vec<Entry> = items
        .iter()
        .map(|item| Entry { place: item.place(), submission: submission(item.text) })
        .collect();
    if entries.iter().all(|entry| entry.submission.is_err())
        && let Some(mismatch) = Expected::Submissions.mismatch(text)
    {
        return Err(mismatch);
    }
    Ok(entries)
}

fn submission(body: &str) -> Result<Submission> {
    ensure!(body.len() <= MAX_DOCUMENT, "it is over the limit of 1 MiB");
    Ok(Submission::parse(body.as_bytes())?)
}
