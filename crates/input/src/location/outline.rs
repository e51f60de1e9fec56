//! The keys and values of a parsed TOML or JSON document, each with its span in the text.

use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// How many levels of a JSON document are outlined. Each level scans its text again, and nothing
/// else bounds the depth of a raw value.
const MAX_JSON_DEPTH: usize = 8;

/// The way from a document's root to one value, such as `resources.cpus` or `ports[1]`.
#[derive(Clone, Debug)]
pub(crate) struct KeyPath(Vec<Segment>);

#[derive(Clone, Debug)]
enum Segment {
    Key(String),
    Index(usize),
}

/// A value of a document.
pub(crate) struct Node {
    /// The key that the value is under. The root and the items of a list have none.
    pub(super) key: Option<Key>,
    /// Where the value is written. For a TOML table with a header, this is only the header.
    pub(super) span: Range<usize>,
    pub(super) content: Content,
}

/// A key, with its escapes decoded.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) span: Range<usize>,
}

/// What a [`Node`] holds.
pub(super) enum Content {
    /// A string, with its escapes decoded.
    Text(String),
    /// A number, a boolean, a date or `null`.
    Literal,
    /// The members of a table, or the items of a list.
    Children(Vec<Node>),
    /// A JSON value that is too deep to outline, or has an escape that cannot be decoded.
    Unread,
}

/// What an error finds fault with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// The value of a known key.
    Value,
    /// A key that haggle does not know. Its value could be anything, such as a password that
    /// belongs under `env`, so the excerpt stops at the first string after the key.
    UnknownKey,
}

/// The number, from 1, of the line that holds the byte at `offset`.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Whether a document is read as JSON. Any other is read as TOML.
pub(crate) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

impl KeyPath {
    /// The path through these keys, from the outermost.
    pub(crate) fn new(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| Segment::Key(key.to_owned())).collect())
    }

    /// The path of one item, counted from 0, of the list at this path.
    pub(crate) fn item(mut self, index: usize) -> Self {
        self.0.push(Segment::Index(index));
        self
    }

    /// The path at which deserialization failed. Returns `None` for the root, and for a path that
    /// serde could not track.
    pub(crate) fn from_serde(path: &serde_path_to_error::Path) -> Option<Self> {
        use serde_path_to_error::Segment as Tracked;
        let mut segments = Vec::new();
        for segment in path {
            segments.push(match segment {
                Tracked::Seq { index } => Segment::Index(*index),
                Tracked::Map { key } | Tracked::Enum { variant: key } => Segment::Key(key.clone()),
                Tracked::Unknown => return None,
            });
        }
        (!segments.is_empty()).then_some(Self(segments))
    }
}

impl Node {
    /// Parses a document, and returns its root. Returns `None` if it has a syntax error.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if is_json(text) {
            return Some(Self::from_json(text, serde_json::from_str(text).ok()?, 0));
        }
        let table = DeTable::parse(text).ok()?;
        Some(Self { key: None, span: table.span(), content: toml_members(table.get_ref()) })
    }

    /// The node at `path` below this one.
    pub(crate) fn find(&self, path: &KeyPath) -> Option<&Self> {
        path.0.iter().try_fold(self, |node, segment| match segment {
            Segment::Key(name) => node.member(name),
            Segment::Index(index) => node.item(*index),
        })
    }

    /// The member of this table with the key `name`. If JSON repeats a key, the last one counts.
    pub(crate) fn member(&self, name: &str) -> Option<&Self> {
        self.children().iter().rfind(|child| child.name() == Some(name))
    }

    /// The first node at any depth below this one that has the key `name`.
    pub(crate) fn descendant(&self, name: &str) -> Option<&Self> {
        let below = || self.children().iter().find_map(|child| child.descendant(name));
        self.member(name).or_else(below)
    }

    /// Follows a path that is spelled out, such as `volume.size` or `placement[1]`, as far as the
    /// document has it. Returns `None` if not even its first key is there. A key may itself have
    /// dots, as Spark's do, so the longest key that fits is taken.
    pub(crate) fn find_spelled(&self, path: &str) -> Option<&Self> {
        let (child, rest) = if let Some(after_bracket) = path.strip_prefix('[') {
            let (index, rest) = after_bracket.split_once(']')?;
            (self.item(index.parse().ok()?)?, rest)
        } else {
            let fitting = self.children().iter().filter_map(|child| {
                let rest = path.strip_prefix(child.name()?)?;
                (rest.is_empty() || rest.starts_with(['.', '['])).then_some((child, rest))
            });
            fitting.rev().min_by_key(|(_, rest)| rest.len())?
        };
        if rest.is_empty() {
            return Some(child);
        }
        child.find_spelled(rest.strip_prefix('.').unwrap_or(rest)).or(Some(child))
    }

    /// The bytes to underline for an error about this node: its key, and its value too unless the
    /// key is the mistake.
    pub(crate) fn span_of(&self, subject: Subject) -> Range<usize> {
        match (&self.key, subject) {
            (None, _) => self.span.clone(),
            (Some(key), Subject::UnknownKey) => key.span.clone(),
            (Some(key), Subject::Value) => {
                key.span.start.min(self.span.start)..key.span.end.max(self.span.end)
            }
        }
    }

    pub(super) fn children(&self) -> &[Self] {
        match &self.content {
            Content::Children(children) => children,
            Content::Text(_) | Content::Literal | Content::Unread => &[],
        }
    }

    fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.name.as_str())
    }

    fn item(&self, index: usize) -> Option<&Self> {
        self.children().get(index).filter(|child| child.key.is_none())
    }

    fn from_toml(value: &Spanned<DeValue<'_>>) -> Self {
        let content = match value.get_ref() {
            DeValue::String(text) => Content::Text(text.to_string()),
            DeValue::Array(items) => Content::Children(items.iter().map(Self::from_toml).collect()),
            DeValue::Table(table) => toml_members(table),
            DeValue::Integer(_)
            | DeValue::Float(_)
            | DeValue::Boolean(_)
            | DeValue::Datetime(_) => Content::Literal,
        };
        Self { key: None, span: value.span(), content }
    }

    fn from_json(text: &str, value: &RawValue, depth: usize) -> Self {
        let content = json_content(text, value, depth).unwrap_or(Content::Unread);
        Self { key: None, span: json_span(text, value), content }
    }
}

fn toml_members(table: &DeTable<'_>) -> Content {
    let mut members = Vec::new();
    for (key, value) in table {
        let key = Key { name: key.get_ref().to_string(), span: key.span() };
        members.push(Node { key: Some(key), ..Node::from_toml(value) });
    }
    Content::Children(members)
}

fn json_content(text: &str, value: &RawValue, depth: usize) -> Option<Content> {
    let json = value.get();
    if json.starts_with('"') {
        return serde_json::from_str(json).ok().map(Content::Text);
    }
    if !json.starts_with(['[', '{']) {
        return Some(Content::Literal);
    }
    if depth >= MAX_JSON_DEPTH {
        return None;
    }
    let mut children = Vec::new();
    if json.starts_with('[') {
        for item in serde_json::from_str::<Vec<&RawValue>>(json).ok()? {
            children.push(Node::from_json(text, item, depth + 1));
        }
    } else {
        let JsonMembers(members) = serde_json::from_str(json).ok()?;
        for (key, value) in members {
            let name = serde_json::from_str(key.get()).ok()?;
            let key = Key { name, span: json_span(text, key) };
            children.push(Node { key: Some(key), ..Node::from_json(text, value, depth + 1) });
        }
    }
    Some(Content::Children(children))
}

/// Where `value` is in `text`.
fn json_span(text: &str, value: &RawValue) -> Range<usize> {
    // INVARIANT: a borrowed raw value is a slice of the text that it was parsed from.
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

/// The keys and values of a JSON object, unparsed and in order. Unlike a map, it keeps both
/// members when a key is repeated.
struct JsonMembers<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for JsonMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for JsonMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
