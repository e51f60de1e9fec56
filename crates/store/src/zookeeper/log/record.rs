//! The log's format: how a record is split into nodes, and how the state is rebuilt from them.
//!
//! A record is encoded as protobuf, prefixed with the SHA-256 of that encoding, and split into chunks.
//! Each node holds one byte of flags and one chunk.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::Entries;
use crate::zookeeper::NODE_SIZE;

/// The flag of a node that begins a record.
const FIRST: u8 = 1;
/// The flag of a node that ends a record.
const LAST: u8 = 2;

/// One batch or one snapshot in the log.
#[derive(Message)]
pub(super) struct Record {
    /// Whether `put` is the whole state, so that earlier records do not matter.
    #[prost(bool, tag = "1")]
    pub(super) snapshot: bool,
    /// The keys to set, with their values in the [logged form](crate::zookeeper::blobs).
    #[prost(btree_map = "string, bytes", tag = "2")]
    pub(super) put: Entries,
    /// The keys to remove.
    #[prost(string, repeated, tag = "3")]
    pub(super) remove: Vec<String>,
}

/// Rebuilds the state from the log's nodes, which it must be given in the order of their numbers.
#[derive(Default)]
pub(super) struct Replay {
    /// The state so far. It is `None` until the first snapshot, and from any damage until the next one.
    pub(super) entries: Option<Entries>,
    /// The number of the first node that is not empty.
    pub(super) first_node: Option<u64>,
    /// The number after that of the last node that is not empty.
    pub(super) next_node: u64,
    /// The size of the last snapshot, in bytes.
    pub(super) snapshot_size: usize,
    /// The total size of the records after the last snapshot, in bytes.
    pub(super) tail_size: usize,
    /// The chunks of a record whose last node has not been seen yet.
    partial_record: Vec<u8>,
}

impl Record {
    pub(super) fn snapshot_of(entries: Entries) -> Self {
        Self { snapshot: true, put: entries, remove: Vec::new() }
    }

    /// Returns the contents of the nodes that hold this record.
    pub(super) fn to_nodes(&self) -> Vec<Vec<u8>> {
        let body = self.encode_to_vec();
        let bytes = [Sha256::digest(&body).as_slice(), &body].concat();
        let node_count = bytes.len().div_ceil(NODE_SIZE);
        let mut nodes = Vec::with_capacity(node_count);
        for (position, chunk) in bytes.chunks(NODE_SIZE).enumerate() {
            let mut flags = 0;
            if position == 0 {
                flags |= FIRST;
            }
            if position + 1 == node_count {
                flags |= LAST;
            }
            nodes.push([&[flags], chunk].concat());
        }
        nodes
    }

    /// Decodes the joined chunks of a record's nodes. Returns `None` if they are damaged.
    fn from_chunks(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_first_chunk::<32>()?;
        if Sha256::digest(body).as_slice() != checksum {
            return None;
        }
        Self::decode(body).ok()
    }
}

impl Replay {
    /// Takes in the node with this number, and applies its record if the node completes one.
    pub(super) fn add_node(&mut self, number: u64, data: &[u8]) {
        // An empty node was created by a writer that died or was deposed before it could fill it.
        let Some((&flags, chunk)) = data.split_first() else { return };
        self.first_node.get_or_insert(number);
        let follows_gap = number != self.next_node;
        if follows_gap {
            self.entries = None;
        }
        self.next_node = number.saturating_add(1);

        if flags & FIRST != 0 {
            // An unfinished record is safe to drop: its writer died, and never reported success.
            self.partial_record.clear();
        }
        self.partial_record.extend_from_slice(chunk);
        if flags & LAST != 0 {
            let bytes = std::mem::take(&mut self.partial_record);
            self.apply_record(&bytes);
        }
    }

    fn apply_record(&mut self, bytes: &[u8]) {
        let Some(record) = Record::from_chunks(bytes) else {
            self.entries = None;
            return;
        };
        if record.snapshot {
            self.entries = Some(record.put);
            self.snapshot_size = bytes.len();
            self.tail_size = 0;
        } else if let Some(entries) = &mut self.entries {
            for key in &record.remove {
                entries.remove(key);
            }
            entries.extend(record.put);
            self.tail_size += bytes.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(snapshot: bool, key: &str, size: usize) -> Vec<Vec<u8>> {
        let put = Entries::from([(key.to_owned(), vec![7; size])]);
        Record { snapshot, put, remove: Vec::new() }.to_nodes()
    }

    /// The keys that replaying `log` gives, if the nodes with the `missing` numbers are lost.
    fn keys(log: &[Vec<u8>], missing: &[usize]) -> Option<Vec<String>> {
        let mut replay = Replay::default();
        for (number, data) in log.iter().enumerate().filter(|(number, _)| !missing.contains(number))
        {
            assert!(data.len() < 1_000_000);
            replay.add_node(number as u64, data);
        }
        Some(replay.entries?.into_keys().collect())
    }

    #[test]
    fn a_batch_counts_only_once_it_is_whole() {
        let mut torn = nodes(false, "torn", 3 * NODE_SIZE);
        torn.pop();
        let log = [nodes(true, "a", 1), torn, nodes(false, "big", 3 * NODE_SIZE)].concat();
        assert_eq!(keys(&log, &[]).unwrap(), ["a", "big"]);
    }

    #[test]
    fn a_node_that_was_never_filled_is_a_gap_only_within_the_log() {
        let a = nodes(true, "a", 1);
        let b = nodes(false, "b", 1);
        let empty = vec![Vec::new()];
        assert_eq!(keys(&[&empty[..], &a, &b, &empty].concat(), &[]).unwrap(), ["a", "b"]);
        assert_eq!(keys(&[a, empty, b].concat(), &[]), None);
    }

    #[test]
    fn a_gap_is_damage_unless_a_snapshot_follows() {
        let log =
            [nodes(true, "a", NODE_SIZE), nodes(false, "b", 1), nodes(false, "c", 1)].concat();
        assert_eq!(keys(&log, &[2]), None);
        let compacted = [log, nodes(true, "all", 1)].concat();
        assert_eq!(keys(&compacted, &[0]).unwrap(), ["all"]);
    }
}
