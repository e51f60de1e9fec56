use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Text;
use crate::proto::{AgentId, Attribute, Unavailability, Url, value};

/// What an offer says about the machine that it comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The master's name for it.
    pub id: AgentId,
    /// Its own name for itself.
    pub hostname: Text,
    /// Where it serves HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Box<Url>>,
    /// Its fault domain's region.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<Text>,
    /// Its fault domain's zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
    /// Its attributes, in the agent's order. A name may be repeated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<Attribute>,
    /// When it is due for maintenance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailability: Option<Unavailability>,
}

/// An attribute's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttributeValue<'a> {
    /// Text.
    Text(&'a str),
    /// A number. An agent makes `rack:2` one of these.
    Scalar(f64),
    /// Ranges of integers.
    Ranges(&'a [value::Range]),
    /// A set of words.
    Set(&'a [Text]),
}

impl Attribute {
    /// An attribute as an agent's flag makes it: a scalar if it looks like a number, or else text.
    pub fn new(name: &str, text: &str) -> Self {
        let scalar = text.parse().ok().map(|value| value::Scalar { value });
        Self {
            name: name.into(),
            r#type: if scalar.is_some() { value::Type::Scalar } else { value::Type::Text }.into(),
            text: scalar.is_none().then(|| value::Text { value: text.into() }),
            scalar,
            ..Self::default()
        }
    }

    /// `attributes` as haggle's own JSON has them. Of several with one name, the first counts.
    pub fn by_name(attributes: &[Self]) -> BTreeMap<Text, Value> {
        let value = |value| match value {
            AttributeValue::Text(text) => json!(text),
            AttributeValue::Scalar(number) => json!(number),
            AttributeValue::Ranges(ranges) => {
                ranges.iter().map(|r| json!([r.begin, r.end])).collect()
            }
            AttributeValue::Set(items) => json!(items),
        };
        attributes
            .iter()
            .rev()
            .filter_map(|it| Some((it.name.clone(), value(it.value()?))))
            .collect()
    }

    /// The value that its type calls for, if that is there.
    pub fn value(&self) -> Option<AttributeValue<'_>> {
        Some(match value::Type::try_from(self.r#type).ok()? {
            value::Type::Text => AttributeValue::Text(&self.text.as_ref()?.value),
            value::Type::Scalar => AttributeValue::Scalar(self.scalar?.value),
            value::Type::Ranges => AttributeValue::Ranges(&self.ranges.as_ref()?.range),
            value::Type::Set => AttributeValue::Set(&self.set.as_ref()?.item),
        })
    }
}

/// As in an agent's `--attributes` flag.
impl fmt::Display for AttributeValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Scalar(number) => number.fmt(f),
            Self::Ranges(ranges) => {
                let spans: Vec<_> =
                    ranges.iter().map(|r| format!("{}-{}", r.begin, r.end)).collect();
                write!(f, "[{}]", spans.join(","))
            }
            Self::Set(items) => write!(f, "{{{}}}", items.join(",")),
        }
    }
}
