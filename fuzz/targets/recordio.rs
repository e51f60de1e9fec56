//! However a stream is cut into pieces, it gives the same records or the same error.
#![no_main]

use haggle_mesos::recordio::{Decoder, FramingError};

fn records(stream: &[u8], piece: usize) -> Result<Vec<Vec<u8>>, FramingError> {
    let (mut decoder, mut records) = (Decoder::default(), Vec::new());
    for piece in stream.chunks(piece) {
        decoder.push(piece);
        while let Some(record) = decoder.next_record()? {
            records.push(record.to_vec());
        }
    }
    Ok(records)
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| assert_eq!(
    records(stream, 3),
    records(stream, usize::MAX)
));
