//! A shadow: candidate policies for one stage, which are run on copies of the live rounds on a thread of
//! their own. Their decisions are only compared with the live ones, and never acted on.

use std::sync::{Arc, Mutex};
use std::{io, thread};

use haggle_api::ShadowReport;
use haggle_engine::{Planner, PolicyUsage, RoundInput, RoundResult};
use haggle_model::policy::{Chain, Policies, Stage};
use haggle_recording::Round;
use haggle_util::{clock, lock, queue};

use crate::size;

/// About how many bytes of rounds may wait for a shadow. It misses further rounds, so that it delays no
/// live one.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// A running shadow. Dropping it ends its thread.
pub(super) struct Shadow {
    stage: Stage,
    /// The candidate policies.
    pub(super) candidates: Chain,
    /// The live policies that the candidates are compared with.
    live: Chain,
    rounds: queue::Sender<LiveRound>,
    report: Arc<Mutex<ShadowReport>>,
}

/// A copy of a live round.
struct LiveRound {
    round: Round,
    /// The fuel that the live policies of the shadow's stage used in the round.
    fuel: u64,
}

/// The state of a shadow's thread.
struct Worker {
    stage: Stage,
    candidates: Chain,
    report: Arc<Mutex<ShadowReport>>,
}

impl Shadow {
    /// Starts a thread that compares `candidates` with the `live` policies of `stage`.
    pub(super) fn start(stage: Stage, candidates: Chain, live: Chain) -> io::Result<Self> {
        let (rounds, incoming) = queue::bounded(MAX_BACKLOG_BYTES);
        let since = clock::rfc3339(clock::now());
        let report = Arc::new(Mutex::new(ShadowReport { since, ..ShadowReport::default() }));
        let worker = Worker { stage, candidates: candidates.clone(), report: report.clone() };
        thread::Builder::new()
            .name("shadow".to_owned())
            .stack_size(haggle_sandbox::STACK_SIZE)
            .spawn(move || worker.run(&incoming))?;
        Ok(Self { stage, candidates, live, rounds, report })
    }

    /// Whether `policies` has the live policies that the shadow is compared with. The rounds of a
    /// framework whose rule chooses other policies for the stage are not shadowed.
    pub(super) fn applies_to(&self, policies: &Policies) -> bool {
        policies.stage(self.stage) == self.live
    }

    /// Whether the shadow's stage can have a part in a round.
    pub(super) fn has_part_in(&self, input: &RoundInput) -> bool {
        input.involves(self.stage)
    }

    /// Queues a live round, or counts it as missed if the shadow is too far behind.
    pub(super) fn submit(&self, round: Round, live_usage: &[PolicyUsage]) {
        let bytes = size::of_round(&round);
        let fuel = fuel_in_stage(live_usage, self.stage);
        if !self.rounds.try_send(LiveRound { round, fuel }, bytes) {
            lock(&self.report).comparison.missed += 1;
        }
    }

    /// What the shadow has found so far.
    pub(super) fn report(&self) -> ShadowReport {
        lock(&self.report).clone()
    }
}

impl Worker {
    fn run(&self, incoming: &queue::Receiver<LiveRound>) {
        let mut planner = Planner::default();
        while let Some(live) = incoming.wait() {
            // Once the `Shadow` is dropped, nobody can read the report, so the backlog is abandoned.
            if Arc::strong_count(&self.report) == 1 {
                return;
            }
            self.compare(&mut planner, live);
        }
    }

    /// Runs a live round again with the candidates, and adds the differences to the report.
    fn compare(&self, planner: &mut Planner, live: LiveRound) {
        let Round { mut input, policies, outcomes, .. } = live.round;
        // The candidates may not be valid together with this round's policies for the other stages.
        let Ok(policies) = policies.with(self.stage, self.candidates.clone()) else { return };
        if self.stage == Stage::Reservation {
            input.call_for_review();
        }
        let time = input.time;
        let result = planner.evaluate(input, Arc::new(policies));

        let mut report = lock(&self.report);
        haggle_recording::compare(&mut report.comparison, time, &outcomes, &result);
        report.live_fuel += live.fuel;
        report.shadow_fuel += fuel_in_stage(&result.policy_usage, self.stage);
        self.count_faults(&mut report, &result);
    }

    /// Adds to `report` how many of a round's decisions the stage had a part in, and how many it faulted in.
    fn count_faults(&self, report: &mut ShadowReport, result: &RoundResult) {
        // These two stages are asked even about an offer that no job wants, or that a framework has answered.
        let is_always_asked = matches!(self.stage, Stage::Decline | Stage::Admission);
        let outcomes =
            || result.outcomes.iter().filter(|outcome| is_always_asked || !outcome.is_idle());
        let mut asked = outcomes().count() as u64;
        if self.stage == Stage::Preemption {
            // A review that does nothing has no outcome.
            asked = 1;
        }
        if result
            .policy_usage
            .iter()
            .any(|usage| usage.stage == self.stage && !usage.faults.is_empty())
        {
            // A review or an order that faults has no outcome, and costs the policy the whole round.
            let is_whole_round = matches!(self.stage, Stage::Reservation | Stage::Queue);
            asked = asked.max(1);
            let faults = outcomes().filter(|outcome| outcome.is_fault()).count() as u64;
            report.faulted += if is_whole_round && faults == 0 { asked } else { faults };
        }
        report.asked += asked;
    }
}

fn fuel_in_stage(policy_usage: &[PolicyUsage], stage: Stage) -> u64 {
    policy_usage.iter().filter(|usage| usage.stage == stage).map(|usage| usage.fuel).sum()
}
