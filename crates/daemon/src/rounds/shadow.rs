//! A candidate for one stage, which hears the live rounds on a thread of its own and decides nothing.

use std::sync::{Arc, Mutex};
use std::{io, thread};

use haggle_api::ShadowReport;
use haggle_engine::Planner;
use haggle_model::policy::{Chain, Policies, Stage};
use haggle_recording::Round;
use haggle_util::{clock, lock, queue};

use crate::size;

/// About how many bytes of rounds may wait. Beyond that they are missed, rather than anything delayed.
const BACKLOG: usize = 32 << 20;

pub(super) struct Shadow {
    pub(super) chain: Chain,
    /// The stage's live policies. A framework whose rule has others is not shadowed.
    pub(super) live: Chain,
    rounds: queue::Sender<(Round, u64)>,
    report: Arc<Mutex<ShadowReport>>,
}

impl Shadow {
    /// The thread ends when this is dropped.
    pub(super) fn start(stage: Stage, chain: Chain, live: Chain) -> io::Result<Self> {
        let (rounds, incoming) = queue::bounded::<(Round, u64)>(BACKLOG);
        let report = Arc::new(Mutex::new(ShadowReport {
            since: clock::rfc3339(clock::now()),
            ..ShadowReport::default()
        }));
        let shadow = Self { chain: chain.clone(), live, rounds, report: report.clone() };
        thread::Builder::new()
            .name("shadow".to_owned())
            .stack_size(haggle_sandbox::STACK_SIZE)
            .spawn(move || {
                let mut planner = Planner::default();
                while let Some((round, live_fuel)) = incoming.wait() {
                    // Only this thread has the report once the shadow has been stopped.
                    if Arc::strong_count(&report) == 1 {
                        return;
                    }
                    let Round { mut input, policies, outcomes, .. } = round;
                    let (time, Ok(policies)) = (input.time, policies.with(stage, chain.clone()))
                    else {
                        continue;
                    };
                    if stage == Stage::Reservation {
                        input.call_for_review();
                    }
                    let result = planner.evaluate(input, Arc::new(policies));
                    let mut report = lock(&report);
                    haggle_recording::compare(&mut report.comparison, time, &outcomes, &result);
                    report.live_fuel += live_fuel;
                    report.shadow_fuel += result
                        .policy_usage
                        .iter()
                        .filter(|it| it.stage == stage)
                        .map(|it| it.fuel)
                        .sum::<u64>();
                }
            })?;
        Ok(shadow)
    }

    pub(super) fn follows(&self, stage: Stage, policies: &Policies) -> bool {
        policies.stage(stage) == self.live
    }

    pub(super) fn submit(&self, round: Round, live_fuel: u64) {
        let bytes = size::of_round(&round);
        if !self.rounds.try_send((round, live_fuel), bytes) {
            lock(&self.report).comparison.missed += 1;
        }
    }

    pub(super) fn report(&self) -> ShadowReport {
        lock(&self.report).clone()
    }
}
