//! Parsing a list of Marathon's constraints, in any of the forms that Marathon and DC/OS accept.

use std::ops::Deref;

use haggle_sdk::Value::Scalar;
use serde_json::Value;

use crate::rule::Rule;

/// The advice for a user who has written something that is not a constraint.
const FORMS: &str = r#"write [["hostname", "UNIQUE"]] or "hostname:UNIQUE""#;

/// A list of Marathon's constraints. It deserializes from these forms:
///
/// - an app's in Marathon's API: `[["hostname", "UNIQUE"]]`
/// - a pod's in Marathon's API: `[{"fieldName": "hostname", "operator": "UNIQUE"}]`
/// - the text of Marathon's web UI: `hostname:UNIQUE, rack:GROUP_BY:3`
/// - JSON inside a string, as in a DC/OS package's option
#[derive(Default, serde::Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Placement(pub(crate) Vec<Rule>);

impl Deref for Placement {
    type Target = [Rule];

    fn deref(&self) -> &[Rule] {
        &self.0
    }
}

impl TryFrom<Value> for Placement {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let mut rules = Vec::new();
        for words in from_json(&written)? {
            rules.push(Rule::new(&words)?);
        }
        Ok(Self(rules))
    }
}

/// One constraint as text: its field, its operator, and its value if it has one.
type Words = Vec<String>;

/// Reads a list of constraints, or a single constraint, in any form.
fn from_json(written: &Value) -> Result<Vec<Words>, String> {
    let items = match written {
        Value::Null => return Ok(Vec::new()),
        Value::String(text) => return from_text(text),
        Value::Array(items) if !is_one_constraint(items) => items.as_slice(),
        _ => std::slice::from_ref(written),
    };
    let mut all = Vec::new();
    for item in items {
        if let Value::String(text) = item {
            all.extend(from_text(text)?);
        } else {
            let Some(words) = words_of(item) else {
                return Err(format!("{item} is not a constraint; {FORMS}"));
            };
            all.push(words);
        }
    }
    Ok(all)
}

/// Whether a list is a single constraint, such as `["hostname", "UNIQUE"]`, rather than a list of
/// constraints.
fn is_one_constraint(items: &[Value]) -> bool {
    items.first().and_then(Value::as_str).is_some_and(|first| !first.contains([':', '[']))
}

/// Reads `["rack", "GROUP_BY", 3]`, or a pod's `{"fieldName": ..., "operator": ..., "value": ...}`.
/// Returns `None` for anything else.
fn words_of(constraint: &Value) -> Option<Words> {
    let mut parts: Vec<&Value> = match constraint {
        Value::Array(parts) => parts.iter().collect(),
        Value::Object(fields) => {
            let mut parts = vec![fields.get("fieldName")?, fields.get("operator")?];
            if let Some(value) = fields.get("value") {
                parts.push(value);
            }
            let has_unknown_keys = parts.len() != fields.len();
            if has_unknown_keys {
                return None;
            }
            parts
        }
        _ => return None,
    };
    // A null value is the same as no value.
    if let [_, _, Value::Null] = parts.as_slice() {
        parts.pop();
    }
    let word = |part: &Value| match part.as_f64() {
        Some(number) => Some(Scalar(number).text().into_owned()),
        None => part.as_str().map(str::to_owned),
    };
    parts.into_iter().map(word).collect()
}

/// Reads `hostname:UNIQUE, rack:GROUP_BY:3`, or JSON in a string.
fn from_text(text: &str) -> Result<Vec<Words>, String> {
    if text.trim_start().starts_with(['[', '{']) {
        let written = serde_json::from_str(text)
            .map_err(|error| format!("`{text}` starts as JSON, but is not: {error}"))?;
        return from_json(&written);
    }
    let mut all = Vec::new();
    for constraint in split(text, ',')? {
        if constraint.is_empty() {
            continue;
        }
        let words = split(&constraint, ':')?;
        if !(2..=3).contains(&words.len()) {
            return Err(format!(
                "`{constraint}` is not FIELD:OPERATOR or FIELD:OPERATOR:VALUE; put commas between \
                 constraints, and a backslash before a comma or a colon in a value"
            ));
        }
        all.push(words);
    }
    Ok(all)
}

/// Splits `text` at each `separator`, except one that follows a backslash or is inside brackets,
/// like the comma in `\d{1,3}`. The parts are trimmed, and a backslash before a separator is
/// removed.
fn split(text: &str, separator: char) -> Result<Vec<String>, String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut open_brackets = Vec::new();
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        let innermost = open_brackets.last().copied();
        match c {
            '\\' => {
                let escaped = characters.next();
                if escaped != Some(separator) {
                    part.push('\\');
                }
                if let Some(escaped) = escaped {
                    part.push(escaped);
                }
                continue;
            }
            _ if c == separator && innermost.is_none() => {
                parts.push(part.trim().to_owned());
                part.clear();
                continue;
            }
            '[' => open_brackets.push(c),
            // Inside square brackets, parentheses and braces are ordinary characters.
            '(' | '{' if innermost != Some('[') => open_brackets.push(c),
            ']' if innermost == Some('[') => _ = open_brackets.pop(),
            ')' | '}' if innermost != Some('[') => _ = open_brackets.pop(),
            _ => {}
        }
        part.push(c);
    }
    if let Some(bracket) = open_brackets.last() {
        return Err(format!("a `{bracket}` in `{text}` is not closed"));
    }
    parts.push(part.trim().to_owned());
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_separator_in_brackets_or_after_a_backslash_belongs_to_the_value() {
        let cases = [
            (r"h:LIKE:(?:a|b)\d{1,3}", r"(?:a|b)\d{1,3}"),
            (r"h:LIKE:[(,]\.", r"[(,]\."),
            (r"h:IS:a\,b\:c", "a,b:c"),
            ("h:IS:{a,b}", "{a,b}"),
        ];
        for (text, value) in cases {
            let all = from_text(&format!("{text} , r:UNIQUE,")).unwrap();
            assert_eq!((all.len(), all[0][2].as_str()), (2, value));
        }
    }

    #[test]
    fn malformed_constraints_are_refused() {
        for written in [
            json!("rack"),
            json!("rack:a,b"),
            json!("rack:LIKE:a;hostname:UNIQUE"),
            json!("rack:IS:(,hostname:UNIQUE"),
            json!("[['rack', 'UNIQUE']]"),
            json!(3),
            json!(["rack"]),
            json!([["rack", "LIKE"]]),
            json!([["rack", "LIKE", "a)|(b"]]),
            json!([["rack", "MAX_PER", -1]]),
            json!([["rack", "MAX_PER", 1.5]]),
            json!([["r", "NEAR"]]),
            json!([{"fieldName": "rack", "operator": "CLUSTER", "valu": "a"}]),
        ] {
            assert!(Placement::try_from(written.clone()).is_err(), "{written}");
        }
    }
}
