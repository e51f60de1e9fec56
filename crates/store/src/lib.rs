//! haggle's durable state.
//!
//! The state is a sorted map from keys to bytes, which is changed by atomic [`Batch`]es. A [`Store`]
//! keeps the map, and there are two kinds:
//!
//! - `embedded`: one file in a [`StateDir`], for a single daemon.
//! - `zookeeper`: a log that only the winner of an [`Election`] can write, for a leader with standbys.
//!
//! Start reading at `records`, which says what is stored under which key. A [backup] moves the state
//! from one store to another.

pub mod backup;
mod batch;
mod embedded;
mod error;
mod records;
mod store;
mod zookeeper;

pub use haggle_formats::migrate::Entries;

pub use self::batch::Batch;
pub use self::embedded::StateDir;
pub use self::error::Error;
pub use self::records::{Loaded, migrate};
pub use self::store::Store;
pub use self::zookeeper::{Election, Lease};
