//! Messages that only pass through, kept as the bytes they came in.
//!
//! The generated types drop the fields that they do not declare. A [`Raw`] is edited one field at a
//! time instead, in either encoding, and every other field stays exactly as it was.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::encoding::{
    DecodeContext, WireType, {self as wire},
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::prost_shim::encoding::string;
use crate::{DecodeError, Encoding, Text, utf8};

/// An encoded message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub struct Raw {
    /// How it is written.
    pub encoding: Encoding,
    /// Its bytes.
    pub bytes: Bytes,
}

/// A field's number in protobuf, and its name in JSON.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub u32, pub &'static str);

/// The fields that are edited.
#[expect(missing_docs, reason = "each is named for its message and its field")]
pub mod field {
    use super::Field;

    pub const CALL_FRAMEWORK_ID: Field = Field(1, "framework_id");
    pub const CALL_SUBSCRIBE: Field = Field(3, "subscribe");
    pub const CALL_ACCEPT: Field = Field(4, "accept");
    pub const CALL_UPDATE_FRAMEWORK: Field = Field(19, "update_framework");
    pub const SUBSCRIBE_FRAMEWORK_INFO: Field = Field(1, "framework_info");
    pub const SUBSCRIBE_SUPPRESSED_ROLES: Field = Field(2, "suppressed_roles");
    pub const SUBSCRIBE_OFFER_CONSTRAINTS: Field = Field(3, "offer_constraints");
    pub const FRAMEWORK_ID: Field = Field(3, "id");
    pub const FRAMEWORK_FAILOVER_TIMEOUT: Field = Field(4, "failover_timeout");
    pub const ACCEPT_FILTERS: Field = Field(3, "filters");
    pub const EVENT_SUBSCRIBED: Field = Field(2, "subscribed");
    pub const EVENT_OFFERS: Field = Field(3, "offers");
    pub const EVENT_UPDATE: Field = Field(5, "update");
    pub const SUBSCRIBED_MASTER_INFO: Field = Field(3, "master_info");
    pub const OFFERS_OFFERS: Field = Field(1, "offers");
    pub const UPDATE_STATUS: Field = Field(1, "status");
    pub const OFFER_RESOURCES: Field = Field(5, "resources");
    pub const RESOURCE_SCALAR: Field = Field(3, "scalar");
    pub const RESOURCE_RANGES: Field = Field(4, "ranges");
    pub const RESOURCE_SET: Field = Field(5, "set");
}

/// The most messages in a stranger's. Two bytes can decode to hundreds.
const MAX_PARTS: usize = 250_000;
/// The most values in a stranger's JSON. Even those of unknown fields take memory when it is edited,
/// or read with a key that is there twice.
const MAX_JSON_VALUES: usize = 1_000_000;

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl Raw {
    /// `message`, encoded.
    pub fn new<M: prost::Message + Serialize>(encoding: Encoding, message: &M) -> Self {
        Self { encoding, bytes: encoding.encode(message).into() }
    }

    /// The fields that `M` declares.
    pub fn decode<M: prost::Message + Default + DeserializeOwned>(&self) -> Result<M, DecodeError> {
        self.encoding.decode(&self.bytes)
    }

    /// Refuses what has so many parts that decoding it would take too much memory.
    pub fn check_parts(&self) -> Result<(), String> {
        let parts = match self.encoding {
            _ if self.bytes.len() <= MAX_PARTS => 0,
            Encoding::Protobuf => count_parts(&self.bytes, 12),
            Encoding::Json => {
                let count = count_json(&self.bytes);
                if count.values > MAX_JSON_VALUES {
                    return Err(format!("it has over {MAX_JSON_VALUES} values"));
                }
                count.parts
            }
        };
        if parts > MAX_PARTS { Err(format!("it has over {MAX_PARTS} parts")) } else { Ok(()) }
    }

    /// The message in a singular field, which is empty if the field is unset.
    pub fn get(&self, field: Field) -> Result<Self, DecodeError> {
        Ok(self.with_bytes(match self.encoding {
            // A message that is there twice is the two of them merged.
            Encoding::Protobuf => self.split(field).map(|[found, _]| found)?.concat(),
            Encoding::Json => match object(&self.text())?.get(field.1).map(|value| value.get()) {
                None | Some("null") => b"{}".into(),
                Some(value) => utf8::unescape(value).into_owned(),
            },
        }))
    }

    /// The messages in a repeated field.
    pub fn list(&self, field: Field) -> Result<Vec<Self>, DecodeError> {
        let part = |bytes| Self { encoding: self.encoding, bytes: self.bytes.slice_ref(bytes) };
        Ok(match self.encoding {
            Encoding::Protobuf => {
                self.split(field).map(|[found, _]| found)?.into_iter().map(part).collect()
            }
            Encoding::Json => {
                let text = self.text();
                let list = object(&text)?.get(field.1).map_or("null", |value| value.get());
                let items: Option<Vec<&RawValue>> = serde_json::from_str(list)?;
                let item = |item: &RawValue| self.with_bytes(utf8::unescape(item.get()).into());
                items.into_iter().flatten().map(item).collect()
            }
        })
    }

    /// The same with `value` in a singular field.
    pub fn with(&self, field: Field, value: &Self) -> Result<Self, DecodeError> {
        self.replace(field, |out| put(field.0, &value.bytes, out), || value.json())
    }

    /// The same with `values` in a repeated field.
    pub fn with_list(&self, field: Field, values: &[Self]) -> Result<Self, DecodeError> {
        self.replace(
            field,
            |out| values.iter().for_each(|value| put(field.0, &value.bytes, out)),
            || values.iter().map(Self::json).collect::<Result<Vec<_>, _>>(),
        )
    }

    /// The same with `values` in a repeated field of strings.
    pub fn with_texts(&self, field: Field, values: &[String]) -> Result<Self, DecodeError> {
        let texts: Vec<Text> = values.iter().map(Text::from).collect();
        self.replace(field, |out| string::encode_repeated(field.0, &texts, out), || Ok(values))
    }

    /// The same with `value` in a field of doubles.
    pub fn with_double(&self, field: Field, value: f64) -> Result<Self, DecodeError> {
        self.replace(field, |out| wire::double::encode(field.0, &value, out), || Ok(value))
    }

    /// The same with the message in a singular field changed by `change`.
    pub fn edit(
        &self,
        field: Field,
        change: impl FnOnce(Self) -> Result<Self, DecodeError>,
    ) -> Result<Self, DecodeError> {
        self.with(field, &change(self.get(field)?)?)
    }

    fn replace<T: Serialize>(
        &self,
        field: Field,
        protobuf: impl FnOnce(&mut Vec<u8>),
        json: impl FnOnce() -> Result<T, serde_json::Error>,
    ) -> Result<Self, DecodeError> {
        Ok(self.with_bytes(match self.encoding {
            Encoding::Protobuf => {
                let mut bytes = self.split(field).map(|[_, others]| others)?.concat();
                protobuf(&mut bytes);
                bytes
            }
            Encoding::Json => {
                let (value, text) = (to_raw_value(&json()?)?, self.text());
                let mut object = object(&text)?;
                object.insert(field.1.to_owned(), &value);
                utf8::unescape(&serde_json::to_string(&object)?).into_owned()
            }
        }))
    }

    /// The contents of each occurrence of `field` that has a length, and all the other fields.
    fn split(&self, field: Field) -> Result<[Vec<&[u8]>; 2], DecodeError> {
        let (mut found, mut others, mut rest) = (Vec::new(), Vec::new(), &self.bytes[..]);
        while !rest.is_empty() {
            let start = rest;
            let (number, form) = wire::decode_key(&mut rest)?;
            let mut contents = rest;
            wire::skip_field(form, number, &mut rest, DecodeContext::default())?;
            if number != field.0 {
                others.extend(start.get(..start.len() - rest.len()));
            } else if form == WireType::LengthDelimited {
                wire::decode_varint(&mut contents)?;
                found.extend(contents.get(..contents.len() - rest.len()));
            }
        }
        Ok([found, others])
    }

    fn text(&self) -> Cow<'_, str> {
        utf8::escape(&self.bytes)
    }

    fn json(&self) -> Result<Box<RawValue>, serde_json::Error> {
        RawValue::from_string(self.text().into_owned())
    }

    fn with_bytes(&self, bytes: Vec<u8>) -> Self {
        Self { encoding: self.encoding, bytes: bytes.into() }
    }
}

fn object(text: &str) -> Result<Object<'_>, serde_json::Error> {
    serde_json::from_str(text)
}

/// The fields with a length, down to `depth`. With no schema, texts count too.
fn count_parts(mut rest: &[u8], depth: u8) -> usize {
    let mut parts = 0;
    while depth > 0
        && parts <= MAX_PARTS
        && let Ok((number, form)) = wire::decode_key(&mut rest)
    {
        let mut contents = rest;
        if wire::skip_field(form, number, &mut rest, DecodeContext::default()).is_err() {
            break;
        }
        if form == WireType::LengthDelimited && wire::decode_varint(&mut contents).is_ok() {
            parts += 1 + count_parts(
                contents.get(..contents.len() - rest.len()).unwrap_or_default(),
                depth - 1,
            );
        }
    }
    parts
}

#[derive(Default)]
struct JsonCount {
    /// The objects, and the strings that are items of a list.
    parts: usize,
    /// The items of lists and the members of objects. An empty list or object counts as holding one.
    values: usize,
}

fn count_json(json: &[u8]) -> JsonCount {
    let mut count = JsonCount::default();
    let (mut in_string, mut escaped) = (false, false);
    let mut in_list = Vec::new();
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => {
                count.parts += usize::from(!in_string && in_list.last() == Some(&true));
                in_string = !in_string;
            }
            _ if in_string => {}
            b'{' | b'[' => {
                count.parts += usize::from(byte == b'{');
                count.values += 1;
                in_list.push(byte == b'[');
            }
            b',' => count.values += 1,
            b'}' | b']' => _ = in_list.pop(),
            _ => {}
        }
    }
    count
}

fn put(number: u32, contents: &[u8], out: &mut Vec<u8>) {
    wire::encode_key(number, WireType::LengthDelimited, out);
    wire::encode_varint(contents.len() as u64, out);
    out.extend_from_slice(contents);
}

#[derive(Serialize, Deserialize)]
struct Saved {
    encoding: Encoding,
    base64: String,
}

impl From<Raw> for Saved {
    fn from(raw: Raw) -> Self {
        Self { encoding: raw.encoding, base64: BASE64_STANDARD.encode(raw.bytes) }
    }
}

impl TryFrom<Saved> for Raw {
    type Error = base64::DecodeError;

    fn try_from(saved: Saved) -> Result<Self, Self::Error> {
        Ok(Self { encoding: saved.encoding, bytes: BASE64_STANDARD.decode(saved.base64)?.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::field::*;
    use super::*;
    use crate::proto::FrameworkInfo;

    #[test]
    fn a_flood_of_empty_parts_is_refused_but_not_a_large_text() {
        let protobuf = |contents: &[u8]| {
            let mut bytes = Vec::new();
            put(4, contents, &mut bytes);
            Raw { encoding: Encoding::Protobuf, bytes: bytes.into() }.check_parts()
        };
        assert!(protobuf(&b"\x12\x00".repeat(MAX_PARTS + 1)).is_err());
        assert_eq!(protobuf(&b"some words ".repeat(MAX_PARTS)), Ok(()));

        let json =
            |text: String| Raw { encoding: Encoding::Json, bytes: text.into() }.check_parts();
        assert!(json(format!("[{}null]", "{},".repeat(MAX_PARTS + 1))).is_err());
        assert!(json(format!("[{}null]", "\"a\",".repeat(MAX_PARTS + 1))).is_err());
        assert!(json(format!("[{}0]", "0,".repeat(MAX_JSON_VALUES))).is_err());
        assert!(json(format!(r#"{{{}"k":0}}"#, r#""k":0,"#.repeat(MAX_JSON_VALUES))).is_err());
        assert_eq!(json(format!("[{}0]", "0,".repeat(MAX_JSON_VALUES - 1))), Ok(()));
        assert_eq!(json(format!(r#"{{"value": "\"{}"}}"#, "{".repeat(MAX_PARTS + 1))), Ok(()));
    }

    #[test]
    fn bytes_that_are_not_utf8_survive_decoding_and_edits() {
        let info = FrameworkInfo { name: utf8::escape(b"caf\xe9").into(), ..Default::default() };
        for encoding in [Encoding::Protobuf, Encoding::Json] {
            let raw = Raw::new(encoding, &info);
            let edited = raw.with_double(FRAMEWORK_FAILOVER_TIMEOUT, 9.0).unwrap();
            assert!(edited.bytes.windows(4).any(|part| part == b"caf\xe9"));
            assert_eq!(edited.decode::<FrameworkInfo>().unwrap().name, info.name);
        }
    }

    #[test]
    fn an_edit_keeps_fields_that_nobody_knows() {
        let info = FrameworkInfo { failover_timeout: Some(1.0), ..FrameworkInfo::default() };
        let unknown = b"\xfa\x7f\x03new";
        let bytes = [&Encoding::Protobuf.encode(&info)[..], unknown].concat().into();
        let edited = Raw { encoding: Encoding::Protobuf, bytes };
        let edited = edited.with_double(FRAMEWORK_FAILOVER_TIMEOUT, 9.0).unwrap();
        assert_eq!(edited.decode::<FrameworkInfo>().unwrap().failover_timeout, Some(9.0));
        assert!(edited.bytes.windows(unknown.len()).any(|part| part == unknown));

        let bytes = r#"{"new": [4102444800000000001, 1.10], "failover_timeout": 1}"#.into();
        let edited = Raw { encoding: Encoding::Json, bytes };
        assert_eq!(
            edited.with_double(FRAMEWORK_FAILOVER_TIMEOUT, 9.0).unwrap().bytes,
            r#"{"failover_timeout":9.0,"new":[4102444800000000001, 1.10]}"#
        );
    }
}
