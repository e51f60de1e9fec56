//! Mesos' `Attribute`, written by hand. With a field for each type of value it would be over twice
//! the size, and a round over many offers spends its time waiting for their attributes to be fetched.

use std::collections::BTreeMap;
use std::fmt;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, int32};
use prost::{DecodeError, Message};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Text;
use crate::prost_shim::encoding::string;
use crate::proto::value::{self, Type};

/// One of an agent's attributes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Wire", into = "Wire")]
pub struct Attribute {
    /// Its name.
    pub name: Text,
    content: Content,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Content {
    #[default]
    Nothing,
    /// A type, with no value of it.
    Type(i32),
    Value(AttributeValue),
}

/// An attribute's value.
#[derive(Clone, Debug, PartialEq)]
pub enum AttributeValue {
    /// Text.
    Text(Text),
    /// A number. An agent makes `rack:2` one of these.
    Scalar(f64),
    /// Ranges of integers.
    Ranges(Box<[value::Range]>),
    /// A set of words.
    Set(Box<[Text]>),
}

impl Attribute {
    /// An attribute as an agent's flag makes it: a scalar if it looks like a number, or else text.
    pub fn new(name: &str, text: &str) -> Self {
        let is_text = |_| AttributeValue::Text(text.into());
        Self::with(name, text.parse().map_or_else(is_text, AttributeValue::Scalar))
    }

    /// An attribute with this value.
    pub fn with(name: &str, value: AttributeValue) -> Self {
        Self { name: name.into(), content: Content::Value(value) }
    }

    /// `attributes` as haggle's own JSON has them. Of several with one name, the first counts.
    pub fn by_name(attributes: &[Self]) -> BTreeMap<Text, Value> {
        let value = |value: &AttributeValue| match value {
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
    #[inline]
    pub fn value(&self) -> Option<&AttributeValue> {
        match &self.content {
            Content::Value(value) => Some(value),
            Content::Nothing | Content::Type(_) => None,
        }
    }
}

impl Content {
    fn r#type(&self) -> Option<i32> {
        match self {
            Self::Nothing => None,
            &Self::Type(number) => Some(number),
            Self::Value(value) => Some(value.r#type().into()),
        }
    }
}

impl AttributeValue {
    fn r#type(&self) -> Type {
        match self {
            Self::Text(_) => Type::Text,
            Self::Scalar(_) => Type::Scalar,
            Self::Ranges(_) => Type::Ranges,
            Self::Set(_) => Type::Set,
        }
    }
}

/// As in an agent's `--attributes` flag.
impl fmt::Display for AttributeValue {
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

/// The fields may come in any order. A value of another type than the attribute's is dropped.
impl Message for Attribute {
    fn merge_field(
        &mut self,
        tag: u32,
        form: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            1 => string::merge(form, &mut self.name, input, context)?,
            2 => {
                let mut number = 0;
                int32::merge(form, &mut number, input, context)?;
                if self.content.r#type() != Some(number) {
                    self.content = Content::Type(number);
                }
            }
            _ => {
                let mut wire = Wire::default();
                wire.merge_field(tag, form, input, context)?;
                let is_due = |it: &AttributeValue| {
                    self.content.r#type().is_none_or(|number| number == i32::from(it.r#type()))
                };
                if let Some(value) = wire.values().find(is_due) {
                    self.content = Content::Value(value);
                }
            }
        }
        Ok(())
    }

    fn encode_raw(&self, out: &mut impl BufMut) {
        Wire::from(self.clone()).encode_raw(out);
    }

    fn encoded_len(&self) -> usize {
        Wire::from(self.clone()).encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The message as Mesos declares it.
#[derive(Message, Serialize, Deserialize)]
#[prost(prost_path = "crate::prost_shim")]
#[serde(expecting = "an attribute")]
struct Wire {
    #[prost(string, required, tag = "1")]
    name: Text,
    #[prost(int32, required, tag = "2")]
    #[serde(with = "crate::json::Required::<crate::json::Name<Type>>")]
    r#type: i32,
    #[prost(message, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    scalar: Option<value::Scalar>,
    #[prost(message, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    ranges: Option<value::Ranges>,
    #[prost(message, optional, tag = "5")]
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<value::Text>,
    #[prost(message, optional, tag = "6")]
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<value::Set>,
}

impl Wire {
    fn values(self) -> impl Iterator<Item = AttributeValue> {
        let values = [
            self.text.map(|it| AttributeValue::Text(it.value)),
            self.scalar.map(|it| AttributeValue::Scalar(it.value)),
            self.ranges.map(|it| AttributeValue::Ranges(it.range.into())),
            self.set.map(|it| AttributeValue::Set(it.item.into())),
        ];
        values.into_iter().flatten()
    }
}

impl From<Wire> for Attribute {
    fn from(wire: Wire) -> Self {
        let (name, number) = (wire.name.clone(), wire.r#type);
        let value = wire.values().find(|it| i32::from(it.r#type()) == number);
        Self { name, content: value.map_or(Content::Type(number), Content::Value) }
    }
}

impl From<Attribute> for Wire {
    fn from(Attribute { name, content }: Attribute) -> Self {
        let mut wire =
            Self { name, r#type: content.r#type().unwrap_or_default(), ..Self::default() };
        let Content::Value(value) = content else { return wire };
        match value {
            AttributeValue::Text(value) => wire.text = Some(value::Text { value }),
            AttributeValue::Scalar(value) => wire.scalar = Some(value::Scalar { value }),
            AttributeValue::Ranges(all) => wire.ranges = Some(value::Ranges { range: all.into() }),
            AttributeValue::Set(all) => wire.set = Some(value::Set { item: all.into() }),
        }
        wire
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Encoding;

    #[test]
    fn every_type_survives_both_encodings() {
        let values = [
            AttributeValue::Text("a text that is not inline".into()),
            AttributeValue::Scalar(0.0),
            AttributeValue::Ranges([value::Range { begin: 1, end: 8 }].into()),
            AttributeValue::Set(["a".into(), "b".into()].into()),
        ];
        for attribute in values.map(|value| Attribute::with("name", value)) {
            for encoding in [Encoding::Protobuf, Encoding::Json] {
                let bytes = encoding.encode(&attribute);
                assert_eq!(encoding.decode::<Attribute>(&bytes).unwrap(), attribute);
            }
        }
    }

    #[test]
    fn only_the_value_that_the_type_calls_for_counts() {
        let (is_text, is_set) = (&b"\x10\x03"[..], &b"\x10\x02"[..]);
        let (text, ranges, unknown) =
            (&b"\x2a\x03\x0a\x01a"[..], &b"\x22\x00"[..], &b"\x78\x01"[..]);
        let read = |fields: &[&[u8]]| {
            Attribute::decode(&*fields.concat()).unwrap().value().map(ToString::to_string)
        };
        assert_eq!(read(&[is_text, ranges, text, ranges, unknown]).unwrap(), "a");
        assert_eq!(read(&[text, is_text]).unwrap(), "a");
        assert_eq!([read(&[is_set, text]), read(&[text, is_set])], [None, None]);
    }
}
