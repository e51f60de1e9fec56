//! Reads resources and attributes in the short form of `/master/state`, such as
//! `{"cpus": 4, "ports": "[80-89]"}`.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};
use haggle_mesos::proto::{Resource, value};
use haggle_mesos::{Attribute, AttributeValue, Resources};
use haggle_model::text;
use haggle_resources::{Amount, Ranges, Scalar};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Amounts of resources by name. A name that ends in `_revocable` is a revocable resource.
#[derive(Default, Deserialize)]
pub(super) struct Summary(BTreeMap<String, Value>);

/// An agent's attributes, in order. A master repeats a key if the agent repeats a name.
#[derive(Default)]
pub(super) struct Attributes(pub(super) Vec<Attribute>);

impl Summary {
    /// Converts the summary into resources, which are reserved for `role` if one is given.
    pub(super) fn resources(&self, role: Option<&str>) -> Result<Resources> {
        let mut resources = Resources::default();
        for (key, value) in &self.0 {
            let Some(amount) = amount(value) else {
                bail!("`{}` is not an amount", text::one_line(key, 80));
            };
            let revocable_name = key.strip_suffix("_revocable");
            let resource = Resource {
                role: role.map(Into::into),
                revocable: revocable_name.map(|_| Default::default()),
                ..Resource::new(revocable_name.unwrap_or(key), &amount)
            };
            resources.add(&resource.refined());
        }
        Ok(resources)
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Attributes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("attributes by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            self.0.push(attribute(&name, &value));
        }
        Ok(self)
    }
}

/// Parses a summary's value: a number, or a string that holds a number, ranges or a set.
fn amount(value: &Value) -> Option<Amount> {
    let number = match value.as_str() {
        Some(text) if text.starts_with(['[', '{']) => return ranges_or_set(text),
        Some(text) => text.parse().ok()?,
        None => value.as_f64()?,
    };
    // Old masters add and subtract doubles, which can leave a tiny negative amount.
    let number = if number.abs() < 0.0005 { 0.0 } else { number };
    Scalar::try_from(number).ok().map(Amount::Scalar)
}

/// Builds an attribute. Its type is inferred from how its value is written, since the state does not
/// name it.
fn attribute(name: &str, value: &Value) -> Attribute {
    if let Some(number) = value.as_f64() {
        return Attribute::with(name, AttributeValue::Scalar(number));
    }
    let Some(text) = value.as_str() else {
        return Attribute::with(name, AttributeValue::Text(&value.to_string().into()));
    };
    match ranges_or_set(text) {
        Some(Amount::Ranges(ranges)) => {
            let spans = ranges.spans().iter();
            let ranges: Vec<_> = spans.map(|&(begin, end)| value::Range { begin, end }).collect();
            Attribute::with(name, AttributeValue::Ranges(&ranges))
        }
        Some(Amount::Set(items)) => {
            let items: Vec<_> = items.iter().map(Into::into).collect();
            Attribute::with(name, AttributeValue::Set(&items))
        }
        _ => Attribute::with(name, AttributeValue::Text(&text.into())),
    }
}

/// Parses ranges such as `[1-4, 8-9]`, or a set such as `{a, b}`.
fn ranges_or_set(text: &str) -> Option<Amount> {
    if let Some(items) = items_between('{', text, '}') {
        return Some(Amount::Set(items.map(str::to_owned).collect()));
    }
    let mut spans = Vec::new();
    for span in items_between('[', text, ']')? {
        let (begin, end) = span.split_once('-')?;
        spans.push((begin.parse().ok()?, end.parse().ok()?));
    }
    Ranges::try_from(spans).ok().map(Amount::Ranges)
}

/// The comma-separated items of `text`, if it starts with `open` and ends with `close`.
fn items_between(open: char, text: &str, close: char) -> Option<impl Iterator<Item = &str>> {
    let list = text.strip_prefix(open)?.strip_suffix(close)?;
    Some(list.split(',').map(str::trim).filter(|item| !item.is_empty()))
}
