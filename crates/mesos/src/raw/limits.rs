//! Limits on a message from a peer that is not trusted, checked before the message is decoded.

use prost::encoding::{self as wire, DecodeContext, WireType};

use super::Raw;
use crate::Encoding;

/// The most parts, which are nested messages and strings, in one message. A part of two bytes can take
/// hundreds once it is decoded.
const MAX_PARTS: usize = 250_000;
/// The most values in one message of JSON. Even the values of unknown fields take memory when the
/// message is edited, or has a key twice.
const MAX_JSON_VALUES: usize = 1_000_000;
/// How deep into a protobuf message its parts are counted.
const MAX_DEPTH: u8 = 12;

impl Raw {
    /// Refuses a message with so many parts that decoding it would take too much memory.
    pub fn check_parts(&self) -> Result<(), String> {
        if self.bytes.len() <= MAX_PARTS {
            return Ok(());
        }
        let parts = match self.encoding {
            Encoding::Protobuf => count_parts(&self.bytes, MAX_DEPTH),
            Encoding::Json => {
                let count = count_json(&self.bytes);
                if count.values > MAX_JSON_VALUES {
                    return Err(format!("it has over {MAX_JSON_VALUES} values"));
                }
                count.parts
            }
        };
        if parts > MAX_PARTS {
            return Err(format!("it has over {MAX_PARTS} parts"));
        }
        Ok(())
    }
}

/// Counts the length-delimited fields of a protobuf message, down to `depth`. Without a schema a string
/// cannot be told from a message, so both are counted and looked into.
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
            let nested = contents.get(..contents.len() - rest.len()).unwrap_or_default();
            parts += 1 + count_parts(nested, depth - 1);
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
    let mut in_string = false;
    let mut escaped = false;
    // For each list or object that is open, whether it is a list.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raw::put;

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
}
