//! Files of many JSON values, in any layout, and a first look at each before it is parsed.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::document;

/// One value of a file: one that stands by itself, or a member of an array that does.
pub(super) struct Item<'a> {
    pub(super) text: &'a str,
    lines_before: usize,
    /// Its position in its array, from 1.
    position: Option<usize>,
}

/// An object whose values are not parsed yet.
pub(super) struct Object<'a>(BTreeMap<String, &'a RawValue>);

/// Splits `text` into items. Blanks and line breaks between and within them do not matter.
pub(super) fn items(text: &str) -> Result<Vec<Item<'_>>> {
    let syntax_error = |error| document::json_error(text, &error, None, 0);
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

    let (mut counted, mut lines_before) = (0, 0);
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
    /// Where it starts, for an error.
    pub(super) fn place(&self) -> String {
        let line = self.lines_before + 1;
        match self.position {
            Some(position) => format!("item {position}: line {line}"),
            None => format!("line {line}"),
        }
    }

    /// Parses it, with an error that says where.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = document::json(self.text, self.lines_before);
        match self.position {
            Some(position) => parsed.with_context(|| format!("item {position}")),
            None => parsed,
        }
    }
}

impl<'a> Object<'a> {
    /// The object that `text` is, if it is one.
    pub(super) fn of(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether `key` is there, and not `null`.
    pub(super) fn has(&self, key: &str) -> bool {
        self.raw(key) != "null"
    }

    pub(super) fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }

    pub(super) fn has_array(&self, key: &str) -> bool {
        self.raw(key).starts_with('[')
    }

    pub(super) fn has_object(&self, key: &str) -> bool {
        self.raw(key).starts_with('{')
    }

    pub(super) fn object(&self, key: &str) -> Option<Self> {
        Self::of(self.raw(key))
    }

    pub(super) fn string(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)).ok()
    }

    fn raw(&self, key: &str) -> &'a str {
        self.0.get(key).map_or("null", |value| value.get())
    }
}
