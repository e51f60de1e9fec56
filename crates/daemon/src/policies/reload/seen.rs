//! Noticing that files have changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use haggle_catalog::files;
use haggle_util::blocking;

/// Files, and how each looked. `None` is a file that could not be looked at.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Seen(Vec<(PathBuf, Option<Look>)>);

/// What changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
struct Look {
    inode: u64,
    length: u64,
    /// The inode's time of change, which unlike the time of modification cannot be set.
    changed: SystemTime,
}

impl Seen {
    pub(super) async fn of(paths: Vec<PathBuf>) -> Self {
        let look_at_all = move || {
            let looks: Vec<_> = paths.iter().map(|path| look(path)).collect();
            Self(paths.into_iter().zip(looks).collect())
        };
        blocking(look_at_all).await.unwrap_or_default()
    }

    /// How the same files look now.
    pub(super) async fn again(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path.clone()).collect()).await
    }

    /// The time since the last change to any of the files, by their file system's clock.
    pub(super) fn age(&self) -> Duration {
        let latest = self.0.iter().filter_map(|(_, look)| Some(look.as_ref()?.changed)).max();
        latest.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

fn look(path: &Path) -> Option<Look> {
    let metadata = files::metadata(path).ok()?;
    let since_epoch =
        Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    let changed = UNIX_EPOCH.checked_add(since_epoch)?;
    Some(Look { inode: metadata.ino(), length: metadata.len(), changed })
}
