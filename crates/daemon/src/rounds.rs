//! Runs the rounds of the scheduler, the gateway and admission, and reports each to the metrics, the shadows, the
//! recorder and quarantine. None of those delays a round: the slow ones work elsewhere, and miss rounds
//! if they fall behind.

mod monitors;
mod recorder;
mod sample;
mod shadow;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use haggle_api::{PolicyStats, ShadowReport};
use haggle_engine::proxy::{FilterRequest, FilterResult};
use haggle_engine::{
    AdmissionResult, ClusterInputs, Outcome, Plan, Planner, PolicyUsage, RoundInput, RoundKind,
    Snapshot, Submission,
};
use haggle_mesos::Offer;
use haggle_model::PolicySet;
use haggle_model::policy::{Chain, ConfiguredPolicy, Policies, PolicyMessage, Stage};
use haggle_recording::Round;
use haggle_util::{clock, lock};
use tokio::sync::{mpsc, watch};

use self::monitors::Monitors;
pub use self::recorder::Recorder;
use self::sample::OfferSample;
use crate::telemetry::Telemetry;
use crate::totals::TotalsKeeper;

/// The most fault reports that wait for quarantine to probe their policies. Further reports are dropped.
const MAX_FAULT_REPORTS: usize = 16;

/// Runs rounds on the caller's thread, with the caller's planner.
pub(crate) struct RoundRunner {
    policy_set: watch::Receiver<Arc<PolicySet>>,
    monitors: Mutex<Monitors>,
    sample: Mutex<OfferSample>,
    fault_reports: mpsc::Sender<FaultReport>,
    recorder: Option<Recorder>,
    totals: Arc<TotalsKeeper>,
    telemetry: Arc<Telemetry>,
}

/// A report that a policy has faulted in a round.
pub(crate) struct FaultReport {
    pub(crate) stage: Stage,
    pub(crate) policy: Arc<ConfiguredPolicy>,
    /// All the policies that the round was run with.
    pub(crate) policies: Arc<Policies>,
}

impl RoundRunner {
    /// A runner, and the channel on which it reports faults.
    pub(crate) fn new(
        policy_set: watch::Receiver<Arc<PolicySet>>,
        recorder: Option<Recorder>,
        totals: Arc<TotalsKeeper>,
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
            totals,
            telemetry,
        };
        (Arc::new(runner), reported)
    }

    /// Runs one of the scheduler's rounds.
    pub(crate) fn plan(&self, planner: &mut Planner, snapshot: Snapshot) -> Plan {
        let start = Instant::now();
        let input = self.is_input_needed().then(|| snapshot.to_input());
        let plan = planner.plan(snapshot);
        self.telemetry.metrics.round_seconds.observe(start.elapsed().as_secs_f64());

        self.note_offers(|| plan.offers().iter(), plan.cluster_inputs());
        self.note_usage(plan.policy_usage(), plan.policies());
        if plan.has_victims() {
            self.totals.request_fetch();
        }
        if let Some((mut input, policies)) = input {
            input.defer_like(&plan);
            self.send_to_shadows_and_recorder(
                input,
                policies,
                plan.outcomes(),
                plan.policy_usage(),
            );
        }
        plan
    }

    /// Runs one of the gateway's rounds, which filters the offers to one framework.
    pub(crate) fn filter(&self, planner: &mut Planner, request: FilterRequest) -> FilterResult {
        let input = self.is_input_needed().then(|| request.to_input());
        let result = planner.filter(request);

        self.note_offers(|| result.offers(), result.cluster_inputs());
        self.note_usage(result.policy_usage(), result.policies());
        if let Some(refusal) = result.describe_refusal() {
            self.telemetry.warn(refusal);
        }
        if let Some((input, policies)) = input {
            self.send_to_shadows_and_recorder(
                input,
                policies,
                result.outcomes(),
                result.policy_usage(),
            );
        }
        result
    }

    /// Runs the admission stage on `submission`.
    pub(crate) fn review_submission(
        &self,
        planner: &mut Planner,
        policies: &Arc<Policies>,
        submission: Submission,
    ) -> AdmissionResult {
        let now = clock::now();
        let result = planner.review_submission(policies, now, &submission);

        self.note_usage(result.policy_usage(), policies);
        if self.is_input_needed() {
            let input = RoundInput::new(now, Vec::new(), RoundKind::Admission(submission));
            self.send_to_shadows_and_recorder(
                input,
                policies.clone(),
                vec![result.outcome()],
                result.policy_usage(),
            );
        }
        result
    }

    /// What a live policy has cost since it was swapped in, or the daemon began to lead.
    pub(crate) fn stats(&self, stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
        self.monitors().stats(stage, policy)
    }

    /// The candidate policies of a stage's shadow, and what the shadow has found.
    pub(crate) fn shadow(&self, stage: Stage) -> Option<(Chain, ShadowReport)> {
        let monitors = self.monitors();
        let shadow = monitors.shadows.get(&stage)?;
        Some((shadow.candidates.clone(), shadow.report()))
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

    /// Whether the recorder or a shadow needs a copy of each round's input.
    fn is_input_needed(&self) -> bool {
        self.recorder.is_some() || !self.monitors().shadows.is_empty()
    }

    /// Notes a round's offers, which `offers` lists on each call, and what its policies were shown of their
    /// agents.
    fn note_offers<'a, I: Iterator<Item = &'a Offer>>(
        &self,
        offers: impl Fn() -> I,
        inputs: ClusterInputs,
    ) {
        lock(&self.sample).consider(clock::now(), offers());
        self.totals.note_round(offers(), inputs);
        if inputs.unknown_totals
            && let Some(warning) = self.totals.warning()
        {
            self.telemetry.warn(warning);
        }
    }

    /// Counts what each of a round's `policies` has cost, and reports those that faulted.
    fn note_usage(&self, policy_usage: &[PolicyUsage], policies: &Arc<Policies>) {
        for usage in policy_usage {
            self.telemetry.metrics.add_usage(usage);
            self.monitors().add_usage(usage);
            if !usage.faults.is_empty() {
                let report = FaultReport {
                    stage: usage.stage,
                    policy: usage.policy.clone(),
                    policies: policies.clone(),
                };
                // If the channel is full, the policy will be reported at its next fault.
                _ = self.fault_reports.try_send(report);
            }
        }
        for fault in describe_faults(policy_usage) {
            self.telemetry.warn(fault);
        }
    }

    fn send_to_shadows_and_recorder(
        &self,
        input: RoundInput,
        policies: Arc<Policies>,
        outcomes: Vec<Outcome>,
        policy_usage: &[PolicyUsage],
    ) {
        let round = Round { input, policies, outcomes, faults: describe_faults(policy_usage) };
        for shadow in self.monitors().shadows.values() {
            if shadow.applies_to(&round.policies) && shadow.has_part_in(&round.input) {
                shadow.submit(round.clone(), policy_usage);
            }
        }
        if let Some(recorder) = &self.recorder {
            recorder.write(round);
        }
    }
}

fn describe_faults(policy_usage: &[PolicyUsage]) -> Vec<String> {
    let faults = policy_usage.iter().flat_map(|usage| &usage.faults);
    faults.map(PolicyMessage::describe_fault).collect()
}
