//! `serve --record`: rounds are written by a thread of their own.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use haggle_recording::{Round, Writer};
use haggle_util::queue;

use crate::size;

/// About how many bytes of rounds may wait to be written. Beyond that they are dropped, and the
/// recording says so.
const BACKLOG: usize = 64 << 20;
/// How long after a failed write the next is tried. Each starts a new segment.
const REST: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Recorder {
    /// `None` ends the recording.
    rounds: queue::Sender<Option<Round>>,
    missed: Arc<AtomicU64>,
}

impl Recorder {
    /// Also gives the thread, which ends after [`Self::finish`].
    pub fn start(path: PathBuf, limit: u64) -> Result<(Self, thread::JoinHandle<()>)> {
        let mut writer = Writer::create(path.clone(), limit)
            .with_context(|| format!("cannot record to {}", path.display()))?;
        let (rounds, incoming) = queue::bounded(BACKLOG);
        let recorder = Self { rounds, missed: Arc::default() };
        let missed = recorder.missed.clone();
        let thread = thread::Builder::new().name("recorder".to_owned()).spawn(move || {
            let mut next = incoming.wait();
            while let Some(Some(round)) = next {
                let gap = missed.swap(0, Ordering::Relaxed);
                let mut result = writer.write(round, gap);
                next = incoming.try_next();
                if next.is_none() {
                    result = result.and_then(|()| writer.flush());
                }
                if let Err(error) = result {
                    tracing::error!("cannot record to {}: {error}", path.display());
                    missed.fetch_add(gap + 1, Ordering::Relaxed);
                    thread::sleep(REST);
                }
                next = next.or_else(|| incoming.wait());
            }
        })?;
        Ok((recorder, thread))
    }

    pub(super) fn write(&self, round: Round) {
        let bytes = size::of_round(&round);
        if !self.rounds.try_send(Some(round), bytes) {
            self.missed.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Closes the recording once what waits is written.
    pub fn finish(&self) {
        self.rounds.send(None, 0);
    }
}
