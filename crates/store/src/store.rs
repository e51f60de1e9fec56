//! The interface that the embedded store and the ZooKeeper store share.

use crate::{Batch, Entries, Error};

/// A place where the state is kept. Every call blocks.
pub trait Store: Send {
    /// Reads the whole state. A new store has one entry, the number of its format. A damaged store
    /// gives an error.
    fn read(&mut self) -> Result<Entries, Error>;

    /// Makes all of `batch` durable, or none of it. Even for an empty batch, success shows that this
    /// process is still the only one that can write to the store.
    fn write(&mut self, batch: &Batch) -> Result<(), Error>;
}
