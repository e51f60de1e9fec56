//! Everything that watches rounds and decisions, the scheduler's and the gateway's alike. None of it
//! can hold a round up: what takes time has a thread of its own, and misses rounds if it is behind.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use haggle_engine::policy::{ConfiguredPolicy, Policies, Stage};
use haggle_engine::proxy::{FilterRequest, FilterResult, PolicySet};
use haggle_engine::{Decision, Outcome, Plan, Planner, PolicyUsage, RoundInput, Snapshot};
use haggle_mesos::Offer;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::decision_history::DecisionHistory;
use super::metrics::Metrics;
use super::policy_state::Chain;
use super::quarantine::{FaultReport, Sample};
use super::shadow::{Report, Shadow};
use super::{DecisionLog, Recorder};
use crate::recording::Round;
use crate::{clock, lock};

/// For how long the same message is not logged again.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Telemetry(Arc<TelemetryInner>);

pub(crate) struct TelemetryInner {
    pub(crate) metrics: Arc<Metrics>,
    decision_log: Option<DecisionLog>,
    pub(crate) recorder: Option<Recorder>,
    shadows: Mutex<BTreeMap<Stage, Shadow>>,
    /// What each active policy has cost since it was mounted.
    accounts: Mutex<Vec<(Stage, Arc<ConfiguredPolicy>, PolicyStats)>>,
    sample: Mutex<Sample>,
    decision_history: Mutex<DecisionHistory>,
    quarantine: Mutex<Option<mpsc::Sender<FaultReport>>>,
    warned: Mutex<Vec<(String, Instant)>>,
}

/// What a policy has cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PolicyStats {
    /// The rounds in which it ran or faulted, rather than being answered for from a cache.
    pub(crate) rounds: u64,
    pub(crate) fuel: u64,
    pub(crate) faults: u64,
    pub(crate) last_fault: Option<String>,
}

impl Telemetry {
    pub(crate) fn new(decision_log: Option<DecisionLog>, recorder: Option<Recorder>) -> Self {
        Self(Arc::new(TelemetryInner {
            metrics: Arc::default(),
            decision_log,
            recorder,
            shadows: Mutex::default(),
            accounts: Mutex::default(),
            sample: Mutex::default(),
            decision_history: Mutex::default(),
            quarantine: Mutex::default(),
            warned: Mutex::default(),
        }))
    }
}

impl Deref for Telemetry {
    type Target = TelemetryInner;

    fn deref(&self) -> &TelemetryInner {
        &self.0
    }
}

impl TelemetryInner {
    /// Runs one of the scheduler's rounds.
    pub(super) fn run_round(&self, planner: &mut Planner, snapshot: Snapshot) -> Plan {
        let (start, input) = (Instant::now(), self.is_copying().then(|| snapshot.to_input()));
        let plan = planner.plan(snapshot);
        self.metrics.rounds.observe(start.elapsed().as_secs_f64());
        lock(&self.sample).consider(clock::now(), plan.offers().iter());
        self.note(plan.policy_usage(), plan.policies(), input.map(|it| (it.0, plan.outcomes())));
        plan
    }

    /// Runs one of a framework's rounds.
    pub(crate) fn filter(
        &self,
        planner: &mut Planner,
        filter_request: FilterRequest,
    ) -> FilterResult {
        let input = self.is_copying().then(|| filter_request.to_input());
        let filter_result = planner.filter(filter_request);
        lock(&self.sample).consider(clock::now(), filter_result.offers());
        self.note(
            filter_result.policy_usage(),
            filter_result.policies(),
            input.map(|it| (it.0, filter_result.outcomes())),
        );
        filter_result
    }

    pub(crate) fn decided(&self, decisions: Vec<Decision>) {
        if decisions.is_empty() {
            return;
        }
        self.metrics.count(&decisions);
        if let Some(log) = &self.decision_log {
            log.write(decisions.clone());
        }
        self.decision_history().add(clock::now(), decisions);
    }

    /// Logs `message`, unless it or very many others have been logged lately.
    pub(crate) fn warn(&self, message: String) {
        let mut warned = lock(&self.warned);
        warned.retain(|(_, when)| when.elapsed() < QUIET);
        if warned.len() < 64 && warned.iter().all(|(said, _)| *said != message) {
            tracing::warn!("{message}");
            warned.push((message, Instant::now()));
        }
    }

    pub(crate) fn decision_history(&self) -> MutexGuard<'_, DecisionHistory> {
        lock(&self.decision_history)
    }

    pub(crate) fn account(&self, stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
        let accounts = lock(&self.accounts);
        accounts
            .iter()
            .find(|it| it.0 == stage && *it.1 == *policy)
            .map(|it| it.2.clone())
            .unwrap_or_default()
    }

    pub(crate) fn shadow(&self, stage: Stage) -> Option<(Chain, Report)> {
        lock(&self.shadows).get(&stage).map(|shadow| (shadow.chain.clone(), shadow.report()))
    }

    /// What has been said may be said again.
    pub(super) fn start_afresh(&self) {
        lock(&self.warned).clear();
    }

    /// Follows a swap. A shadow starts afresh if it, or what it is compared with, has changed.
    pub(super) fn follow(&self, policy_set: &PolicySet, wanted: &BTreeMap<Stage, Chain>) {
        let mut accounts = lock(&self.accounts);
        let active = Stage::all()
            .flat_map(|it| policy_set.policies.stage(it).iter().map(move |policy| (it, policy)));
        let kept = active.map(|(stage, policy)| {
            let account =
                accounts.iter().find(|it| it.0 == stage && it.1 == *policy).map(|it| it.2.clone());
            (stage, policy.clone(), account.unwrap_or_default())
        });
        *accounts = kept.collect();
        let mut shadows = lock(&self.shadows);
        shadows.retain(|&stage, it| {
            wanted.get(&stage) == Some(&it.chain) && it.follows(stage, &policy_set.policies)
        });
        for (&stage, chain) in
            wanted.iter().filter(|it| !shadows.contains_key(it.0)).collect::<Vec<_>>()
        {
            match Shadow::start(stage, chain.clone(), policy_set.policies.stage(stage).to_vec()) {
                Ok(shadow) => _ = shadows.insert(stage, shadow),
                Err(error) => tracing::error!("cannot start a shadow: {error}"),
            }
        }
    }

    /// The policies that fault from now on.
    pub(super) fn fault_reports(&self) -> mpsc::Receiver<FaultReport> {
        let (sender, fault_reports) = mpsc::channel(16);
        *lock(&self.quarantine) = Some(sender);
        fault_reports
    }

    pub(super) fn sample(&self) -> Vec<Offer> {
        lock(&self.sample).offers()
    }

    fn is_copying(&self) -> bool {
        self.recorder.is_some() || !lock(&self.shadows).is_empty()
    }

    fn note(
        &self,
        policy_usage: &[PolicyUsage],
        policies: &Arc<Policies>,
        copy: Option<(RoundInput, Vec<Outcome>)>,
    ) {
        let mut faults = Vec::new();
        for usage in policy_usage {
            self.metrics.add_usage(usage);
            let mut accounts = lock(&self.accounts);
            if let Some((.., account)) = accounts
                .iter_mut()
                .find(|it| it.0 == usage.stage && Arc::ptr_eq(&it.1, &usage.policy))
            {
                (account.rounds, account.fuel) =
                    (account.rounds + 1, account.fuel.saturating_add(usage.fuel));
                account.faults += usage.faults.len() as u64;
                usage
                    .faults
                    .last()
                    .into_iter()
                    .for_each(|it| account.last_fault = Some(it.text.to_string()));
            }
            if !usage.faults.is_empty() {
                faults.extend(
                    usage
                        .faults
                        .iter()
                        .map(|it| format!("policy `{}` failed: {}", it.policy, it.text)),
                );
                lock(&self.quarantine).iter().for_each(|quarantine| {
                    _ = quarantine.try_send((usage.clone(), policies.clone()))
                });
            }
        }
        faults.iter().for_each(|fault| self.warn(fault.clone()));
        let Some((input, outcomes)) = copy else { return };
        let round = Round { input, policies: policies.clone(), outcomes, faults };
        for (&stage, shadow) in
            lock(&self.shadows).iter().filter(|(stage, it)| it.follows(**stage, policies))
        {
            shadow.submit(
                round.clone(),
                policy_usage.iter().filter(|it| it.stage == stage).map(|it| it.fuel).sum(),
            );
        }
        self.recorder
            .as_ref()
            .into_iter()
            .zip([round])
            .for_each(|(recorder, round)| recorder.write(round));
    }
}
