//! The store for a leader with standbys: an election and a fenced log, both in ZooKeeper.
//!
//! | Node | Holds | Module |
//! |---|---|---|
//! | `PATH/candidates/haggle-NUMBER` | one daemon's place in the election | [`election`] |
//! | `PATH/log` | the number of the log's next node | [`log`] |
//! | `PATH/log/NUMBER` | a batch or a snapshot, or a part of one | [`log`] |
//! | `PATH/blobs/SHA256-NUMBER` | a part of a large value | [`blobs`] |
//!
//! Every write to the log and the blobs is [fenced](fence): it fails unless the writer still leads.

mod blobs;
mod election;
mod fence;
mod log;

pub use self::election::{Election, Lease};

/// The most bytes of a record or a blob that go in one node. This is well under ZooKeeper's limit of
/// 1 MB, because a JVM with a small heap wastes much of it on larger arrays.
const NODE_SIZE: usize = 128 << 10;
