//! Deserializes a TOML or JSON document, with errors in plain words that name the line and the key.

use anyhow::Result;
use haggle_model::text;
use serde::de::DeserializeOwned;
use serde_path_to_error::Path;

use crate::location::{KeyPath, LocatedError, Node, Subject, is_json, line_of};

/// Phrases in serde's messages, each with the plainer phrase that replaces it.
const PLAINER_PHRASES: [(&str, &str); 7] = [
    ("missing field", "missing key"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected a list"),
    ("wanted string or table", "expected a word in quotes"),
    ("expected ident", "this is not JSON"),
];

/// How serde starts its message about a key that a struct does not have.
const UNKNOWN_FIELD: &str = "unknown field";
/// How serde starts its message about a word that an enum does not have.
const UNKNOWN_VARIANT: &str = "unknown variant";

const NO_BREAK_SPACE: char = '\u{a0}';
const HAS_NO_BREAK_SPACE: &str =
    "it has a no-break space, as text from a web page can; type an ordinary one";

/// Reads `text` as JSON if it starts with a brace, and otherwise as TOML. An error in a key or a
/// value may have a [`snippet`](crate::snippet).
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    if is_json(text) {
        return Ok(deserialize_json(text).map_err(|failure| failure.locate(text))?);
    }
    let document =
        toml::Deserializer::parse(text).map_err(|error| toml_syntax_error(text, &error))?;
    Ok(serde_path_to_error::deserialize(document).map_err(|error| toml_data_error(text, &error))?)
}

/// Reads one JSON value that starts after `lines_before` lines of its file. Its errors have no
/// snippet: the value may be a master's whole state, which is large and holds others' secrets.
pub(crate) fn json<T: DeserializeOwned>(text: &str, lines_before: usize) -> Result<T> {
    Ok(deserialize_json(text).map_err(|failure| failure.on_line(text, lines_before))?)
}

/// Describes a syntax error in the JSON `text`.
pub(crate) fn json_syntax_error(text: &str, error: serde_json::Error) -> anyhow::Error {
    JsonFailure { error, path: None }.on_line(text, 0).into()
}

/// The words that `message` quotes in backticks, in order.
pub(crate) fn quoted_words(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

/// The span of a TOML error. An error about the whole file, such as a missing key, has none.
fn toml_span(error: &toml::de::Error) -> Option<std::ops::Range<usize>> {
    // The parser gives such an error an empty span at the start of the file.
    error.span().filter(|span| span.end > 0)
}

fn toml_syntax_error(text: &str, error: &toml::de::Error) -> LocatedError {
    let line = toml_span(error).map(|span| line_of(text, span.start));
    let written = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    let cause = if written.contains(NO_BREAK_SPACE) { HAS_NO_BREAK_SPACE } else { error.message() };
    LocatedError::on_line(line, describe(None, cause))
}

fn toml_data_error(
    text: &str,
    error: &serde_path_to_error::Error<toml::de::Error>,
) -> LocatedError {
    let cause = error.inner().message();
    let message = describe(Some(error.path()), cause);
    match (toml_span(error.inner()), Node::parse(text)) {
        (Some(span), Some(root)) => {
            LocatedError::at_span(text, &root, span, subject(cause), message)
        }
        _ => LocatedError::on_line(None, message),
    }
}

/// An error from the JSON parser, and the path of the value that it was reading.
struct JsonFailure {
    error: serde_json::Error,
    path: Option<Path>,
}

fn deserialize_json<T: DeserializeOwned>(text: &str) -> Result<T, JsonFailure> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        JsonFailure { path: Some(error.path().clone()), error: error.into_inner() }
    })?;
    deserializer.end().map_err(|error| JsonFailure { error, path: None })?;
    Ok(value)
}

impl JsonFailure {
    /// The error, on the line where the parser stopped.
    fn on_line(&self, text: &str, lines_before: usize) -> LocatedError {
        LocatedError::on_line(Some(lines_before + self.error.line()), self.message(text))
    }

    /// The error, at the value that its path leads to if that can be found. That is more exact than
    /// where the parser stopped, which may be a closing brace on a later line.
    fn locate(&self, text: &str) -> LocatedError {
        let cause = self.error.to_string();
        // The path of a repeated key leads only to the object that holds it.
        if self.error.is_data()
            && !cause.starts_with("duplicate field")
            && let Some(path) = self.path.as_ref().and_then(KeyPath::from_serde)
            && let Some(root) = Node::parse(text)
            && let Some(node) = root.find(&path)
        {
            let subject = subject(&cause);
            let span = node.span_of(subject);
            // A node beyond where the parser stopped is a later use of the same key.
            if line_of(text, span.start) <= self.error.line() {
                return LocatedError::at_span(text, &root, span, subject, self.message(text));
            }
        }
        self.on_line(text, 0)
    }

    fn message(&self, text: &str) -> String {
        let with_position = self.error.to_string();
        let position = format!(" at line {} column {}", self.error.line(), self.error.column());
        let cause = self.common_mistake(text).unwrap_or(with_position.trim_end_matches(&position));
        describe(self.path.as_ref(), cause)
    }

    /// Names the mistake at a syntax error, if it is one that people often make in JSON.
    fn common_mistake(&self, text: &str) -> Option<&'static str> {
        if !self.error.is_syntax() {
            return None;
        }
        let lines_before = text.split_inclusive('\n').take(self.error.line().checked_sub(1)?);
        let line_start: usize = lines_before.map(str::len).sum();
        let offset = line_start + self.error.column().checked_sub(1)?;
        let (before, rest) = text.split_at_checked(offset)?;
        if rest.starts_with("NaN") || rest.starts_with("Infinity") {
            Some("JSON has no `NaN` or `Infinity`")
        } else if rest.starts_with(['/', '#']) {
            Some("JSON has no comments")
        } else if rest.starts_with([']', '}']) && before.trim_end().ends_with(',') {
            Some("trailing comma")
        } else if rest.starts_with(['\'', '‘', '“']) {
            Some("JSON takes only plain double quotes")
        } else if rest.starts_with(NO_BREAK_SPACE) {
            Some(HAS_NO_BREAK_SPACE)
        } else {
            None
        }
    }
}

/// What serde's message `cause` finds fault with.
fn subject(cause: &str) -> Subject {
    if cause.starts_with(UNKNOWN_FIELD) { Subject::UnknownKey } else { Subject::Value }
}

/// Rewords serde's message `cause`, and puts the path before it where that adds something.
fn describe(path: Option<&Path>, cause: &str) -> String {
    let message = reword(cause);
    let Some(path) = path else { return message };
    let spelled = path.to_string();
    let is_root = path.iter().len() == 0;
    // A `?` stands for a key that was not read before the error.
    if is_root || spelled.ends_with('?') || message.starts_with("unknown key") {
        return message;
    }
    format!("`{}`: {message}", text::one_line(&spelled, 200))
}

/// Puts serde's message `cause` in plain words, with a suggestion for a misspelt key or value.
fn reword(cause: &str) -> String {
    for (start, noun) in [(UNKNOWN_FIELD, "key"), (UNKNOWN_VARIANT, "value")] {
        // serde quotes the unknown word first, and then the words that it expected.
        let mut words = quoted_words(cause);
        if cause.starts_with(start)
            && let Some(unknown) = words.next()
        {
            let shown = text::one_line(unknown, 80);
            if unknown.trim() != unknown {
                return format!("the {noun} `{shown}` has blanks around it");
            }
            return format!("unknown {noun} `{shown}`; {}", text::suggestion(unknown, words));
        }
    }
    let mut message = cause.to_owned();
    for (phrase, plainer) in PLAINER_PHRASES {
        message = message.replace(phrase, plainer);
    }
    text::one_line(&message, 400)
}
