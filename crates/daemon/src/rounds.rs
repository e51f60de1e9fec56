//! Running rounds, the scheduler's and the gateway's alike, and passing them on to whatever watches:
//! metrics, shadows, the recorder and quarantine. What takes time has a thread of its own, and misses
//! rounds if it falls behind.

mod monitors;
mod recorder;
mod sample;
mod shadow;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use haggle_api::{PolicyStats, ShadowReport};
use haggle_engine::proxy::{FilterRequest, FilterResult};
use haggle_engine::{Outcome, Plan, Planner, PolicyUsage, RoundInput, Snapshot};
use haggle_mesos::Offer;
use haggle_model::PolicySet;
use haggle_model::policy::{Chain, ConfiguredPolicy, Policies, Stage};
use haggle_recording::Round;
use haggle_util::{clock, lock};
use tokio::sync::{mpsc, watch};

use self::monitors::Monitors;
pub use self::recorder::Recorder;
use self::sample::OfferSample;
use crate::telemetry::Telemetry;

/// The most fault reports that wait to be looked into. Further ones are dropped.
const MAX_FAULT_REPORTS: usize = 16;

/// Runs rounds on the caller's thread, with the caller's planner.
pub(crate) struct RoundRunner {
    policy_set: watch::Receiver<Arc<PolicySet>>,
    monitors: Mutex<Monitors>,
    sample: Mutex<OfferSample>,
    fault_reports: mpsc::Sender<FaultReport>,
    recorder: Option<Recorder>,
    telemetry: Arc<Telemetry>,
}

/// A policy has faulted in a round.
pub(crate) struct FaultReport {
    pub stage: Stage,
    pub policy: Arc<ConfiguredPolicy>,
    /// All the policies of that round.
    pub policies: Arc<Policies>,
}

impl RoundRunner {
    /// A runner, and the channel on which it reports faults.
    pub(crate) fn new(
        policy_set: watch::Receiver<Arc<PolicySet>>,
        recorder: Option<Recorder>,
        telemetry: Arc<Telemetry>,
    ) -> (Arc<Self>, mpsc::Receiver<FaultReport>) {
        let mut monitors = Monitors::default();
        monitors.follow(&policy_set.borrow());
        let (fault_reports, reported) = mpsc::channel(MAX_FAULT_REPORTS);
        let runner = Self {
            policy_set,
            monitors: Mutex::new(monitors),
            sample: Mutex::default(),
            fault_reports,
            recorder,
            telemetry,
        };
        (Arc::new(runner), reported)
    }

    /// Runs one of the scheduler's rounds.
    pub(crate) fn plan(&self, planner: &mut Planner, snapshot: Snapshot) -> Plan {
        let start = Instant::now();
        let input = self.is_input_needed().then(|| snapshot.to_input());
        let plan = planner.plan(snapshot);
        self.telemetry.metrics.rounds.observe(start.elapsed().as_secs_f64());

        lock(&self.sample).consider(clock::now(), plan.offers().iter());
        self.note_usage(plan.policy_usage(), plan.policies());
        if let Some((input, policies)) = input {
            self.pass_on(input, policies, plan.outcomes(), plan.policy_usage());
        }
        plan
    }

    /// Runs one of a framework's rounds.
    pub(crate) fn filter(&self, planner: &mut Planner, request: FilterRequest) -> FilterResult {
        let input = self.is_input_needed().then(|| request.to_input());
        let result = planner.filter(request);

        lock(&self.sample).consider(clock::now(), result.offers());
        self.note_usage(result.policy_usage(), result.policies());
        if let Some((input, policies)) = input {
            self.pass_on(input, policies, result.outcomes(), result.policy_usage());
        }
        result
    }

    /// What a live policy has cost since it was swapped in, or the daemon began to lead.
    pub(crate) fn stats(&self, stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
        self.monitors().stats(stage, policy)
    }

    /// A stage's shadow, and what it has found.
    pub(crate) fn shadow(&self, stage: Stage) -> Option<(Chain, ShadowReport)> {
        self.monitors().shadows.get(&stage).map(|shadow| (shadow.chain.clone(), shadow.report()))
    }

    /// The latest offers of a few agents, chosen at random.
    pub(crate) fn sample_offers(&self) -> Vec<Offer> {
        lock(&self.sample).offers()
    }

    /// The monitors, brought up to date with the latest policy set.
    fn monitors(&self) -> MutexGuard<'_, Monitors> {
        let mut monitors = lock(&self.monitors);
        let set = self.policy_set.borrow().clone();
        monitors.follow(&set);
        monitors
    }

    /// Whether anything wants a copy of each round's input.
    fn is_input_needed(&self) -> bool {
        self.recorder.is_some() || !self.monitors().shadows.is_empty()
    }

    /// Counts what each of a round's `policies` has cost, and reports those that faulted.
    fn note_usage(&self, policy_usage: &[PolicyUsage], policies: &Arc<Policies>) {
        for usage in policy_usage {
            self.telemetry.metrics.add_usage(usage);
            self.monitors().add_usage(usage);
            if !usage.faults.is_empty() {
                let (policy, policies) = (usage.policy.clone(), policies.clone());
                // If the channel is full, the policy will be reported at its next fault.
                _ = self.fault_reports.try_send(FaultReport {
                    stage: usage.stage,
                    policy,
                    policies,
                });
            }
        }
        for fault in describe_faults(policy_usage) {
            self.telemetry.warn(fault);
        }
    }

    /// Gives a copy of a round to the shadows and to the recorder.
    fn pass_on(
        &self,
        input: RoundInput,
        policies: Arc<Policies>,
        outcomes: Vec<Outcome>,
        policy_usage: &[PolicyUsage],
    ) {
        let round = Round { input, policies, outcomes, faults: describe_faults(policy_usage) };
        for (&stage, shadow) in &self.monitors().shadows {
            if shadow.follows(stage, &round.policies) {
                let in_stage = policy_usage.iter().filter(|usage| usage.stage == stage);
                shadow.submit(round.clone(), in_stage.map(|usage| usage.fuel).sum());
            }
        }
        if let Some(recorder) = &self.recorder {
            recorder.write(round);
        }
    }
}

fn describe_faults(policy_usage: &[PolicyUsage]) -> Vec<String> {
    let faults = policy_usage.iter().flat_map(|usage| &usage.faults);
    faults.map(|fault| format!("policy `{}` failed: {}", fault.policy, fault.text)).collect()
}
