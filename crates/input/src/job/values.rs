//! The values of a job file that can be written in more than one way, other than amounts.

use std::collections::BTreeMap;
use std::fmt;

use haggle_mesos::proto::command_info::Uri;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The longest argument or environment variable that a job may pass, in bytes. Linux's own limit
/// is 128 KiB.
const MAX_TEXT: usize = 127 << 10;

/// Text that is passed to a program. A whole number or a boolean is taken as it is written.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Text(pub(super) String);

/// A job's `env`. It is a plain map, except that an error never quotes a string given in its place.
#[derive(Default)]
pub(super) struct Env(pub(super) BTreeMap<String, Text>);

/// An entry of `uris`: a URI, or a table that also says how to fetch it.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Fetch(pub(super) Uri);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if text.contains('\0') => {
                Err("a NUL character cannot be passed to a program")
            }
            Value::String(text) if text.len() > MAX_TEXT => {
                Err("Linux passes a program at most 127 KiB in one piece")
            }
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if number.is_f64() => {
                Err("put a number with a fraction in quotes, to keep its digits")
            }
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}

impl<'de> Deserialize<'de> for Env {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Env {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        BTreeMap::deserialize(MapAccessDeserializer::new(map)).map(Self)
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(Unexpected::Other("string"), &self))
    }
}

impl TryFrom<Value> for Fetch {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a URI, or a table with `uri`")]
        struct Table {
            uri: String,
            executable: Option<bool>,
            extract: Option<bool>,
            cache: Option<bool>,
            output_file: Option<String>,
        }
        if let Value::String(value) = value {
            return Ok(Self(Uri { value: value.into(), ..Uri::default() }));
        }
        let Table { uri, executable, extract, cache, output_file } = Table::deserialize(value)?;
        Ok(Self(Uri {
            value: uri.into(),
            executable,
            extract,
            cache,
            output_file: output_file.map(Into::into),
        }))
    }
}
