//! How a round's cutoffs change the order of the jobs in the rounds after it.
//!
//! The queue goes by priority and arrival, with two exceptions:
//!
//! - When a round runs out of fuel, the jobs that had no turn go before those that did.
//! - A job that has used up its own fuel goes behind all the others.
//!
//! Neither is stored, since the first rounds after a restart find them again.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use haggle_model::{JobId, Timestamp};

use crate::pending_reasons::PendingReasons;
use crate::round::{Cutoff, Deferral, PendingJob, Plan};

/// After how long any round that goes well ends an exception.
const MEMORY: Duration = Duration::from_secs(60);

/// The exceptions to the order of the queue.
#[derive(Default)]
pub(super) struct Turns {
    /// The jobs of the round under way.
    in_round: Vec<JobId>,
    /// The jobs that have had a turn while others have not.
    served: HashSet<JobId>,
    /// The last round that ran out of fuel, while `served` has any job.
    exhausted_round: Option<RoundSize>,
    behind: HashMap<JobId, JobBehind>,
    /// How many times a job has been put behind the others.
    times_behind: u64,
}

/// A job that has used up its own fuel.
struct JobBehind {
    /// The jobs that are behind go in the order of this number, so that they take turns.
    number: u64,
    round: RoundSize,
    /// What that round gave as the job's reasons.
    reasons: Arc<PendingReasons>,
}

/// When a round was, and how many offers it had.
#[derive(Clone, Copy)]
struct RoundSize {
    time: Timestamp,
    offers: usize,
}

impl Turns {
    /// Puts the jobs of a new round, which are in the order of the queue, in the order of their turns.
    pub(super) fn arrange(&mut self, pending_jobs: &mut [PendingJob]) {
        self.in_round = pending_jobs.iter().map(|pending| pending.id).collect();
        if self.served.is_empty() && self.behind.is_empty() {
            return;
        }
        for pending in &mut *pending_jobs {
            pending.is_behind = self.behind.contains_key(&pending.id);
        }
        pending_jobs.sort_by_cached_key(|pending| {
            let behind = self.behind.get(&pending.id).map(|behind| behind.number);
            (behind, self.served.contains(&pending.id))
        });
    }

    /// Takes the plan of the round whose jobs [`Self::arrange`] was last given.
    pub(super) fn handle_plan(&mut self, now: Timestamp, plan: &Plan) {
        let in_round = std::mem::take(&mut self.in_round);
        let has_nothing_to_track = self.served.is_empty() && self.behind.is_empty();
        if in_round.is_empty() || (has_nothing_to_track && plan.cutoffs.is_empty()) {
            return;
        }
        let round = RoundSize { time: now, offers: plan.offers.len() };
        let cutoffs: HashMap<JobId, &Cutoff> =
            plan.cutoffs.iter().map(|(job, cutoff)| (*job, cutoff)).collect();
        let in_round: HashSet<JobId> = in_round.into_iter().collect();

        self.behind.retain(|job, behind| {
            in_round.contains(job) && (cutoffs.contains_key(job) || !round.outweighs(behind.round))
        });
        for (job, reasons) in &plan.reasons_by_job {
            if let Some(Cutoff::OutOfFuel(_)) = cutoffs.get(job) {
                self.times_behind += 1;
                let reasons = reasons.clone();
                self.behind.insert(*job, JobBehind { number: self.times_behind, round, reasons });
            }
        }

        if plan.has_run_out_of_fuel {
            let had_no_turn = |job: &JobId| {
                matches!(cutoffs.get(job), Some(Cutoff::Deferred(Deferral::AfterTasks(0))))
            };
            let is_still_owed_turn = |job: &JobId| {
                had_no_turn(job) && !self.served.contains(job) && !self.behind.contains_key(job)
            };
            // Once every job has had a turn, those that this round did not reach are owed the next.
            if !in_round.iter().any(is_still_owed_turn) {
                self.served.clear();
            }
            self.served.retain(|job| in_round.contains(job));
            self.served.extend(in_round.iter().filter(|job| !had_no_turn(job)));
            self.exhausted_round = Some(round);
        } else if self.exhausted_round.take_if(|exhausted| round.outweighs(*exhausted)).is_some() {
            self.served.clear();
        }
    }

    /// The reasons of a job that is behind the others, which say that it has used up its fuel.
    pub(super) fn reasons(&self, job: JobId) -> Option<&Arc<PendingReasons>> {
        self.behind.get(&job).map(|behind| &behind.reasons)
    }
}

impl RoundSize {
    /// Whether this round, having gone well, shows that the trouble of an `earlier` one is over. A round
    /// with far fewer offers is cheap whatever its jobs are, so it shows nothing.
    fn outweighs(self, earlier: Self) -> bool {
        2 * self.offers >= earlier.offers || self.time.since(earlier.time) >= MEMORY
    }
}
