//! The state as a file of JSON lines: a header, the entries, and a checksum of all that.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Entries, Error};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Header { haggle_backup: u32 },
    Text { key: String, text: String },
    Bytes { key: String, base64: String },
    Trailer { sha256: String },
}

/// Writes a backup.
pub fn encode(entries: Entries) -> Vec<u8> {
    let entries = entries.into_iter().map(|(key, value)| match String::from_utf8(value) {
        Ok(text) => Line::Text { key, text },
        Err(error) => Line::Bytes { key, base64: BASE64_STANDARD.encode(error.as_bytes()) },
    });
    let (mut backup, mut checksum) = (Vec::new(), Sha256::new());
    for line in [Line::Header { haggle_backup: VERSION }].into_iter().chain(entries) {
        let line = serde_json::json!(line).to_string();
        checksum.update(&line);
        backup.extend(line.bytes().chain(*b"\n"));
    }
    let trailer = serde_json::json!(Line::Trailer { sha256: hex::encode(checksum.finalize()) });
    backup.extend(trailer.to_string().bytes().chain(*b"\n"));
    backup
}

/// Reads a backup, if it is whole and unchanged.
pub fn decode(backup: &str) -> Result<Entries, Error> {
    let (mut entries, mut checksum) = (Entries::new(), Sha256::new());
    for (number, text) in (1..).zip(backup.lines()) {
        let error = |why: &str| Error::Backup(number, why.to_owned());
        match (number, serde_json::from_str(text)) {
            (1, Ok(Line::Header { haggle_backup: VERSION })) => {}
            (1, Ok(Line::Header { .. })) => return Err(error("a later haggle made this backup")),
            (1, _) => return Err(error("this is not a backup of haggle's state")),
            (_, Ok(Line::Text { key, text })) => _ = entries.insert(key, text.into_bytes()),
            (_, Ok(Line::Bytes { key, base64 })) => {
                entries.insert(
                    key,
                    BASE64_STANDARD.decode(base64).map_err(|_| error("this is not base64"))?,
                );
            }
            (_, Ok(Line::Trailer { sha256 }))
                if sha256 == hex::encode(checksum.finalize_reset()) =>
            {
                return Ok(entries);
            }
            (_, Ok(Line::Trailer { .. })) => {
                return Err(error("the backup does not match its checksum"));
            }
            _ => return Err(error("the backup is damaged or cut short here")),
        }
        checksum.update(text);
    }
    Err(Error::Backup(backup.lines().count(), "the backup is cut short here".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_unchanged_backup_is_read() {
        let entries =
            Entries::from([("a".into(), b"{\"b\":\n1}".to_vec()), ("c".into(), vec![0, 255])]);
        let backup = String::from_utf8(encode(entries.clone())).unwrap();
        assert_eq!(decode(&backup).unwrap(), entries);
        assert_eq!(decode(&backup.replace('\n', "\r\n")).unwrap(), entries);
        assert!(decode(&backup.replace("\"c\"", "\"d\"")).is_err());
        for length in 0..backup.len() - 1 {
            assert!(decode(backup.get(..length).unwrap()).is_err(), "{length}");
        }
    }
}
