//! The decision log: one line of JSON for each decision, written by a thread of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::{io, thread};

use anyhow::{Context, Result};
use haggle_engine::Decision;
use haggle_util::queue;

use crate::size;

/// About how many bytes may wait to be written. Beyond that, decisions are dropped, so that a slow disk
/// delays no round.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// Sends decisions to the thread that writes the decision log.
#[derive(Clone)]
pub struct DecisionLog {
    rounds: queue::Sender<Vec<Decision>>,
}

impl DecisionLog {
    /// Starts the thread, which appends to the file at `path`, or to standard output if that is `-`. The
    /// file is opened anew for each round, so it can be rotated at any time.
    pub fn start(path: PathBuf) -> Result<Self> {
        append(&path, &[]).with_context(|| format!("cannot write {}", path.display()))?;
        let (rounds, incoming) = queue::bounded(MAX_BACKLOG_BYTES);
        let thread = thread::Builder::new().name("decision log".to_owned());
        thread.spawn(move || write_rounds(&path, &incoming))?;
        Ok(Self { rounds })
    }

    /// Queues the decisions of one round, or drops them if the log is too far behind.
    pub(super) fn write(&self, decisions: Vec<Decision>) {
        let count = decisions.len();
        let bytes = size::of_decisions(&decisions);
        if !self.rounds.try_send(decisions, bytes) {
            tracing::warn!("the decision log is behind; dropped {count} decisions");
        }
    }
}

/// The thread's loop. Of several failures in a row, only the first is logged.
fn write_rounds(path: &Path, incoming: &queue::Receiver<Vec<Decision>>) {
    let mut was_failing = false;
    while let Some(decisions) = incoming.wait() {
        let result = append(path, &decisions);
        if !was_failing && let Err(error) = &result {
            tracing::error!("cannot write {}, so decisions go unlogged: {error}", path.display());
        }
        was_failing = result.is_err();
    }
}

fn append(path: &Path, decisions: &[Decision]) -> io::Result<()> {
    let sink: Box<dyn Write> = if path == Path::new("-") {
        Box::new(io::stdout().lock())
    } else {
        Box::new(File::options().append(true).create(true).open(path)?)
    };
    let mut sink = BufWriter::new(sink);
    for decision in decisions {
        let mut line = serde_json::to_vec(decision)?;
        line.push(b'\n');
        sink.write_all(&line)?;
    }
    sink.flush()
}
