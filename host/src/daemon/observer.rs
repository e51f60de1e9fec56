//! Everything that watches rounds and decisions, the scheduler's and the gateway's alike. None of it
//! can hold a round up: what takes time has a thread of its own, and misses rounds if it is behind.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use haggle_engine::gateway::{Regime, Screened, Screening};
use haggle_engine::policy::{Mount, Policies, Stage};
use haggle_engine::{Bill, Decision, Docket, Judge, Outcome, Plan, Snapshot};
use haggle_mesos::Offer;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::atlas::Atlas;
use super::book::Chain;
use super::metrics::Metrics;
use super::shadow::{Report, Shadow};
use super::warden::{Complaint, Sample};
use super::{DecisionLog, Recorder};
use crate::recording::Round;
use crate::{clock, lock};

/// For how long the same message is not logged again.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Observer(Arc<Watchers>);

pub(crate) struct Watchers {
    pub(crate) metrics: Arc<Metrics>,
    decision_log: Option<DecisionLog>,
    pub(crate) recorder: Option<Recorder>,
    shadows: Mutex<BTreeMap<Stage, Shadow>>,
    /// What each active policy has cost since it was mounted.
    accounts: Mutex<Vec<(Stage, Arc<Mount>, Account)>>,
    sample: Mutex<Sample>,
    atlas: Mutex<Atlas>,
    warden: Mutex<Option<mpsc::Sender<Complaint>>>,
    warned: Mutex<Vec<(String, Instant)>>,
}

/// What a policy has cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    /// The rounds in which it ran or faulted, rather than being answered for from a cache.
    pub(crate) rounds: u64,
    pub(crate) fuel: u64,
    pub(crate) faults: u64,
    pub(crate) last_fault: Option<String>,
}

impl Observer {
    pub(crate) fn new(decision_log: Option<DecisionLog>, recorder: Option<Recorder>) -> Self {
        Self(Arc::new(Watchers {
            metrics: Arc::default(),
            decision_log,
            recorder,
            shadows: Mutex::default(),
            accounts: Mutex::default(),
            sample: Mutex::default(),
            atlas: Mutex::default(),
            warden: Mutex::default(),
            warned: Mutex::default(),
        }))
    }
}

impl Deref for Observer {
    type Target = Watchers;

    fn deref(&self) -> &Watchers {
        &self.0
    }
}

impl Watchers {
    /// Runs one of the scheduler's rounds.
    pub(super) fn judge(&self, judge: &mut Judge, snapshot: Snapshot) -> Plan {
        let (start, docket) = (Instant::now(), self.is_copying().then(|| snapshot.docket()));
        let plan = judge.judge(snapshot);
        self.metrics.rounds.observe(start.elapsed().as_secs_f64());
        lock(&self.sample).consider(clock::now(), plan.offers().iter());
        self.note(plan.bills(), plan.policies(), docket.map(|it| (it.0, plan.outcomes())));
        plan
    }

    /// Runs one of a framework's rounds.
    pub(crate) fn screen(&self, judge: &mut Judge, screening: Screening) -> Screened {
        let docket = self.is_copying().then(|| screening.docket());
        let screened = judge.screen(screening);
        lock(&self.sample).consider(clock::now(), screened.offers());
        self.note(
            screened.bills(),
            screened.policies(),
            docket.map(|it| (it.0, screened.outcomes())),
        );
        screened
    }

    pub(crate) fn decided(&self, decisions: Vec<Decision>) {
        if decisions.is_empty() {
            return;
        }
        self.metrics.count(&decisions);
        if let Some(log) = &self.decision_log {
            log.write(decisions.clone());
        }
        self.atlas().add(clock::now(), decisions);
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

    pub(crate) fn atlas(&self) -> MutexGuard<'_, Atlas> {
        lock(&self.atlas)
    }

    pub(crate) fn account(&self, stage: Stage, mount: &Mount) -> Account {
        let accounts = lock(&self.accounts);
        accounts
            .iter()
            .find(|it| it.0 == stage && *it.1 == *mount)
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
    pub(super) fn follow(&self, regime: &Regime, wanted: &BTreeMap<Stage, Chain>) {
        let mut accounts = lock(&self.accounts);
        let active = Stage::ALL
            .into_iter()
            .flat_map(|it| regime.policies.stage(it).iter().map(move |mount| (it, mount)));
        let kept = active.map(|(stage, mount)| {
            let account =
                accounts.iter().find(|it| it.0 == stage && it.1 == *mount).map(|it| it.2.clone());
            (stage, mount.clone(), account.unwrap_or_default())
        });
        *accounts = kept.collect();
        let mut shadows = lock(&self.shadows);
        shadows.retain(|&stage, it| {
            wanted.get(&stage) == Some(&it.chain) && it.follows(stage, &regime.policies)
        });
        for (&stage, chain) in
            wanted.iter().filter(|it| !shadows.contains_key(it.0)).collect::<Vec<_>>()
        {
            match Shadow::start(stage, chain.clone(), regime.policies.stage(stage).to_vec()) {
                Ok(shadow) => _ = shadows.insert(stage, shadow),
                Err(error) => tracing::error!("cannot start a shadow: {error}"),
            }
        }
    }

    /// The policies that fault from now on.
    pub(super) fn complaints(&self) -> mpsc::Receiver<Complaint> {
        let (sender, complaints) = mpsc::channel(16);
        *lock(&self.warden) = Some(sender);
        complaints
    }

    pub(super) fn sample(&self) -> Vec<Offer> {
        lock(&self.sample).offers()
    }

    fn is_copying(&self) -> bool {
        self.recorder.is_some() || !lock(&self.shadows).is_empty()
    }

    fn note(&self, bills: &[Bill], policies: &Arc<Policies>, copy: Option<(Docket, Vec<Outcome>)>) {
        let mut faults = Vec::new();
        for bill in bills {
            self.metrics.charge(bill);
            let mut accounts = lock(&self.accounts);
            if let Some((.., account)) =
                accounts.iter_mut().find(|it| it.0 == bill.stage && Arc::ptr_eq(&it.1, &bill.mount))
            {
                (account.rounds, account.fuel) =
                    (account.rounds + 1, account.fuel.saturating_add(bill.fuel));
                account.faults += bill.faults.len() as u64;
                bill.faults
                    .last()
                    .into_iter()
                    .for_each(|it| account.last_fault = Some(it.text.to_string()));
            }
            if !bill.faults.is_empty() {
                faults.extend(
                    bill.faults
                        .iter()
                        .map(|it| format!("policy `{}` failed: {}", it.policy, it.text)),
                );
                lock(&self.warden)
                    .iter()
                    .for_each(|warden| _ = warden.try_send((bill.clone(), policies.clone())));
            }
        }
        faults.iter().for_each(|fault| self.warn(fault.clone()));
        let Some((docket, outcomes)) = copy else { return };
        let round = Round { docket, policies: policies.clone(), outcomes, faults };
        for (&stage, shadow) in
            lock(&self.shadows).iter().filter(|(stage, it)| it.follows(**stage, policies))
        {
            shadow.hear(
                round.clone(),
                bills.iter().filter(|it| it.stage == stage).map(|it| it.fuel).sum(),
            );
        }
        self.recorder
            .as_ref()
            .into_iter()
            .zip([round])
            .for_each(|(recorder, round)| recorder.write(round));
    }
}
