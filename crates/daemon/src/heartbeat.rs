//! Whether the event loop is running and the store is answering, for `/healthz` and `/readyz`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use haggle_util::lock;

/// The event loop wakes at least this often, even with nothing to do.
pub(super) const INTERVAL: Duration = Duration::from_secs(1);
/// After so long without a beat, the work counts as stalled.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The heartbeats of the two parts that the daemon cannot do without.
#[derive(Clone, Default)]
pub struct Heartbeats {
    /// Beats on each pass of the event loop.
    pub event_loop: Heartbeat,
    /// Beats as each commit to the store begins.
    pub store: Heartbeat,
}

/// When some work last made progress, if it is under way.
#[derive(Clone, Default)]
pub struct Heartbeat {
    last_beat: Arc<Mutex<Option<Instant>>>,
}

impl Heartbeat {
    /// Notes that the work has made progress, or has begun.
    pub(super) fn beat(&self) {
        *lock(&self.last_beat) = Some(Instant::now());
    }

    /// Notes that the work has ended, so that no further beat is due.
    pub(super) fn end(&self) {
        *lock(&self.last_beat) = None;
    }

    /// Whether the work is under way, and has gone so long without a beat that it counts as stalled.
    pub fn is_overdue(&self) -> bool {
        lock(&self.last_beat).is_some_and(|last| last.elapsed() > TIMEOUT)
    }
}
