//! Quoting for the shell that Mesos runs a task's command with.

use crate::error::SparkError;

/// `word`, quoted so that the shell passes it on byte for byte as one argument.
pub(crate) fn quote(word: &str) -> Result<String, SparkError> {
    match shlex::try_quote(word) {
        Ok(quoted) => Ok(quoted.into_owned()),
        Err(_) => Err(SparkError::other("a NUL character cannot be passed to a program")),
    }
}
