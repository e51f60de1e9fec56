//! The format of backups: JSON lines with a header, the entries, and a checksum of those lines.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Entries, Error};

/// The version of the backup's layout. The entries in it have a format number of their own.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    /// The first line, which gives the [`VERSION`].
    Header { haggle_backup: u32 },
    /// An entry whose value is UTF-8.
    Text { key: String, text: String },
    /// An entry whose value is not UTF-8.
    Bytes { key: String, base64: String },
    /// The last line. Its checksum covers all earlier lines, without their line endings.
    Trailer { sha256: String },
}

/// Encodes `entries` as a backup.
pub fn encode(entries: Entries) -> Vec<u8> {
    let header = Line::Header { haggle_backup: VERSION };
    let entries = entries.into_iter().map(|(key, value)| match String::from_utf8(value) {
        Ok(text) => Line::Text { key, text },
        Err(error) => Line::Bytes { key, base64: BASE64_STANDARD.encode(error.as_bytes()) },
    });
    let mut backup = String::new();
    let mut checksum = Sha256::new();
    for line in std::iter::once(header).chain(entries) {
        let text = line.to_json();
        checksum.update(&text);
        backup.push_str(&text);
        backup.push('\n');
    }
    let trailer = Line::Trailer { sha256: hex::encode(checksum.finalize()) };
    backup.push_str(&trailer.to_json());
    backup.push('\n');
    backup.into_bytes()
}

/// Decodes a backup. A backup that is cut short or altered gives an error.
pub fn decode(backup: &str) -> Result<Entries, Error> {
    let mut entries = Entries::new();
    let mut checksum = Sha256::new();
    for (number, text) in (1..).zip(backup.lines()) {
        let error = |why: &str| Error::Backup(number, why.to_owned());
        let line = serde_json::from_str(text);
        if number == 1 {
            match line {
                Ok(Line::Header { haggle_backup: VERSION }) => {}
                Ok(Line::Header { .. }) => return Err(error("a later haggle made this backup")),
                _ => return Err(error("this is not a backup of haggle's state")),
            }
        } else {
            match line {
                Ok(Line::Text { key, text }) => {
                    entries.insert(key, text.into_bytes());
                }
                Ok(Line::Bytes { key, base64 }) => {
                    let value =
                        BASE64_STANDARD.decode(base64).map_err(|_| error("this is not base64"))?;
                    entries.insert(key, value);
                }
                Ok(Line::Trailer { sha256 }) => {
                    if sha256 != hex::encode(checksum.finalize()) {
                        return Err(error("the backup does not match its checksum"));
                    }
                    return Ok(entries);
                }
                Ok(Line::Header { .. }) | Err(_) => {
                    return Err(error("the backup is damaged or cut short here"));
                }
            }
        }
        checksum.update(text);
    }
    Err(Error::Backup(backup.lines().count(), "the backup is cut short here".to_owned()))
}

impl Line {
    fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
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
