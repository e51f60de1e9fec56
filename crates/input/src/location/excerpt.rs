//! The line of a document that is printed under an error.
//!
//! Errors end up in CI logs and bug reports, so a line is printed only if it is known to be
//! harmless. When in doubt there is no excerpt, and the message still names the line.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use haggle_model::is_secret;

use super::outline::{Content, Node, Subject, line_of};

/// The longest line that is printed, in characters.
const MAX_LENGTH: usize = 120;

/// A line that is safe to print, without its comment.
#[derive(Debug)]
pub(super) struct Excerpt {
    /// The line's number, from 1.
    number: usize,
    text: String,
    /// The bytes of `text` to underline.
    highlight: Range<usize>,
}

/// What the parsed document has on one line.
struct LineContents {
    /// The line's bytes in the document.
    line: Range<usize>,
    may_be_secret: bool,
    /// Where the last key or value that ends on the line ends. A comment can only start after it.
    last_end: usize,
    /// Where each string on the line starts.
    string_starts: Vec<usize>,
}

impl Excerpt {
    /// Takes the line on which `span` starts from `text`, whose parsed form is `root`. Returns
    /// `None` if the line is long, has a control character, or may hold a secret.
    pub(super) fn new(
        text: &str,
        root: &Node,
        span: Range<usize>,
        subject: Subject,
    ) -> Option<Self> {
        let (before, after) = text.split_at_checked(span.start)?;
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let end = span.start + after.find('\n').unwrap_or(after.len());
        let contents = LineContents::of(root, start..end);
        if contents.may_be_secret {
            return None;
        }

        let mut cut = None;
        if subject == Subject::UnknownKey {
            cut = contents.string_starts.into_iter().filter(|&start| start >= span.start).min();
        }
        let shown = if let Some(cut) = cut {
            format!("{}…", text.get(start..cut)?)
        } else {
            let comment = text.get(contents.last_end..end)?.find('#');
            let code_end = comment.map_or(end, |offset| contents.last_end + offset);
            text.get(start..code_end)?.trim_end().to_owned()
        };
        if shown.chars().count() > MAX_LENGTH || shown.contains(is_unprintable) {
            return None;
        }

        let highlight_start = span.start - start;
        let highlight_end = shown.floor_char_boundary(span.end - start);
        if highlight_start >= highlight_end {
            return None;
        }
        let number = line_of(text, span.start);
        Some(Self { number, text: shown, highlight: highlight_start..highlight_end })
    }

    /// Draws the line with its number and its underline, in plain text.
    pub(super) fn render(&self) -> String {
        let snippet = Snippet::source(self.text.as_str())
            .line_start(self.number)
            .annotation(AnnotationKind::Primary.span(self.highlight.clone()));
        Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)])
    }
}

impl LineContents {
    fn of(root: &Node, line: Range<usize>) -> Self {
        let last_end = line.start;
        let mut contents = Self { line, may_be_secret: false, last_end, string_starts: Vec::new() };
        for child in root.children() {
            contents.add(child, false);
        }
        contents
    }

    /// Adds what `node` and its descendants have on the line. Every node is visited, because the
    /// span of a TOML table does not cover its members.
    fn add(&mut self, node: &Node, is_under_secret_key: bool) {
        let mut is_secret = is_under_secret_key;
        if let Some(key) = &node.key {
            is_secret |= is_secret_key(&key.name);
            self.add_span(&key.span, is_secret);
        }
        match &node.content {
            Content::Text(text) => {
                self.add_span(&node.span, is_secret || may_hold_secret(text));
                if self.line.contains(&node.span.start) {
                    self.string_starts.push(node.span.start);
                }
            }
            Content::Unread => self.add_span(&node.span, true),
            Content::Literal | Content::Children(_) => self.add_span(&node.span, is_secret),
        }
        for child in node.children() {
            self.add(child, is_secret);
        }
    }

    fn add_span(&mut self, span: &Range<usize>, is_secret: bool) {
        if span.end <= self.line.start || span.start >= self.line.end {
            return;
        }
        self.may_be_secret |= is_secret;
        if span.end <= self.line.end {
            self.last_end = self.last_end.max(span.end);
        }
    }
}

/// Whether everything under this key may be secret. Matching `env` anywhere in the key also covers
/// a misspelt `envs`, and Spark's `spark.executorEnv.NAME`. A command may have a password among its
/// arguments.
fn is_secret_key(key: &str) -> bool {
    let lower = key.to_lowercase();
    lower.contains("env") || lower.contains("command") || may_hold_secret(key)
}

/// Whether a string may have the login or the query of an address, however malformed, or mentions
/// a secret as `--password=…` does.
fn may_hold_secret(text: &str) -> bool {
    text.contains(['@', '?']) || is_secret(text)
}

/// Whether a terminal would obey the character, or let it hide or reorder its neighbours. A tab is
/// allowed, since the renderer turns it into spaces.
fn is_unprintable(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
    );
    is_invisible || (character.is_control() && character != '\t')
}
