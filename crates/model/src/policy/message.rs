//! What a policy has said, or what has gone wrong with it.

use std::ops::Deref;
use std::sync::Arc;

use crate::text;

/// The most characters of a message that are kept.
const MAX_LENGTH: usize = 400;

/// A policy, and what it said or did. One is shared by all the offers that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyMessage(Arc<MessageParts>);

/// What a [`PolicyMessage`] holds.
#[derive(Debug, PartialEq, Eq)]
pub struct MessageParts {
    /// The policy's name.
    pub policy: Arc<str>,
    /// One printable line.
    pub text: Arc<str>,
}

impl Deref for PolicyMessage {
    type Target = MessageParts;

    fn deref(&self) -> &MessageParts {
        &self.0
    }
}

impl PolicyMessage {
    /// A message about `policy`. `text` may be the policy's own, so it is cut to one printable line.
    pub fn new(policy: Arc<str>, text: &str) -> Self {
        Self(Arc::new(MessageParts { policy, text: text::one_line(text, MAX_LENGTH).into() }))
    }

    /// Whether `other` is a copy of this very message. That is cheaper to tell than equality.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
