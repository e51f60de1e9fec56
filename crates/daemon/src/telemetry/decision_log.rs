//! One line of JSON for each decision, written by a thread of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::{io, thread};

use anyhow::{Context, Result};
use haggle_engine::Decision;
use haggle_util::queue;

use crate::size;

/// About how many bytes may wait to be written. Beyond that, decisions are dropped rather than delayed.
const BACKLOG: usize = 32 << 20;

#[derive(Clone)]
pub struct DecisionLog(queue::Sender<Vec<Decision>>);

impl DecisionLog {
    /// The file is opened for each round, so it can be rotated at any time. `-` is standard output.
    pub fn start(path: PathBuf) -> Result<Self> {
        append(&path, &[]).with_context(|| format!("cannot write {}", path.display()))?;
        let (sender, rounds) = queue::bounded::<Vec<Decision>>(BACKLOG);
        thread::Builder::new().name("decision log".to_owned()).spawn(move || {
            let mut failing = false;
            while let Some(decisions) = rounds.wait() {
                let result = append(&path, &decisions);
                if let (Err(error), false) = (&result, failing) {
                    tracing::error!(
                        "cannot write {}, so decisions go unlogged: {error}",
                        path.display()
                    );
                }
                failing = result.is_err();
            }
        })?;
        Ok(Self(sender))
    }

    pub fn write(&self, decisions: Vec<Decision>) {
        let (count, bytes) = (decisions.len(), size::of_decisions(&decisions));
        if !self.0.try_send(decisions, bytes) {
            tracing::warn!("the decision log is behind; dropped {count} decisions");
        }
    }
}

fn append(path: &Path, decisions: &[Decision]) -> io::Result<()> {
    let sink: Box<dyn Write> = match path == Path::new("-") {
        true => Box::new(io::stdout().lock()),
        false => Box::new(File::options().append(true).create(true).open(path)?),
    };
    let mut sink = BufWriter::new(sink);
    for decision in decisions {
        let mut line = serde_json::to_vec(decision)?;
        line.push(b'\n');
        sink.write_all(&line)?;
    }
    sink.flush()
}
