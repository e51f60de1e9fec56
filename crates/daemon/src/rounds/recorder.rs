//! The recorder behind `serve --record`, which writes rounds to a recording on a thread of its own.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use haggle_recording::{Round, Writer};
use haggle_util::queue;

use crate::size;

/// About how many bytes of rounds may wait to be written. Further rounds are dropped, and the recording
/// notes how many.
const MAX_BACKLOG_BYTES: usize = 64 << 20;
/// How long after a failed write the next is tried. Each try starts a new segment of the recording.
const RETRY_DELAY: Duration = Duration::from_secs(60);

/// Sends rounds to the thread that writes the recording.
#[derive(Clone)]
pub struct Recorder {
    /// The rounds to write. `None` ends the recording.
    rounds: queue::Sender<Option<Round>>,
    /// How many rounds have been dropped since the last one that was written.
    missed: Arc<AtomicU64>,
}

/// The state of the thread that writes the recording.
struct Worker {
    path: PathBuf,
    writer: Writer,
    missed: Arc<AtomicU64>,
}

impl Recorder {
    /// Starts a recording at `path` that is kept within `limit` bytes. Returns the recorder and its
    /// thread, which ends after [`Self::finish`].
    pub fn start(path: PathBuf, limit: u64) -> Result<(Self, thread::JoinHandle<()>)> {
        let writer = Writer::create(path.clone(), limit)
            .with_context(|| format!("cannot record to {}", path.display()))?;
        let (rounds, incoming) = queue::bounded(MAX_BACKLOG_BYTES);
        let missed = Arc::<AtomicU64>::default();
        let worker = Worker { path, writer, missed: missed.clone() };
        let thread = thread::Builder::new()
            .name("recorder".to_owned())
            .spawn(move || worker.run(&incoming))?;
        Ok((Self { rounds, missed }, thread))
    }

    /// Closes the recording once the rounds that are queued have been written.
    pub fn finish(&self) {
        self.rounds.send(None, 0);
    }

    /// Queues `round`, or counts it as missed if the thread is too far behind.
    pub(super) fn write(&self, round: Round) {
        let bytes = size::of_round(&round);
        if !self.rounds.try_send(Some(round), bytes) {
            self.missed.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Worker {
    /// Writes rounds until the recording is ended, and flushes whenever the queue is empty.
    fn run(mut self, incoming: &queue::Receiver<Option<Round>>) {
        let mut next = incoming.wait();
        while let Some(Some(round)) = next {
            let missed_before = self.missed.swap(0, Ordering::Relaxed);
            let mut result = self.writer.write(round, missed_before);
            next = incoming.try_next();
            if next.is_none() && result.is_ok() {
                result = self.writer.flush();
            }
            if let Err(error) = result {
                tracing::error!("cannot record to {}: {error}", self.path.display());
                self.missed.fetch_add(missed_before + 1, Ordering::Relaxed);
                thread::sleep(RETRY_DELAY);
            }
            if next.is_none() {
                next = incoming.wait();
            }
        }
    }
}
