//! The error for properties and submissions that cannot be used.

/// Why properties or a submission cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SparkError {
    /// A property's value is not of the form that it must have.
    #[error("`{key}` is `{value}`, and must be {expected}")]
    Value {
        /// The property's key.
        key: String,
        /// The property's value, cut to one line.
        value: String,
        /// The form that the value must have, in words.
        expected: &'static str,
    },
    /// Any other problem, with its whole message.
    #[error("{0}")]
    Other(String),
}

impl SparkError {
    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }
}
