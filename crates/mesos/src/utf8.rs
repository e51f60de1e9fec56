//! Strings from Mesos that are not UTF-8.
//!
//! Mesos passes any bytes in a string field, and wants ids and labels back exactly as it sent them.
//! So each byte that is not UTF-8 is held as two of the noncharacters U+FDD0 to U+FDEF, which Unicode
//! sets aside for a program's internal use, and is turned back into the byte on the way out.

use std::borrow::Cow;
use std::ops::RangeInclusive;

/// The characters that stand for the upper four bits of a byte.
const HIGH: RangeInclusive<char> = '\u{fdd0}'..='\u{fddf}';
/// The characters that stand for the lower four bits of a byte.
const LOW: RangeInclusive<char> = '\u{fde0}'..='\u{fdef}';

/// `bytes` as text, from which [`unescape`] gives the same bytes back.
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !has_escapes(text)
    {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if HIGH.contains(&character) {
                // This character would be mistaken for an escape, so it is escaped too.
                push_escaped(character.encode_utf8(&mut [0; 4]).as_bytes(), &mut text);
            } else {
                text.push(character);
            }
        }
        push_escaped(chunk.invalid(), &mut text);
    }
    Cow::Owned(text)
}

/// The bytes that [`escape`] turned into `text`.
#[inline]
pub fn unescape(text: &str) -> Cow<'_, [u8]> {
    if has_escapes(text) { Cow::Owned(restore_bytes(text)) } else { Cow::Borrowed(text.as_bytes()) }
}

/// `text` for people to read, with U+FFFD in place of each byte that is not UTF-8.
pub fn readable(text: &str) -> Cow<'_, str> {
    if has_escapes(text) {
        Cow::Owned(String::from_utf8_lossy(&restore_bytes(text)).into_owned())
    } else {
        Cow::Borrowed(text)
    }
}

/// The length of [`unescape`]'s result.
#[inline]
pub(crate) fn unescaped_len(text: &str) -> usize {
    if has_escapes(text) { restore_bytes(text).len() } else { text.len() }
}

#[inline]
fn has_escapes(text: &str) -> bool {
    may_have_escapes(text.as_bytes()) && has_high_character(text)
}

/// Rules out text that is ASCII, or too short for the six bytes of an escape.
///
/// Every string of every task passes through here several times as a call is encoded. `is_ascii`
/// reads a short string byte by byte, which made a round of launches a sixth slower.
#[inline]
fn may_have_escapes(bytes: &[u8]) -> bool {
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    let Some(last_word) = bytes.last_chunk() else {
        // In six or seven bytes, an escape would cover the sixth.
        return bytes.get(5).is_some_and(|byte| !byte.is_ascii());
    };
    let mut bits = u64::from_ne_bytes(*last_word);
    // Any bytes after the whole words are in `last_word`.
    let (words, _) = bytes.as_chunks();
    for word in words {
        bits |= u64::from_ne_bytes(*word);
    }
    bits & HIGH_BITS != 0
}

#[cold]
fn has_high_character(text: &str) -> bool {
    text.contains(|character| HIGH.contains(&character))
}

fn push_escaped(bytes: &[u8], text: &mut String) {
    for byte in bytes {
        text.extend(HIGH.clone().nth(usize::from(byte >> 4)));
        text.extend(LOW.clone().nth(usize::from(byte & 0xf)));
    }
}

#[cold]
fn restore_bytes(text: &str) -> Vec<u8> {
    let four_bits = |character: char| character as u8 & 0xf;
    let mut bytes = Vec::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        if HIGH.contains(&character)
            && let Some(low) = characters.next_if(|next| LOW.contains(next))
        {
            bytes.push(four_bits(character) << 4 | four_bits(low));
        } else {
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_exactly() {
        let lookalike = "\u{fddf}\u{fdef}".as_bytes();
        let pieces: [&[u8]; 7] =
            [b"a", "é".as_bytes(), b"\xff", b"\xef\xb7", b"\x90", lookalike, "\u{fde1}".as_bytes()];
        for first in pieces {
            for second in pieces {
                for third in pieces {
                    let bytes = [first, second, third].concat();
                    assert_eq!(unescape(&escape(&bytes)), bytes);
                }
            }
        }
    }

    #[test]
    fn a_bad_byte_comes_back_from_any_position_in_text_of_any_length() {
        for before in 0..20 {
            for after in 0..20 {
                let bytes = [vec![b'a'; before], vec![0xff], vec![b'z'; after]].concat();
                let text = escape(&bytes);
                assert_eq!(unescape(&text), bytes);
                assert_eq!(unescaped_len(&text), bytes.len());
            }
        }
    }

    #[test]
    fn good_text_is_untouched_and_a_bad_byte_reads_as_one_replacement() {
        assert_eq!(escape("café".as_bytes()), "café");
        assert_eq!(readable(&escape(b"caf\xe9 au lait")), "caf\u{fffd} au lait");
    }
}
