//! haggle's durable state.
//!
//! The state is a sorted map from keys to bytes, changed by atomic [`Batch`]es. `records` says
//! what is under which key. The map is kept in a [`StateDir`], or in ZooKeeper under a [`Lease`], and
//! a [backup] moves it between the two.

pub mod backup;
mod blobs;
mod embedded;
mod lease;
mod log;
mod records;

use std::path::PathBuf;

pub use embedded::StateDir;
pub use haggle_formats::migrate::Entries;
use haggle_formats::migrate::{CURRENT, MigrationError};
pub use lease::{Election, Lease};
pub use records::{Batch, Loaded, migrate};

/// Where the state is kept. Every call blocks.
pub trait Store: Send {
    /// Reads everything. A store that is new has only its format; one that is damaged is an error.
    fn read(&mut self) -> Result<Entries, Error>;

    /// Makes all of `batch` durable, or none of it. Even for an empty batch, success shows that this
    /// process still has the store to itself.
    fn write(&mut self, batch: &Batch) -> Result<(), Error>;
}

/// Why the state cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process has the folder.
    #[error("another haggle is using the state folder {}", .0.display())]
    InUse(PathBuf),
    /// The file system failed, or is full.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, std::io::Error),
    /// What is there makes no sense.
    #[error("{0} is damaged: {1}; restore a backup with `haggle state restore`")]
    Damaged(String, String),
    /// A later haggle wrote it.
    #[error("the state is in format {0}, and this haggle reads formats up to {CURRENT}")]
    Newer(u32),
    /// A backup is unusable.
    #[error("line {0}: {1}")]
    Backup(usize, String),
    /// This haggle no longer leads.
    #[error("this haggle has lost its ZooKeeper session, and no longer leads")]
    Deposed,
    /// ZooKeeper cannot be reached, or refuses.
    #[error(transparent)]
    ZooKeeper(#[from] haggle_client::Error),
}

impl From<zookeeper_client::Error> for Error {
    fn from(error: zookeeper_client::Error) -> Self {
        Self::ZooKeeper(error.into())
    }
}

impl From<MigrationError> for Error {
    fn from(error: MigrationError) -> Self {
        match error {
            MigrationError::Newer(format) => Self::Newer(format),
            MigrationError::Damaged(why) => Self::Damaged("the state".to_owned(), why),
        }
    }
}
