//! Writes to standard output and standard error. Unlike `println!`, nothing here panics when a pipe
//! is closed.

use std::io;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use comfy_table::{Table, presets};
use haggle_model::text;
use serde::Serialize;

/// Moves the cursor to the start of the terminal's line, and erases the line.
const ERASE_LINE: &str = "\r\x1b[K";

/// Writes a line to standard output.
pub(crate) fn line(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Writes `text` to standard error. Control characters other than line breaks become spaces, since
/// the text may quote a master, a policy or a file.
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

/// Writes `value` to standard output as indented JSON.
pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    line(&serde_json::to_string_pretty(value)?)
}

/// Writes `rows` to standard output, in aligned columns under `header`.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    table_of_any_width(&header, rows.into_iter().map(Vec::from))
}

/// The same as [`table`], for a number of columns that is known only at run time.
pub(crate) fn table_of_any_width(
    header: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> Result<()> {
    let printable = |cell: &str| text::one_line(cell, 500);
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header.iter().map(|cell| printable(cell)));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    line(&table.trim_fmt())
}

/// Whether `error` means that the reader of the output has gone, as `head` does when it has enough.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes a name and its value to standard output. The values of consecutive facts line up.
pub(crate) fn fact(name: &str, value: &str) -> Result<()> {
    line(&format!("{name:<12}{}", text::one_line(value, 2000)))
}

/// Writes a [`fact`] if it has a value.
pub(crate) fn optional_fact(name: &str, value: Option<&str>) -> Result<()> {
    value.map_or(Ok(()), |value| fact(name, value))
}

/// The words that follow a task's state, given whether its last health check passed.
pub(crate) fn health_suffix(healthy: Option<bool>) -> &'static str {
    match healthy {
        Some(true) => ", healthy",
        Some(false) => ", unhealthy",
        None => "",
    }
}

/// A status line for long work, shown if standard error is a terminal. Dropping this erases it.
pub(crate) struct Progress {
    next_update: Instant,
    is_shown: bool,
}

impl Progress {
    /// How often the line is updated. Work that is done sooner never shows one.
    const INTERVAL: Duration = Duration::from_millis(500);

    pub(crate) fn new() -> Self {
        Self { next_update: Instant::now() + Self::INTERVAL, is_shown: false }
    }

    /// Replaces the line with the one that `status` returns, if an update is due.
    pub(crate) fn show(&mut self, status: impl FnOnce() -> String) {
        if self.next_update <= Instant::now() && io::stderr().is_terminal() {
            self.next_update = Instant::now() + Self::INTERVAL;
            self.is_shown = true;
            _ = write!(io::stderr().lock(), "{ERASE_LINE}{}", text::one_line(&status(), 78));
        }
    }

    /// Awaits `work`, and meanwhile shows `what` with the seconds that have passed.
    pub(crate) async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
        let mut progress = Self::new();
        let start = Instant::now();
        let mut work = std::pin::pin!(work);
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
        if self.is_shown {
            _ = write!(io::stderr().lock(), "{ERASE_LINE}");
        }
    }
}
