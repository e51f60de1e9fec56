//! Reads job files, in TOML or JSON.

mod draft;
mod file;
mod health;
mod invalid;
mod update;
mod values;

use anyhow::Result;
use haggle_model::JobSpec;
use haggle_model::policy::PolicyError;

pub use self::draft::{draft, draft_of, draft_of_keys};
use self::file::JobFile;
use crate::format::Expected;
use crate::location::{KeyPath, LocatedError, Node, Subject};
use crate::{document, json, nulls};

/// The table of a job file that holds the keys which policies read.
const POLICY_TABLE: &str = "policy";

/// How many of the words that a policy quotes in a refusal are tried as keys.
const MAX_QUOTED_WORDS: usize = 16;

/// Parses and checks the text of a job file.
pub fn parse(text: &str) -> Result<JobSpec> {
    let file: JobFile = document::parse(text).map_err(|error| add_hint(text, error))?;
    file.into_job()
        .map_err(|invalid| LocatedError::at_key(text, &invalid.path, invalid.message).into())
}

/// The warnings about a job file that [`parse`] accepts: one for each key that is `null`.
pub fn warnings(text: &str) -> Vec<String> {
    nulls::warnings(text)
}

/// Turns the policies' refusal of the job in `text` into an error at the key that it is about.
pub fn refusal(text: &str, error: &PolicyError) -> anyhow::Error {
    let message = error.to_string();
    let located = match error {
        PolicyError::UnreadKey(key, _) => {
            let message = match stock_reader(key) {
                Some(name) => format!(
                    "no active policy reads the key `{key}`; the stock policy `{name}` would"
                ),
                None => message,
            };
            LocatedError::at_unknown_key(text, &KeyPath::new(&[POLICY_TABLE, key]), message)
        }
        PolicyError::Refused(refusal) => {
            let reason = &refusal.text;
            LocatedError::at_node(text, |root| refused_key(root, reason), Subject::Value, message)
        }
        // The other errors are about the policies themselves, or about the job as a whole.
        _ => LocatedError::on_line(None, message),
    };
    located.into()
}

/// The name of the stock policy that reads the job key `key`, if there is one.
fn stock_reader(key: &str) -> Option<&'static str> {
    let reads_key = |bytes| {
        haggle_sandbox::read_manifest(bytes)
            .is_ok_and(|manifest| manifest.job_keys.contains_key(key))
    };
    haggle_stock::COMPONENTS.iter().find(|(_, bytes)| reads_key(bytes)).map(|&(name, _)| name)
}

/// Finds the key that a policy's `reason` for refusing a job is about.
///
/// A policy answers with text alone. The SDK starts that text with the key's path in backticks, and
/// a policy's own checks quote keys in the same way. So this takes the first quoted word that is a
/// path in `[policy]`, a path in the job, or a key deeper in `[policy]` or `[resources]`.
fn refused_key<'a>(root: &'a Node, reason: &str) -> Option<&'a Node> {
    let policy = root.member(POLICY_TABLE);
    document::quoted_words(reason).take(MAX_QUOTED_WORDS).find_map(|word| {
        policy
            .and_then(|policy| policy.find_spelled(word))
            .or_else(|| root.find_spelled(word))
            .or_else(|| policy?.descendant(word))
            .or_else(|| root.member("resources")?.member(word))
    })
}

/// Improves an `error` from deserializing a job file with what its author probably meant.
fn add_hint(text: &str, mut error: anyhow::Error) -> anyhow::Error {
    if let Some(mismatch) = Expected::Job.mismatch(text) {
        return mismatch;
    }
    if let Ok(items) = json::items(text)
        && (items.len() > 1 || text.trim_start().starts_with('['))
    {
        return Expected::Job.refuse("a list of JSON values, and each job needs its own file");
    }
    // An unknown key that is near no known one gets the list of known keys, which has `policy`.
    if let Some(LocatedError { message, .. }) = error.downcast_mut()
        && message.contains("unknown key")
        && message.contains("`policy`")
    {
        message.push_str(". A policy's key goes under `[policy]`");
    }
    error
}
