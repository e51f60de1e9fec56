//! Writing for people and for programs. A closed pipe is an error here, never a panic.

use std::io;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use haggle_model::text;
use serde::Serialize;

/// Writes a line to standard output.
pub(crate) fn line(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

/// Writes to standard error. `text` may quote anyone, so it is disarmed.
pub(crate) fn note(text: &str) {
    let printable = text.replace(|c: char| c.is_control() && c != '\n', " ");
    _ = writeln!(io::stderr().lock(), "{printable}");
}

/// Writes a warning to standard error.
pub(crate) fn warn(warning: &str) {
    note(&format!("warning: {warning}"));
}

/// Writes each warning about the file at `path` to standard error.
pub(crate) fn warn_about(path: &Path, warnings: &[String]) {
    for warning in warnings {
        warn(&format!("{}: {warning}", path.display()));
    }
}

/// Writes indented JSON.
pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(line(&serde_json::to_string_pretty(value)?)?)
}

/// Writes aligned columns under `header`.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell, 500))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(&table.trim_fmt())
}

/// Whether the reader has gone, as `head` does when it has had enough.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes each name that has a value, with the values aligned.
pub(crate) fn facts<'a>(
    facts: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> io::Result<()> {
    let mut known = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.try_for_each(|(name, value)| line(&format!("{name:<12}{}", text::one_line(&value, 2000))))
}

/// A line on a terminal that says how far some long work has got. It goes when this is dropped.
pub(crate) struct Progress {
    next: Instant,
    shown: bool,
}

impl Progress {
    const INTERVAL: Duration = Duration::from_millis(500);

    pub(crate) fn new() -> Self {
        Self { next: Instant::now() + Self::INTERVAL, shown: false }
    }

    pub(crate) fn show(&mut self, line: impl FnOnce() -> String) {
        if self.next <= Instant::now() && io::stderr().is_terminal() {
            (self.next, self.shown) = (Instant::now() + Self::INTERVAL, true);
            _ = write!(io::stderr().lock(), "\r\x1b[K{}", text::one_line(&line(), 78));
        }
    }

    /// Shows `what`, and for how long it has gone on, until `work` is done.
    pub(crate) async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
        let (mut progress, start, mut work) = (Self::new(), Instant::now(), std::pin::pin!(work));
        loop {
            match tokio::time::timeout(Self::INTERVAL, &mut work).await {
                Ok(result) => return result,
                Err(_) => progress.show(|| format!("{what}: {} s", start.elapsed().as_secs())),
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            _ = write!(io::stderr().lock(), "\r\x1b[K");
        }
    }
}
