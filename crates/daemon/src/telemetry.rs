//! What the daemon tells operators: metrics, the decision log, recent decisions and warnings. None of
//! these can hold up a round.

mod decision_history;
mod decision_log;
mod metrics;
mod queue_metrics;
mod registrar;

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use haggle_engine::Decision;
use haggle_formats::state::AuditEvent;
use haggle_util::{clock, lock};

pub(crate) use self::decision_history::DecisionHistory;
pub use self::decision_history::{FrameworkOffer, RecentOffer};
pub use self::decision_log::DecisionLog;
pub(crate) use self::metrics::Metrics;

/// For how long a warning is not logged again.
const REPEAT_DELAY: Duration = Duration::from_secs(60);
/// The most distinct warnings that are logged within [`REPEAT_DELAY`].
const MAX_RECENT_WARNINGS: usize = 64;

/// Where decisions and warnings go, the scheduler's and the gateway's alike.
pub struct Telemetry {
    /// What `/metrics` shows.
    pub metrics: Metrics,
    decision_log: Option<DecisionLog>,
    decision_history: Mutex<DecisionHistory>,
    recent_warnings: Mutex<Vec<LoggedWarning>>,
    /// These are kept apart from the other warnings, so that a flood of denials cannot silence those.
    recent_denials: Mutex<Vec<LoggedWarning>>,
    certificate_warning: Mutex<Option<String>>,
}

struct LoggedWarning {
    message: String,
    logged_at: Instant,
}

impl Telemetry {
    /// Telemetry that also writes each decision to `decision_log`, if there is one.
    pub fn new(decision_log: Option<DecisionLog>) -> Self {
        Self {
            metrics: Metrics::default(),
            decision_log,
            decision_history: Mutex::default(),
            recent_warnings: Mutex::default(),
            recent_denials: Mutex::default(),
            certificate_warning: Mutex::default(),
        }
    }

    /// What has been decided lately.
    pub fn decision_history(&self) -> MutexGuard<'_, DecisionHistory> {
        lock(&self.decision_history)
    }

    /// Notes what is wrong with the daemon's certificate now, if anything, and logs it if it is new.
    pub fn set_certificate_warning(&self, warning: Option<String>) {
        let mut current = lock(&self.certificate_warning);
        if let Some(message) = &warning
            && warning != *current
        {
            tracing::warn!("{message}");
        }
        self.metrics.certificate_unusable.set(warning.is_some().into());
        *current = warning;
    }

    /// What is wrong with the daemon's certificate, if anything.
    pub(super) fn certificate_warning(&self) -> Option<String> {
        lock(&self.certificate_warning).clone()
    }

    /// Counts, logs and remembers `decisions`.
    pub(super) fn add_decisions(&self, decisions: Vec<Decision>) {
        if decisions.is_empty() {
            return;
        }
        self.metrics.count_decisions(&decisions);
        if let Some(log) = &self.decision_log {
            log.write(decisions.clone());
        }
        self.decision_history().add(clock::now(), decisions);
    }

    /// Logs `message` as a warning, unless the same warning, or very many others, have been logged lately.
    pub(super) fn warn(&self, message: String) {
        warn_unless_recent(&mut lock(&self.recent_warnings), message);
    }

    /// Counts a request that has been denied, and logs it as [`Self::warn`] would.
    pub(super) fn note_denial(&self, event: &AuditEvent) {
        self.metrics.requests_denied.inc();
        let AuditEvent { who, from, action, target, detail, .. } = event;
        let who = who.as_deref().unwrap_or("someone");
        let from = from.map(|address| format!(" at {address}")).unwrap_or_default();
        let request = format!("{action} {target}");
        let message = format!("denied {} to {who}{from}: {detail}", request.trim_end());
        warn_unless_recent(&mut lock(&self.recent_denials), message);
    }

    /// Lets every warning be logged again at once.
    pub(super) fn forget_warnings(&self) {
        lock(&self.recent_warnings).clear();
    }
}

fn warn_unless_recent(recent: &mut Vec<LoggedWarning>, message: String) {
    recent.retain(|warning| warning.logged_at.elapsed() < REPEAT_DELAY);
    let is_repeat = recent.iter().any(|warning| warning.message == message);
    if !is_repeat && recent.len() < MAX_RECENT_WARNINGS {
        tracing::warn!("{message}");
        recent.push(LoggedWarning { message, logged_at: Instant::now() });
    }
}
