//! Notices that files have changed, by comparing snapshots of their metadata.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use haggle_catalog::files;
use haggle_util::blocking;

/// The metadata of some files at one moment. Two snapshots differ if a file changed between them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct FileSnapshot {
    files: Vec<WatchedFile>,
}

#[derive(Clone, PartialEq)]
struct WatchedFile {
    path: PathBuf,
    /// `None` if the file's metadata could not be read.
    stamp: Option<Stamp>,
}

/// The parts of a file's metadata that change when the file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    /// The inode's ctime, which, unlike the mtime, cannot be set to an old value.
    changed: SystemTime,
}

impl FileSnapshot {
    /// Takes a snapshot of the files at `paths`, on a thread that may block.
    pub(super) async fn take(paths: Vec<PathBuf>) -> Self {
        let watched = |path: PathBuf| WatchedFile { stamp: Stamp::of(&path), path };
        let take = move || Self { files: paths.into_iter().map(watched).collect() };
        blocking(take).await.unwrap_or_default()
    }

    /// Takes a new snapshot of the same files.
    pub(super) async fn retake(&self) -> Self {
        Self::take(self.files.iter().map(|file| file.path.clone()).collect()).await
    }

    /// The time since the last change to any of the files, by their file system's clock.
    pub(super) fn age(&self) -> Duration {
        let latest = self.files.iter().filter_map(|file| Some(file.stamp?.changed)).max();
        latest.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = files::metadata(path).ok()?;
        let seconds = metadata.ctime().try_into().ok()?;
        let nanoseconds = metadata.ctime_nsec().try_into().ok()?;
        let changed = UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds))?;
        Some(Self { inode: metadata.ino(), length: metadata.len(), changed })
    }
}
