//! A guest's only import.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use haggle_model::text;

use crate::bindings::log::{Host, Level};

const MAX_LINE: usize = 1024;
const LINES_PER_WINDOW: u32 = 20;
const WINDOW: Duration = Duration::from_secs(10);

/// Fuel does not pay for the host's side of an import, so one call may only make so many.
const MAX_WRITES_PER_CALL: u32 = 1000;

pub(crate) struct Log {
    policy: String,
    budget: Arc<Budget>,
    writes: u32,
    last_error: Option<String>,
}

/// When the current window began, and how many lines it has had.
#[derive(Default)]
pub(crate) struct Budget(Mutex<Option<(Instant, u32)>>);

impl Log {
    pub(crate) fn new(policy: &str, budget: Arc<Budget>) -> Self {
        Self { policy: policy.to_owned(), budget, writes: 0, last_error: None }
    }

    pub(crate) fn begin_call(&mut self) {
        (self.writes, self.last_error) = (0, None);
    }

    /// The last error that this call wrote: with the SDK, a panic's message.
    pub(crate) fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }
}

impl Host for Log {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        self.writes += 1 + (message.len() / MAX_LINE) as u32;
        if self.writes > MAX_WRITES_PER_CALL {
            wasmtime::bail!("it wrote over {MAX_WRITES_PER_CALL} log lines in one call");
        }
        let (policy, line) = (&self.policy, text::one_line(&message, MAX_LINE));
        match (self.budget.count_line(), level) {
            (count, _) if count > LINES_PER_WINDOW => {}
            (LINES_PER_WINDOW, _) => {
                tracing::warn!(policy, "the policy logs too much; dropping its lines for a while")
            }
            (_, Level::Debug) => tracing::debug!(policy, "{line}"),
            (_, Level::Info) => tracing::info!(policy, "{line}"),
            (_, Level::Warn) => tracing::warn!(policy, "{line}"),
            (_, Level::Error) => tracing::error!(policy, "{line}"),
        }
        if level == Level::Error {
            self.last_error = Some(line);
        }
        Ok(())
    }
}

impl Budget {
    fn count_line(&self) -> u32 {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(start, _)| start.elapsed() >= WINDOW);
        let (_, lines) = window.get_or_insert_with(|| (Instant::now(), 0));
        *lines = lines.saturating_add(1);
        *lines
    }
}
