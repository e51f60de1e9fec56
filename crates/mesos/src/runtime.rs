//! prost as the generated messages see it: the same, but for [`Text`] in place of `String`.
//!
//! An offer or a task holds dozens of short strings, and a round copies most of them. With an
//! allocation for each, that would be the larger part of its time.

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

        use crate::Text;

        pub(crate) fn encode(tag: u32, text: &Text, out: &mut impl BufMut) {
            encode_key(tag, WireType::LengthDelimited, out);
            encode_varint(text.len() as u64, out);
            out.put_slice(text.as_bytes());
        }

        pub(crate) fn encode_repeated(tag: u32, texts: &[Text], out: &mut impl BufMut) {
            texts.iter().for_each(|text| encode(tag, text, out));
        }

        #[inline]
        pub(crate) fn encoded_len(tag: u32, text: &Text) -> usize {
            key_len(tag) + encoded_len_varint(text.len() as u64) + text.len()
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
            // Nearly every text is short, and needs no copy on the way.
            if let (WireType::LengthDelimited, [length @ ..0x80, rest @ ..]) =
                (wire_type, input.chunk())
                && let Some(Ok(short)) = rest.get(..usize::from(*length)).map(str::from_utf8)
            {
                *text = short.into();
                input.advance(1 + text.len());
                return Ok(());
            }
            let mut read = String::new();
            prost::encoding::string::merge(wire_type, &mut read, input, context)?;
            *text = read.into();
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
