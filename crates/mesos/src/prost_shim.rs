//! The generated messages use this module in place of prost. It is prost, with [`Text`] for `String`.
//!
//! There are two reasons. Strings from Mesos may hold bytes that are not UTF-8, which prost refuses;
//! see [`crate::utf8`]. And a round copies dozens of short strings for each offer and task: with
//! `String` in place of [`Text`], `decline-10k` and `fill-1k` in `bench/spark` take a fifth longer.
//!
//! This relies on `prost::encoding`, which is not a stable interface, so prost's version is pinned.
//!
//! [`Text`]: crate::Text

pub(crate) use prost::*;

pub(crate) mod alloc {
    pub(crate) use prost::alloc::*;

    pub(crate) mod string {
        pub(crate) use crate::Text as String;
    }
}

pub(crate) mod encoding {
    pub(crate) use prost::encoding::*;

    pub(crate) mod string {
        use prost::DecodeError;
        use prost::bytes::{Buf, BufMut};
        use prost::encoding::{
            DecodeContext, WireType, encode_key, encode_varint, encoded_len_varint, key_len,
        };

        use crate::{Text, utf8};

        pub(crate) fn encode(tag: u32, text: &Text, out: &mut impl BufMut) {
            let bytes = utf8::unescape(text);
            encode_key(tag, WireType::LengthDelimited, out);
            encode_varint(bytes.len() as u64, out);
            out.put_slice(&bytes);
        }

        pub(crate) fn encode_repeated(tag: u32, texts: &[Text], out: &mut impl BufMut) {
            for text in texts {
                encode(tag, text, out);
            }
        }

        #[inline]
        pub(crate) fn encoded_len(tag: u32, text: &Text) -> usize {
            let length = utf8::unescaped_len(text);
            key_len(tag) + encoded_len_varint(length as u64) + length
        }

        pub(crate) fn encoded_len_repeated(tag: u32, texts: &[Text]) -> usize {
            texts.iter().map(|text| encoded_len(tag, text)).sum()
        }

        pub(crate) fn merge(
            wire_type: WireType,
            text: &mut Text,
            input: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            // A string of under 128 bytes has a length of one byte, and is read without a temporary copy.
            if let (WireType::LengthDelimited, [length @ ..0x80, rest @ ..]) =
                (wire_type, input.chunk())
                && let Some(short) = rest.get(..usize::from(*length))
            {
                *text = utf8::escape(short).into();
                input.advance(1 + short.len());
                return Ok(());
            }
            let mut bytes = Vec::new();
            prost::encoding::bytes::merge(wire_type, &mut bytes, input, context)?;
            *text = utf8::escape(&bytes).into();
            Ok(())
        }

        pub(crate) fn merge_repeated(
            wire_type: WireType,
            texts: &mut Vec<Text>,
            input: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            let mut text = Text::new();
            merge(wire_type, &mut text, input, context)?;
            texts.push(text);
            Ok(())
        }
    }
}
