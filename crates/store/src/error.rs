//! The error of every operation on the state.

use std::path::PathBuf;

use haggle_formats::migrate::{CURRENT, MigrationError};

/// Why the state cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process has locked this state folder.
    #[error("another haggle is using the state folder {}", .0.display())]
    InUse(PathBuf),
    /// The file system failed at this path, or is full.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, std::io::Error),
    /// The stored state is corrupt or missing. The fields say where it is, and what is wrong.
    #[error("{0} is damaged: {1}; restore a backup with `haggle state restore`")]
    Damaged(String, String),
    /// A later release of haggle wrote the state, in this format.
    #[error("the state is in format {0}, and this haggle reads formats up to {CURRENT}")]
    Newer(u32),
    /// A backup is unusable. The fields are the number of the line, and what is wrong with it.
    #[error("line {0}: {1}")]
    Backup(usize, String),
    /// This daemon has lost the election's lease, so it may no longer write.
    #[error("this haggle has lost its ZooKeeper session, and no longer leads")]
    Deposed,
    /// ZooKeeper cannot be reached, or has refused a request.
    #[error(transparent)]
    ZooKeeper(#[from] haggle_client::Error),
}

impl Error {
    /// Builds the error for entries that could be read from a store, but make no sense.
    pub(crate) fn damaged_state(why: String) -> Self {
        Self::Damaged("the state".to_owned(), why)
    }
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
            MigrationError::Damaged(why) => Self::damaged_state(why),
        }
    }
}
