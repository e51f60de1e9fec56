//! Reads a file of Spark's `CreateSubmissionRequest` bodies, one after another or in an array.

use anyhow::{Result, ensure};
use haggle_spark::Submission;

use crate::file::MAX_DOCUMENT;
use crate::format::Expected;
use crate::json;

/// One submission in a file.
pub struct Entry {
    /// Where the submission starts in the file, in words for an error.
    pub place: String,
    /// The submission, or the reason why Spark's REST port would refuse it.
    pub submission: Result<Submission>,
}

/// Splits `text` into submissions. Fails only if the text is not JSON, or is another kind of file.
/// An error within one submission is returned in its [`Entry`].
pub fn parse(text: &str) -> Result<Vec<Entry>> {
    let items = json::items(text).map_err(|error| Expected::Submissions.explain(text, error))?;
    let entries: Vec<Entry> = items
        .iter()
        .map(|item| Entry { place: item.place(), submission: parse_submission(item.text) })
        .collect();
    if entries.iter().all(|entry| entry.submission.is_err())
        && let Some(mismatch) = Expected::Submissions.mismatch(text)
    {
        return Err(mismatch);
    }
    Ok(entries)
}

fn parse_submission(body: &str) -> Result<Submission> {
    ensure!(body.len() <= MAX_DOCUMENT, "it is over the limit of 1 MiB");
    Ok(Submission::parse(body.as_bytes())?)
}
