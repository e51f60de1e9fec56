//! Where Mesos' JSON differs from what serde would derive. `build.rs` attaches these to fields.
//!
//! Enums are names, never numbers. Bytes are standard base64. Numbers are written without
//! quotes, even those of 64 bits. Numbers and booleans are read with or without quotes.
//! `null` is the same as leaving a field out.
//!
//! The gateway must read whatever a master reads, so this is as lenient as a master's parser.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Reads a message. If a key appears twice, the last value counts, as on a master.
pub(crate) fn parse<M: DeserializeOwned>(text: &str) -> Result<M, serde_json::Error> {
    match serde_json::from_str(text) {
        Err(error) if error.to_string().starts_with("duplicate field") => {
            serde_json::from_value(serde_json::from_str(text)?)
        }
        result => result,
    }
}

/// How Mesos' JSON writes one type of value.
pub(crate) trait JsonForm<T> {
    fn write<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error>;

    fn read(text: &str) -> Result<T, String>;

    /// Reads `text` for an optional field. `None` leaves the field unset.
    fn read_optional(text: &str) -> Result<Option<T>, String> {
        Self::read(text).map(Some)
    }
}

/// The form of numbers and booleans.
pub(crate) struct Number;

impl<T: Serialize + FromStr> JsonForm<T> for Number {
    fn write<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.serialize(serializer)
    }

    fn read(text: &str) -> Result<T, String> {
        // A master drops the fraction of a number in an integer's field.
        let truncated = || text.parse::<f64>().ok()?.trunc().to_string().parse().ok();
        let value = text.parse().ok().or_else(truncated);
        value.ok_or_else(|| format!("`{text}` is not a value that this field can hold"))
    }
}

/// The form of bytes.
pub(crate) struct Base64;

impl JsonForm<Vec<u8>> for Base64 {
    fn write<S: Serializer>(value: &Vec<u8>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(value))
    }

    /// A master skips white space, stops at the first `=`, and drops bits that make no whole byte.
    fn read(text: &str) -> Result<Vec<u8>, String> {
        const LENIENT: GeneralPurpose = GeneralPurpose::new(
            &base64::alphabet::STANDARD,
            GeneralPurposeConfig::new()
                .with_decode_padding_mode(DecodePaddingMode::RequireNone)
                .with_decode_allow_trailing_bits(true),
        );
        let unpadded = text.bytes().take_while(|&byte| byte != b'=');
        let mut digits: Vec<u8> = unpadded.filter(|byte| !byte.is_ascii_whitespace()).collect();
        if digits.len() % 4 == 1 {
            digits.pop();
        }
        LENIENT.decode(digits).map_err(|_| "expected standard base64".to_owned())
    }
}

/// The form of the enum `E`.
pub(crate) struct Name<E>(PhantomData<E>);

macro_rules! named {
    ($enum:ty) => {
        impl JsonForm<i32> for Name<$enum> {
            fn write<S: Serializer>(value: &i32, serializer: S) -> Result<S::Ok, S::Error> {
                let known = <$enum>::try_from(*value).map(|known| known.as_str_name());
                serializer.serialize_str(known.unwrap_or("UNKNOWN"))
            }

            fn read(text: &str) -> Result<i32, String> {
                Self::read_optional(text)?.ok_or_else(|| format!("unknown name `{text}`"))
            }

            /// A name from a newer Mesos leaves the field unset, as it would in protobuf.
            fn read_optional(text: &str) -> Result<Option<i32>, String> {
                Ok(<$enum>::from_str_name(text).map(i32::from))
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/enums.rs"));

/// For `#[serde(with)]` on a required field whose [`JsonForm`] is `P`.
pub(crate) struct Required<P>(PhantomData<P>);

impl<P> Required<P> {
    pub(crate) fn serialize<T, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error>
    where
        P: JsonForm<T>,
    {
        P::write(value, out)
    }

    pub(crate) fn deserialize<'de, T, D: Deserializer<'de>>(input: D) -> Result<T, D::Error>
    where
        P: JsonForm<T>,
    {
        let value = input.deserialize_any(ScalarVisitor(P::read))?;
        value.ok_or_else(|| D::Error::custom("this field cannot be `null`"))
    }
}

/// For `#[serde(with)]` on an optional field whose [`JsonForm`] is `P`.
pub(crate) struct Optional<P>(PhantomData<P>);

impl<P> Optional<P> {
    pub(crate) fn serialize<T, S: Serializer>(value: &Option<T>, out: S) -> Result<S::Ok, S::Error>
    where
        P: JsonForm<T>,
    {
        match value {
            Some(value) => P::write(value, out),
            None => out.serialize_none(),
        }
    }

    pub(crate) fn deserialize<'de, T, D: Deserializer<'de>>(input: D) -> Result<Option<T>, D::Error>
    where
        P: JsonForm<T>,
    {
        input.deserialize_any(ScalarVisitor(P::read_optional)).map(Option::flatten)
    }
}

/// Whether a field is left out of the JSON.
pub(crate) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a map field, for which `null` is an empty map.
pub(crate) fn map<'de, K, V, D>(input: D) -> Result<BTreeMap<K, V>, D::Error>
where
    K: Deserialize<'de> + Ord,
    V: Deserialize<'de>,
    D: Deserializer<'de>,
{
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Reads a repeated field of messages or strings. A master takes a lone value for a list of one,
/// flattens lists within lists, and skips `null`.
pub(crate) fn repeated<'de, T, D>(input: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de>,
    D: Deserializer<'de>,
{
    let mut items = Vec::new();
    Items(&mut items).deserialize(input)?;
    Ok(items)
}

/// A visitor that appends each value to a list, however deeply the values are nested in lists.
struct Items<'a, T>(&'a mut Vec<T>);

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Items<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of objects or of strings")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Items(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        self.0.push(T::deserialize(MapAccessDeserializer::new(object))?);
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.0.push(T::deserialize(StrDeserializer::new(text))?);
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}

/// A visitor that hands a string, or a number's digits, to a parser. Integers never pass through a double.
struct ScalarVisitor<T>(fn(&str) -> Result<T, String>);

impl<T> ScalarVisitor<T> {
    fn number<E: Error>(self, number: impl Display) -> Result<Option<T>, E> {
        self.visit_str(&number.to_string())
    }
}

impl<T> Visitor<'_> for ScalarVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Option<T>, E> {
        (self.0)(text).map(Some).map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Option<T>, E> {
        self.number(number)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Option<T>, E> {
        self.number(number)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Option<T>, E> {
        self.number(number)
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<Option<T>, E> {
        self.number(truth)
    }

    fn visit_unit<E: Error>(self) -> Result<Option<T>, E> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_str, from_value, json, to_string, to_value};

    use crate::Encoding;
    use crate::proto::scheduler::Call;
    use crate::proto::{Resource, TaskStatus, TimeInfo};

    #[test]
    fn large_integers_stay_exact_and_may_be_quoted() {
        let bare = r#"{"nanoseconds":4102444800000000001}"#;
        let quoted: TimeInfo = from_str(r#"{"nanoseconds":"4102444800000000001"}"#).unwrap();
        assert_eq!(from_str::<TimeInfo>(bare).unwrap(), quoted);
        assert_eq!(to_string(&quoted).unwrap(), bare);
    }

    #[test]
    fn null_and_unknown_fields_are_ignored() {
        let clean = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1.5}});
        let noisy = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1.5},
            "role": null, "reservations": null, "colour": "red"});
        assert_eq!(to_value(from_value::<Resource>(noisy).unwrap()).unwrap(), clean);
    }

    #[test]
    fn what_a_master_reads_leniently_is_read_the_same() {
        let read = |text: &str| Encoding::Json.decode::<Call>(text.as_bytes()).unwrap();
        let decline = read(r#"{"decline": {"offer_ids": [{"value": "o"}]}}"#);
        for ids in [r#"{"value": "o"}"#, r#"[null, [{"value": "x", "value": "o"}]]"#] {
            assert_eq!(read(&format!(r#"{{"decline": {{"offer_ids": {ids}}}}}"#)), decline);
        }
        assert_eq!(read(r#"{"revive": {"roles": "web"}}"#).revive.unwrap().roles, ["web"]);
        for uuid in ["+/8=", "+/8", "+/9", "+/\n8===junk"] {
            let status = json!({"task_id": {"value": "t"}, "state": "TASK_LOST", "uuid": uuid});
            assert_eq!(from_value::<TaskStatus>(status).unwrap().uuid, Some(vec![0xfb, 0xff]));
        }
        assert_eq!(from_str::<TimeInfo>(r#"{"nanoseconds": 7.5}"#).unwrap().nanoseconds, 7);
    }

    #[test]
    fn an_unknown_name_fails_only_a_required_field() {
        let status = |state, reason| {
            from_value::<TaskStatus>(
                json!({"task_id": {"value": "t"}, "state": state, "reason": reason}),
            )
        };
        assert_eq!(status(json!("TASK_LOST"), "REASON_NEW").unwrap().reason, None);
        assert!(status(json!("TASK_NEW"), "REASON_GC_ERROR").is_err());
        assert!(status(json!(1), "REASON_GC_ERROR").is_err());
    }
}
