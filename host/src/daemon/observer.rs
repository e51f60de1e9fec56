//! Everything that watches rounds and decisions, the scheduler's and the gateway's alike.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use haggle_engine::gateway::{Screened, Screening};
use haggle_engine::{Blame, Decision, Judge, Plan, Snapshot};

use super::DecisionLog;
use super::metrics::Metrics;

/// For how long the same message is not logged again.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Observer {
    pub(crate) metrics: Arc<Metrics>,
    decision_log: Option<DecisionLog>,
    warned: Arc<Mutex<Vec<(String, Instant)>>>,
}

impl Observer {
    pub(crate) fn new(decision_log: Option<DecisionLog>) -> Self {
        Self { metrics: Arc::default(), decision_log, warned: Arc::default() }
    }

    /// Runs one of the scheduler's rounds.
    pub(super) fn judge(&self, judge: &mut Judge, snapshot: Snapshot) -> Plan {
        let start = Instant::now();
        let plan = judge.judge(snapshot);
        self.metrics.rounds.observe(start.elapsed().as_secs_f64());
        self.faulted(plan.faults());
        plan
    }

    /// Runs one of a framework's rounds.
    pub(crate) fn screen(&self, judge: &mut Judge, screening: Screening) -> Screened {
        let screened = judge.screen(screening);
        self.faulted(screened.faults());
        screened
    }

    pub(crate) fn decided(&self, decisions: Vec<Decision>) {
        self.metrics.count(&decisions);
        if let Some(log) = self.decision_log.as_ref().filter(|_| !decisions.is_empty()) {
            log.write(decisions);
        }
    }

    /// Logs `message`, unless it or very many others have been logged lately.
    pub(crate) fn warn(&self, message: String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.retain(|(_, when)| when.elapsed() < QUIET);
        if warned.len() < 64 && warned.iter().all(|(said, _)| *said != message) {
            tracing::warn!("{message}");
            warned.push((message, Instant::now()));
        }
    }

    /// What has been said may be said again.
    pub(super) fn start_afresh(&self) {
        self.warned.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    fn faulted(&self, faults: &[Blame]) {
        for fault in faults {
            self.metrics.faults.inc();
            self.warn(format!("policy `{}` failed: {}", fault.policy, fault.text));
        }
    }
}
