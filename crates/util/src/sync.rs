//! Locks, and work that blocks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::RequestError;

/// Locks `mutex`. Poisoning is ignored, since no panic leaves haggle's shared data half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block. Use it for work such as running a policy or reading a file.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    tokio::task::spawn_blocking(work).await.map_err(RequestError::unavailable)
}
