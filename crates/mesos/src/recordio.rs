//! The framing of an event stream: each record is its length in decimal, a newline, and its bytes.

use bytes::{Buf, Bytes, BytesMut};

/// The largest record accepted. An OFFERS event for 100,000 agents is about 70 MB of JSON.
pub const MAX_RECORD: usize = 256 << 20;

/// The most digits that a record's length may have, leading zeros included.
const MAX_DIGITS: usize = 20;

/// A stream that is not RecordIO.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FramingError {
    /// Something other than a length stands where a record should begin.
    #[error("expected a record's length at byte {0}")]
    BadLength(u64),
    /// A record's length is over [`MAX_RECORD`].
    #[error("the record at byte {0} is over the limit of 256 MiB")]
    TooLarge(u64),
}

/// Splits a stream that arrives in arbitrary pieces into records.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: BytesMut,
    /// The position of the start of `buffer` in the stream, for errors.
    offset: u64,
}

impl Decoder {
    /// Adds the next piece of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next record, once all of it has arrived.
    pub fn next_record(&mut self) -> Result<Option<Bytes>, FramingError> {
        let mut digits = 0;
        let mut length = 0_usize;
        for digit in self.buffer.iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit()) {
            digits += 1;
            length = length.saturating_mul(10).saturating_add(usize::from(digit - b'0'));
        }
        if length > MAX_RECORD {
            return Err(FramingError::TooLarge(self.offset));
        }
        match self.buffer.get(digits) {
            None => return Ok(None),
            Some(b'\n') if digits > 0 => {}
            Some(_) => return Err(FramingError::BadLength(self.offset)),
        }
        if self.buffer.len() <= digits + length {
            return Ok(None);
        }
        self.buffer.advance(digits + 1);
        self.offset += (digits + 1 + length) as u64;
        Ok(Some(self.buffer.split_to(length).freeze()))
    }

    /// Whether the stream so far ends inside a record.
    pub fn is_mid_record(&self) -> bool {
        !self.buffer.is_empty()
    }
}

/// Frames one record.
pub fn encode(record: &[u8]) -> Vec<u8> {
    [format!("{}\n", record.len()).as_bytes(), record].concat()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn first_error(stream: &[u8]) -> FramingError {
        let mut decoder = Decoder::default();
        decoder.push(stream);
        std::iter::repeat_with(|| decoder.next_record()).take(9).find_map(Result::err).unwrap()
    }

    #[test]
    fn refuses_a_huge_length_before_its_bytes_arrive() {
        assert_eq!(first_error(b"99999999999999999999999"), FramingError::TooLarge(0));
    }

    #[test]
    fn names_the_place_of_garbage() {
        assert_eq!(first_error(b"2\nhiHTTP/1.1 202"), FramingError::BadLength(4));
        assert_eq!(first_error(b"\n"), FramingError::BadLength(0));
        assert_eq!(first_error(&[b'0'; 30]), FramingError::BadLength(0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn records_survive_any_chunking(records in vec(vec(any::<u8>(), 0..30), 0..6), size in 1..9usize) {
            let stream: Vec<u8> = records.iter().flat_map(|record| encode(record)).collect();
            let (mut decoder, mut decoded) = (Decoder::default(), Vec::new());
            for chunk in stream.chunks(size) {
                decoder.push(chunk);
                decoded.extend(std::iter::from_fn(|| decoder.next_record().unwrap()));
            }
            prop_assert_eq!(decoded, records);
            prop_assert!(!decoder.is_mid_record());
        }
    }
}
