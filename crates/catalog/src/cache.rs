//! Chooses the folder in which the sandbox caches compiled policies.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use haggle_sandbox::Sandbox;

/// Creates a sandbox that caches compiled code in the first usable folder of these:
/// `HAGGLE_CACHE_DIR`, the user's cache folder, and `fallback`.
pub fn sandbox(fallback: Option<&Path>) -> Result<Arc<Sandbox>> {
    let user_cache =
        path_variable("XDG_CACHE_HOME").or_else(|| Some(path_variable("HOME")?.join(".cache")));
    let folders = [
        path_variable("HAGGLE_CACHE_DIR"),
        user_cache.map(|folder| folder.join("haggle/compiled")),
        fallback.map(|folder| folder.join("compiled")),
    ];
    // The sandbox compiles in a child process, which runs this same program.
    let compiler = "/proc/self/exe".into();
    Ok(Arc::new(Sandbox::new(compiler, folders.into_iter().flatten())?))
}

/// The path in an environment variable, unless the variable is unset or empty.
fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
