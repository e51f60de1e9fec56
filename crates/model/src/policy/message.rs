//! What a policy has said, or what has gone wrong with it.

use std::ops::Deref;
use std::sync::Arc;

use crate::text;

/// The most characters of a message that are kept.
const MAX_LENGTH: usize = 400;

/// A policy's name, with its own words or a description of its fault. Cloning is cheap, so one message
/// can be shared by all the offers that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyMessage(Arc<MessageParts>);

/// What a [`PolicyMessage`] holds.
#[derive(Debug, PartialEq, Eq)]
pub struct MessageParts {
    /// The policy's name.
    pub policy: Arc<str>,
    /// The message, as one printable line.
    pub text: Arc<str>,
}

impl Deref for PolicyMessage {
    type Target = MessageParts;

    #[inline]
    fn deref(&self) -> &MessageParts {
        &self.0
    }
}

impl PolicyMessage {
    /// A message about `policy`. `text` may be the policy's own, so it is cut to one printable line.
    pub fn new(policy: Arc<str>, text: &str) -> Self {
        Self(Arc::new(MessageParts { policy, text: text::one_line(text, MAX_LENGTH).into() }))
    }

    /// The line that tells users of this fault, with the policy's name.
    pub fn describe_fault(&self) -> String {
        format!("policy `{}` failed: {}", self.policy, self.text)
    }

    /// Whether `other` is a clone of this message. That is cheaper to check than equality.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
