//! Whether the event loop is turning and the store is answering, for `/healthz` and `/readyz`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use haggle_util::lock;

/// The event loop turns at least this often, even with nothing to do.
pub(super) const INTERVAL: Duration = Duration::from_secs(1);
/// After so long without a beat, the work counts as stalled.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The heartbeats of the two parts that the daemon cannot do without.
#[derive(Clone, Default)]
pub struct Heartbeats {
    /// Beats each time that the event loop turns.
    pub event_loop: Heartbeat,
    /// Beats as each commit to the store begins.
    pub store: Heartbeat,
}

/// When some work last made progress, if it is under way.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub(super) fn beat(&self) {
        *lock(&self.0) = Some(Instant::now());
    }

    /// The work has ended, so no beat is due.
    pub(super) fn end(&self) {
        *lock(&self.0) = None;
    }

    pub fn is_overdue(&self) -> bool {
        lock(&self.0).is_some_and(|last| last.elapsed() > TIMEOUT)
    }
}
