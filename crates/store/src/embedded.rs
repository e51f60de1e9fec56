//! The state in a folder, in one redb file.

use std::fs::{
    DirBuilder, File, TryLockError, {self},
};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use haggle_client::zk::Address;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::{Batch, Entries, Error, Store};

const TABLE: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("state");
const FILE: &str = "state.redb";
/// Stays when the state file is lost, so that the loss is not taken for a first start.
const MARKER: &str = "state.exists";
const SEEN: &str = "zookeeper.seen";
const CACHE_SIZE: usize = 16 << 20;

/// A state folder that this process has to itself.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Creates the folder if need be, for this user alone, and locks it.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        let io = |error| Error::Io(path.to_owned(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(io)?;
        let lock = File::create(path.join("lock")).map_err(io)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(io(error)),
        }
    }

    /// Whether state has ever been kept here.
    pub fn has_state(path: &Path) -> bool {
        path.join(FILE).exists() || path.join(MARKER).exists()
    }

    /// Whether this folder's daemon has seen state at this ZooKeeper address.
    pub fn has_seen(&self, address: &Address) -> bool {
        fs::read_to_string(self.path.join(SEEN)).is_ok_and(|seen| seen == address.path)
    }

    /// Notes that it has, so that the loss of that state is not taken for a first start.
    pub fn note_seen(&self, address: &Address) -> Result<(), Error> {
        fs::write(self.path.join(SEEN), &address.path)
            .map_err(|error| Error::Io(self.path.clone(), error))
    }

    /// Opens the state and checks all of it, or starts a new one if there has never been any.
    pub fn open(self) -> Result<Box<dyn Store>, Error> {
        let path = self.path.join(FILE);
        if !Self::has_state(&self.path) {
            guard(&path, || create(&self.path))?;
        } else if !path.exists() {
            return Err(Error::Damaged(
                self.path.display().to_string(),
                format!("{FILE} is missing"),
            ));
        }
        let database = guard(&path, || {
            let mut database = Database::builder().set_cache_size(CACHE_SIZE).open(&path)?;
            database.check_integrity()?;
            File::create(self.path.join(MARKER))?;
            Ok(database)
        })?;
        Ok(Box::new(Embedded { database, path, _folder: self }))
    }
}

struct Embedded {
    database: Database,
    path: PathBuf,
    _folder: StateDir,
}

impl Store for Embedded {
    fn read(&mut self) -> Result<Entries, Error> {
        guard(&self.path, || {
            let table = self.database.begin_read()?.open_table(TABLE)?;
            let entries = table
                .iter()?
                .map(|entry| entry.map(|(k, v)| (k.value().to_owned(), v.value().to_vec())));
            Ok(entries.collect::<Result<_, _>>()?)
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        if batch.0.is_empty() {
            return Ok(());
        }
        guard(&self.path, || commit(&self.database, batch))
    }
}

/// The file gets its name only once it is whole, so a file of that name is never empty.
fn create(folder: &Path) -> Result<(), redb::Error> {
    let draft = folder.join("state.new");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    commit(&Database::create(&draft)?, &Batch::initial())?;
    fs::rename(draft, folder.join(FILE))?;
    Ok(File::open(folder)?.sync_all()?)
}

fn commit(database: &Database, batch: &Batch) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Otherwise redb would take a damaged last commit for a torn one, and silently go back.
    transaction.set_two_phase_commit(true);
    let mut table = transaction.open_table(TABLE)?;
    for (key, value) in &batch.0 {
        match value {
            Some(value) => table.insert(key.as_str(), value.as_slice())?,
            None => table.remove(key.as_str())?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

/// Tells damage from a failing disk. redb asserts on some kinds of damage.
fn guard<T>(path: &Path, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, Error> {
    let damaged = |why: String| Error::Damaged(path.display().to_string(), why);
    let is_damage = |error: &io::Error| error.raw_os_error().is_none();
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(redb::Error::Io(error))) if !is_damage(&error) => {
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

    fn filled() -> (tempfile::TempDir, Entries) {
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
        let (folder, _) = filled();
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
        let (folder, entries) = filled();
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
