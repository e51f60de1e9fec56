//! The embedded store, which keeps the state in one redb file in the daemon's state folder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use haggle_client::zk::Address;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::{Batch, Entries, Error, Store};

const TABLE: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("state");
const FILE: &str = "state.redb";
/// An empty file beside the state file. If the state file is lost, the marker keeps the loss from being
/// taken for a first start.
const MARKER: &str = "state.exists";
/// A file that holds the ZooKeeper path at which this folder's daemon last found its state.
const ZOOKEEPER_MARKER: &str = "zookeeper.seen";
const CACHE_SIZE: usize = 16 << 20;

/// A state folder that this process has locked. The lock is released when this is dropped.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Locks the folder at `path`. A missing folder is created, with access for this user alone.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        let io_error = |error| Error::Io(path.to_owned(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(io_error)?;
        let lock = File::create(path.join("lock")).map_err(io_error)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(io_error(error)),
        }
    }

    /// Whether state has ever been kept in the folder at `path`.
    pub fn has_state(path: &Path) -> bool {
        path.join(FILE).exists() || path.join(MARKER).exists()
    }

    /// Whether this folder's daemon has seen state at this ZooKeeper address.
    pub fn has_seen(&self, address: &Address) -> bool {
        fs::read_to_string(self.path.join(ZOOKEEPER_MARKER)).is_ok_and(|seen| seen == address.path)
    }

    /// Notes that this folder's daemon has seen state at this ZooKeeper address, so that a later loss
    /// of that state is not taken for a first start.
    pub fn note_seen(&self, address: &Address) -> Result<(), Error> {
        fs::write(self.path.join(ZOOKEEPER_MARKER), &address.path)
            .map_err(|error| Error::Io(self.path.clone(), error))
    }

    /// Opens the embedded store and checks its integrity. If the folder has never held state, an empty
    /// store is created.
    pub fn open(self) -> Result<Box<dyn Store>, Error> {
        let path = self.path.join(FILE);
        if !Self::has_state(&self.path) {
            classify_errors(&path, || create(&self.path))?;
        } else if !path.exists() {
            return Err(Error::Damaged(
                self.path.display().to_string(),
                format!("{FILE} is missing"),
            ));
        }
        let database = classify_errors(&path, || {
            let mut database = Database::builder().set_cache_size(CACHE_SIZE).open(&path)?;
            database.check_integrity()?;
            File::create(self.path.join(MARKER))?;
            Ok(database)
        })?;
        Ok(Box::new(EmbeddedStore { database, path, _locked_folder: self }))
    }
}

struct EmbeddedStore {
    database: Database,
    path: PathBuf,
    _locked_folder: StateDir,
}

impl Store for EmbeddedStore {
    fn read(&mut self) -> Result<Entries, Error> {
        classify_errors(&self.path, || {
            let table = self.database.begin_read()?.open_table(TABLE)?;
            let mut entries = Entries::new();
            for entry in table.iter()? {
                let (key, value) = entry?;
                entries.insert(key.value().to_owned(), value.value().to_vec());
            }
            Ok(entries)
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        if batch.is_empty() {
            return Ok(());
        }
        classify_errors(&self.path, || commit(&self.database, batch))
    }
}

/// Creates the state file. It is written under another name and then renamed, so a crash cannot leave an
/// empty state file.
fn create(folder: &Path) -> Result<(), redb::Error> {
    let draft = folder.join("state.new");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    commit(&Database::create(&draft)?, &Batch::initial())?;
    fs::rename(draft, folder.join(FILE))?;
    Ok(File::open(folder)?.sync_all()?)
}

fn commit(database: &Database, batch: &Batch) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Without two phases, redb would take a damaged last commit for an interrupted one, and silently
    // roll back to the commit before it.
    transaction.set_two_phase_commit(true);
    let mut table = transaction.open_table(TABLE)?;
    for (key, value) in batch.changes() {
        match value {
            Some(value) => table.insert(key, value)?,
            None => table.remove(key)?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

/// Runs `work` on the database at `path`, and tells a damaged file from a failing disk. Panics are
/// caught, because redb asserts on some kinds of damage.
fn classify_errors<T>(
    path: &Path,
    work: impl FnOnce() -> Result<T, redb::Error>,
) -> Result<T, Error> {
    let damaged = |why: String| Error::Damaged(path.display().to_string(), why);
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        // redb also reports some damage as an I/O error, but then without a code from the system.
        Ok(Err(redb::Error::Io(error))) if error.raw_os_error().is_some() => {
            Err(Error::Io(path.to_owned(), error))
        }
        Ok(Err(error)) => Err(damaged(error.to_string())),
        Err(_) => Err(damaged("its pages are inconsistent".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(folder: &Path) -> Result<Entries, Error> {
        StateDir::lock(folder)?.open()?.read()
    }

    fn filled_store() -> (tempfile::TempDir, Entries) {
        let folder = tempfile::tempdir().unwrap();
        let mut store = StateDir::lock(folder.path()).unwrap().open().unwrap();
        for round in 0..4 {
            let entries = (0..50).map(|n| (format!("key/{round}/{n}"), vec![n; 200]));
            store.write(&entries.collect::<Entries>().into()).unwrap();
        }
        let entries = store.read().unwrap();
        assert_eq!(entries.len(), 201);
        (folder, entries)
    }

    #[test]
    fn a_second_user_of_a_folder_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let _first = StateDir::lock(folder.path()).unwrap();
        assert!(matches!(StateDir::lock(folder.path()), Err(Error::InUse(_))));
    }

    #[test]
    fn an_emptied_cut_or_missing_file_is_never_an_empty_state() {
        let (folder, _) = filled_store();
        let file = folder.path().join(FILE);
        for length in [10_000, 100, 0] {
            File::options().write(true).open(&file).unwrap().set_len(length).unwrap();
            assert!(matches!(read(folder.path()), Err(Error::Damaged(..))), "{length}");
        }
        fs::remove_file(file).unwrap();
        assert!(matches!(read(folder.path()), Err(Error::Damaged(..))));
    }

    #[test]
    fn a_flipped_byte_is_an_error_or_changes_nothing() {
        let (folder, entries) = filled_store();
        let file = folder.path().join(FILE);
        let bytes = fs::read(&file).unwrap();
        let used = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect::<Vec<_>>();
        let mut errors = 0;
        for &at in used.iter().step_by(used.len() / 60) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x10;
            fs::write(&file, damaged).unwrap();
            match read(folder.path()) {
                Ok(read) => assert!(read == entries, "byte {at} changed the state"),
                Err(_) => errors += 1,
            }
        }
        assert!(errors > 0);
    }
}
