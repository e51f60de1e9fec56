//! Errors that point at a place in a TOML or JSON document.
//!
//! The code that finds an error knows the [`KeyPath`] that the error is about. The path is looked
//! up in the document's [`Node`]s, which carry the parser's spans. The span gives the line number
//! for the message, and an [`Excerpt`] of the line if the line is safe to print.

mod excerpt;
mod outline;

use std::fmt;
use std::ops::Range;

use self::excerpt::Excerpt;
pub(crate) use self::outline::{KeyPath, Node, Subject, is_json, line_of};

/// An error in a document. It is displayed as `line 3: MESSAGE`, or as the bare message if it has
/// no line.
#[derive(Debug)]
pub(crate) struct LocatedError {
    line: Option<usize>,
    pub(crate) message: String,
    excerpt: Option<Excerpt>,
}

/// Renders the line that `error` points at, with the mistake underlined, as plain text for a
/// terminal. Returns `None` if the error points at no line, or the line is not safe to print.
pub fn snippet(error: &anyhow::Error) -> Option<String> {
    let located = error.chain().find_map(|cause| cause.downcast_ref::<LocatedError>())?;
    located.excerpt.as_ref().map(Excerpt::render)
}

/// Removes the line and the snippet from `error`. This is for an error in a document that haggle
/// generated, whose lines mean nothing to the user.
pub fn without_line(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<LocatedError>() {
        Ok(located) => anyhow::Error::msg(located.message),
        Err(error) => error,
    }
}

impl LocatedError {
    /// An error with no excerpt. Text that does not parse gets this kind, because nothing tells
    /// which parts of it are secret: it may even be a credentials file, passed by mistake.
    pub(crate) fn on_line(line: Option<usize>, message: String) -> Self {
        Self { line, message, excerpt: None }
    }

    /// An error about the bytes `span` of `text`, whose parsed form is `root`.
    pub(crate) fn at_span(
        text: &str,
        root: &Node,
        span: Range<usize>,
        subject: Subject,
        message: String,
    ) -> Self {
        let line = Some(line_of(text, span.start));
        Self { line, message, excerpt: Excerpt::new(text, root, span, subject) }
    }

    /// An error about the value at `path`. It has no line if `text` does not set that key.
    pub(crate) fn at_key(text: &str, path: &KeyPath, message: String) -> Self {
        Self::at_node(text, |root| root.find(path), Subject::Value, message)
    }

    /// An error that says that the key at `path` is unknown.
    pub(crate) fn at_unknown_key(text: &str, path: &KeyPath, message: String) -> Self {
        Self::at_node(text, |root| root.find(path), Subject::UnknownKey, message)
    }

    /// An error about the node that `find` picks, given the root of `text`.
    pub(crate) fn at_node(
        text: &str,
        find: impl FnOnce(&Node) -> Option<&Node>,
        subject: Subject,
        message: String,
    ) -> Self {
        let Some(root) = Node::parse(text) else { return Self::on_line(None, message) };
        let Some(node) = find(&root) else { return Self::on_line(None, message) };
        let mut error = Self::at_span(text, &root, node.span_of(subject), subject, message);
        // Programs send JSON on a single line, where `line 1` would tell the reader nothing.
        if !text.trim().contains('\n') {
            error.line = None;
        }
        error
    }
}

impl fmt::Display for LocatedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for LocatedError {}
