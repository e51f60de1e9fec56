//! Compiled components on disk, by digest.
//!
//! A cached file is run as native code. The folder must therefore be writable by this user alone,
//! and each file starts with a checksum that ties its contents to its name. The cache only saves
//! time: whatever goes wrong here, the component is compiled instead.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use wasmtime::Engine;

/// The most files in the cache. The oldest are removed first.
const MAX_FILES: usize = 128;

/// The extension of the cache's files.
const EXTENSION: &str = "cwasm";

/// The permission bits that let the group or other users write.
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// A folder of machine code.
pub(crate) struct Cache {
    folder: PathBuf,
    /// A hash of wasmtime's version, its settings and the processor. It is part of each file's name.
    engine_hash: u64,
}

impl Cache {
    /// Opens or creates `folder`. Returns `None` if that fails, or if others can write there.
    pub(crate) fn open(folder: PathBuf, engine: &Engine) -> Option<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
        let metadata = fs::symlink_metadata(&folder).ok()?;
        if !is_owned_by_this_user(&metadata) || metadata.mode() & WRITABLE_BY_OTHERS != 0 {
            tracing::warn!(
                "not caching compiled policies in {}: others can write there",
                folder.display()
            );
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder, engine_hash: hasher.finish() })
    }

    /// The machine code of the component with this digest, if it is cached and intact.
    pub(crate) fn get(&self, digest: &str) -> Option<Vec<u8>> {
        let mut file = fs::File::open(self.path(digest)).ok()?;
        // The folder may have been exchanged for another since `open` checked it.
        if !is_owned_by_this_user(&file.metadata().ok()?) {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (stored_checksum, code) = bytes.split_first_chunk()?;
        (*stored_checksum == checksum(digest, code)).then(|| code.to_vec())
    }

    /// Caches the machine code of the component with this digest. A failure is only logged.
    pub(crate) fn put(&self, digest: &str, code: &[u8]) {
        if let Err(error) = self.write(digest, code).and_then(|()| self.prune()) {
            tracing::debug!("cannot cache a compiled policy in {}: {error}", self.folder.display());
        }
    }

    fn write(&self, digest: &str, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&checksum(digest, code))?;
        file.write_all(code)?;
        file.persist(self.path(digest))?;
        Ok(())
    }

    /// Removes all but the newest [`MAX_FILES`] files.
    fn prune(&self) -> io::Result<()> {
        let mut paths: Vec<PathBuf> = fs::read_dir(&self.folder)?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
            .collect();
        paths.sort_by_cached_key(|path| {
            Reverse(fs::metadata(path).and_then(|metadata| metadata.modified()).ok())
        });
        for path in paths.iter().skip(MAX_FILES) {
            fs::remove_file(path)?;
        }
        Ok(())
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}.{EXTENSION}", self.engine_hash))
    }
}

fn is_owned_by_this_user(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}
