//! Compiled components on disk, by digest.
//!
//! Loading one runs it as native code, so the folder must be this user's alone, and each file
//! starts with a checksum that ties its contents to its name. The cache is only ever a shortcut:
//! whatever goes wrong here, the component is compiled instead.

use std::fs::{
    DirBuilder, {self},
};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{
    Write, {self},
};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use wasmtime::Engine;

/// Beyond this many files, the oldest go.
const MAX_FILES: usize = 128;

pub(crate) struct Cache {
    folder: PathBuf,
    /// Stands for wasmtime's version, its settings and the processor.
    engine: u64,
}

impl Cache {
    pub(crate) fn open(folder: PathBuf, engine: &Engine) -> Option<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
        let metadata = fs::symlink_metadata(&folder).ok()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            tracing::warn!(
                "not caching compiled policies in {}: others can write there",
                folder.display()
            );
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder, engine: hasher.finish() })
    }

    pub(crate) fn get(&self, digest: &str) -> Option<Vec<u8>> {
        let mut file = fs::File::open(self.path(digest)).ok()?;
        // The folder may have been exchanged for another since it was checked.
        if file.metadata().ok()?.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let (stored, code) = bytes.split_first_chunk()?;
        (*stored == checksum(digest, code)).then(|| code.to_vec())
    }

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

    fn prune(&self) -> io::Result<()> {
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            paths.filter(|path| path.extension().is_some_and(|it| it == "cwasm")).collect();
        paths.sort_by_cached_key(|path| {
            std::cmp::Reverse(fs::metadata(path).and_then(|m| m.modified()).ok())
        });
        paths.iter().skip(MAX_FILES).try_for_each(fs::remove_file)
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}.cwasm", self.engine))
    }
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}
