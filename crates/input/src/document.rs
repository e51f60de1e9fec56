//! TOML or JSON into a type, with errors that say where.

use anyhow::{Result, anyhow};
use haggle_model::text;
use serde::de::DeserializeOwned;
use serde_path_to_error::Path;

/// serde's words, and ours.
const PLAINER: [(&str, &str); 7] = [
    ("missing field", "missing key"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected a list"),
    ("wanted string or table", "expected a word in quotes"),
    ("expected ident", "this is not JSON"),
];

const NO_BREAK_SPACE: char = '\u{a0}';
const HAS_NO_BREAK_SPACE: &str =
    "it has a no-break space, as text from a web page can; type an ordinary one";

/// Reads `text` as JSON if it starts with a brace, and otherwise as TOML.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    if text.trim_start().starts_with('{') {
        return json(text, 0);
    }
    let place = |error: &toml::de::Error| {
        // An error about the whole file, such as a missing key, has an empty span at its start.
        error.span().filter(|span| span.end > 0).map(|span| line_of(text, span.start))
    };
    let document = toml::Deserializer::parse(text).map_err(|error| {
        let line = place(&error);
        let written = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
        let cause =
            if written.contains(NO_BREAK_SPACE) { HAS_NO_BREAK_SPACE } else { error.message() };
        describe(line, None, cause)
    })?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        describe(place(error.inner()), Some(error.path()), error.inner().message())
    })
}

/// Reads one JSON value that follows so many lines of its file.
pub(super) fn json<T: DeserializeOwned>(text: &str, lines_before: usize) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| json_error(text, error.inner(), Some(error.path()), lines_before))?;
    reader.end().map_err(|error| json_error(text, &error, None, lines_before))?;
    Ok(value)
}

/// Describes an error in the JSON `text`, which follows so many lines of its file.
pub(super) fn json_error(
    text: &str,
    error: &serde_json::Error,
    path: Option<&Path>,
    lines_before: usize,
) -> anyhow::Error {
    let message = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let cause = common_mistake(text, error).unwrap_or(message.trim_end_matches(&position));
    describe(Some(lines_before + error.line()), path, cause)
}

/// Names what stands at a syntax error, if people often write that in JSON.
fn common_mistake(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    if !error.is_syntax() {
        return None;
    }
    let lines_before = text.split_inclusive('\n').take(error.line().checked_sub(1)?);
    let offset = lines_before.map(str::len).sum::<usize>() + error.column().checked_sub(1)?;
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

/// The line that holds the byte at `offset`.
fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

fn describe(line: Option<usize>, path: Option<&Path>, message: &str) -> anyhow::Error {
    let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
    // serde's two ways to say that a word is not among those it knows.
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    let unknown =
        unknown.into_iter().find(|(start, _)| message.starts_with(start)).zip(quoted.next());
    let message = match unknown {
        Some(((_, what), word)) if word.trim() != word => {
            format!("the {what} `{}` has blanks around it", text::one_line(word, 80))
        }
        Some(((_, what), word)) => format!(
            "unknown {what} `{}`; {}",
            text::one_line(word, 80),
            text::suggestion(word, quoted)
        ),
        None => text::one_line(
            &PLAINER.iter().fold(message.to_owned(), |text, (from, to)| text.replace(from, to)),
            400,
        ),
    };
    match path.filter(|path| {
        path.iter().len() > 0
            && !path.to_string().ends_with('?')
            && !message.starts_with("unknown key")
    }) {
        Some(path) => anyhow!("{line}`{}`: {message}", text::one_line(&path.to_string(), 200)),
        None => anyhow!("{line}{message}"),
    }
}
