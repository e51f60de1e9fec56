//! Splits a file into its JSON values, and inspects an object's keys without parsing its values.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::document;

/// One JSON value of a file: a top-level value, or an element of a top-level array.
pub(crate) struct Item<'a> {
    /// The value as it is written.
    pub(crate) text: &'a str,
    /// How many lines of the file come before the line on which the value starts.
    lines_before: usize,
    /// The value's position in its array, from 1, if it is in one.
    position: Option<usize>,
}

/// A JSON object whose values are not parsed yet.
pub(crate) struct Object<'a>(BTreeMap<String, &'a RawValue>);

/// Splits `text` into items. Whitespace between and within them does not matter.
pub(crate) fn items(text: &str) -> Result<Vec<Item<'_>>> {
    let syntax_error = |error| document::json_syntax_error(text, error);
    let mut items = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(syntax_error)?.get();
        if !value.starts_with('[') {
            items.push(Item { text: value, lines_before: 0, position: None });
            continue;
        }
        let members: Vec<&RawValue> = serde_json::from_str(value).map_err(syntax_error)?;
        for (position, member) in (1..).zip(members) {
            items.push(Item { text: member.get(), lines_before: 0, position: Some(position) });
        }
    }

    let mut counted = 0;
    let mut lines_before = 0;
    for item in &mut items {
        // INVARIANT: every item is a slice of `text`, and they are in order.
        let start = item.text.as_ptr().addr() - text.as_ptr().addr();
        lines_before += text.get(counted..start).unwrap_or_default().matches('\n').count();
        item.lines_before = lines_before;
        counted = start;
    }
    Ok(items)
}

impl Item<'_> {
    /// Where the item starts, in words for an error, such as `item 2: line 14`.
    pub(crate) fn place(&self) -> String {
        let line = self.lines_before + 1;
        match self.position {
            Some(position) => format!("item {position}: line {line}"),
            None => format!("line {line}"),
        }
    }

    /// Deserializes the item. An error names the item's position and the line in the file.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = document::json(self.text, self.lines_before);
        match self.position {
            Some(position) => parsed.with_context(|| format!("item {position}")),
            None => parsed,
        }
    }
}

impl<'a> Object<'a> {
    /// Parses the keys of `text`. Returns `None` if it is not a JSON object.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether the object has `key` with a value other than `null`.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.raw(key) != "null"
    }

    pub(crate) fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }

    pub(crate) fn has_array(&self, key: &str) -> bool {
        self.raw(key).starts_with('[')
    }

    pub(crate) fn has_object(&self, key: &str) -> bool {
        self.raw(key).starts_with('{')
    }

    pub(crate) fn object(&self, key: &str) -> Option<Self> {
        Self::of(self.raw(key))
    }

    pub(crate) fn string(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)).ok()
    }

    /// The value of `key` as it is written, or `null` if the object has no such key.
    fn raw(&self, key: &str) -> &'a str {
        self.0.get(key).map_or("null", |value| value.get())
    }
}
