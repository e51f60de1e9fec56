//! The log, which goes to standard error.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use haggle_util::queue;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::cli::LogFormat;

/// How many bytes of lines may wait for standard error. Beyond that, lines are dropped.
const BACKLOG: usize = 8 << 20;
/// For how long the daemon's exit waits for its last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The daemon's log. Dropping this waits briefly until what has been logged is written.
pub(crate) struct DaemonLog(QueuedWriter);

#[derive(Clone)]
struct QueuedWriter {
    entries: queue::Sender<Entry>,
    dropped: Arc<AtomicUsize>,
}

enum Entry {
    Line(Vec<u8>),
    /// Asks to be told when all that came before it is written.
    Flush(mpsc::Sender<()>),
}

/// Starts the log of a command, which writes each line as it comes.
pub(crate) fn start(level: Level) {
    install(LogFormat::Text, level, io::stderr);
}

/// Starts the daemon's log. A thread of its own writes it, so that a pipe which nobody reads, or a
/// file on a hung mount, cannot stop the daemon.
pub(crate) fn start_for_daemon(format: LogFormat, level: Level) -> io::Result<DaemonLog> {
    let (entries, queued) = queue::bounded(BACKLOG);
    let writer = QueuedWriter { entries, dropped: Arc::default() };
    let dropped = writer.dropped.clone();
    thread::Builder::new().name("log".to_owned()).spawn(move || {
        while let Some(entry) = queued.try_next().or_else(|| report_and_wait(&dropped, &queued)) {
            match entry {
                Entry::Line(line) => _ = io::stderr().write_all(&line),
                Entry::Flush(done) => _ = done.send(()),
            }
        }
    })?;
    let log = DaemonLog(writer.clone());
    install(format, level, move || writer.clone());
    Ok(log)
}

/// Libraries log only their errors.
fn install(
    format: LogFormat,
    level: Level,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) {
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let filter = Targets::new().with_target("haggle", level).with_default(Level::ERROR);
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
}

/// The log has caught up, so it says how many lines it dropped, and waits for the next entry.
fn report_and_wait(dropped: &AtomicUsize, queued: &queue::Receiver<Entry>) -> Option<Entry> {
    let count = dropped.swap(0, Ordering::Relaxed);
    if count > 0 {
        tracing::warn!("standard error was not being read, so {count} lines were dropped");
    }
    queued.wait()
}

impl Write for QueuedWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !self.entries.try_send(Entry::Line(line.to_vec()), line.len()) {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for DaemonLog {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::channel();
        self.0.entries.send(Entry::Flush(done), 0);
        _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}
