//! Locks, and work that blocks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::RequestError;

/// Locks `mutex`. Nothing that is shared is left half changed by a panic, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block, such as one that runs a policy or reads a file.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    tokio::task::spawn_blocking(work).await.map_err(RequestError::unavailable)
}
