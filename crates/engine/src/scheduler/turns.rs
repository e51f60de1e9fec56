//! How a round's cutoffs change the order and the length of the jobs' turns in the rounds after it.
//!
//! The jobs go by priority and arrival, with two exceptions:
//!
//! - When a round runs out of fuel, the jobs that had no turn go before those that did.
//! - A job that has used up its own fuel is *demoted*, and goes after all the others.
//!
//! Neither is stored, since the first rounds after a restart find them again.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use haggle_model::{JobId, Timestamp};

use crate::pending_reasons::PendingReasons;
use crate::round::{Cutoff, Deferral, PendingJob, Plan};

/// For how long a round that lacked fuel counts against later rounds that have far fewer offers.
const SHORTAGE_LIFETIME: Duration = Duration::from_secs(60);

/// In how many rounds in a row new jobs may cut the others' turns short. Without this limit, a stream of
/// new jobs would keep a large or costly one from ever having a whole turn.
const MAX_SHORTENED_ROUNDS: u32 = 3;

/// The exceptions to the order of priority and arrival.
#[derive(Default)]
pub(super) struct Turns {
    /// The jobs of the round under way.
    in_round: Vec<JobId>,
    /// The jobs that have had a turn while others have not.
    served: HashSet<JobId>,
    /// The last round that skipped a job for lack of fuel, while `served` has any job.
    last_shortage: Option<RoundInfo>,
    demoted: HashMap<JobId, Demotion>,
    /// How many times any job has been demoted.
    demotion_count: u64,
    /// How many of the last rounds in a row had a new job, and cut some job off.
    shortened_rounds: u32,
}

/// What is known of a job that has used up its own fuel.
struct Demotion {
    /// The demoted jobs go in the order of this number, so that they take turns.
    number: u64,
    /// How many times in a row the job has used up its fuel.
    times: u32,
    /// The last round in which it did.
    round: RoundInfo,
    /// What that round gave as the job's reasons.
    reasons: Arc<PendingReasons>,
}

/// When a round was, and how many offers it had.
#[derive(Clone, Copy)]
struct RoundInfo {
    time: Timestamp,
    offers: usize,
}

impl Turns {
    /// Sorts a new round's jobs into the order of their turns, and tells each whether it is demoted and
    /// whether it counts as new. The jobs must come by priority and arrival.
    pub(super) fn arrange(&mut self, pending_jobs: &mut [PendingJob]) {
        self.in_round = pending_jobs.iter().map(|pending| pending.id).collect();
        if self.shortened_rounds >= MAX_SHORTENED_ROUNDS {
            for pending in &mut *pending_jobs {
                pending.is_new = false;
            }
        }
        if pending_jobs.iter().any(|pending| pending.is_new) {
            self.shortened_rounds += 1;
        } else if !pending_jobs.is_empty() {
            self.shortened_rounds = 0;
        }

        if self.served.is_empty() && self.demoted.is_empty() {
            return;
        }
        for pending in &mut *pending_jobs {
            pending.demotions = self.demoted.get(&pending.id).map_or(0, |demotion| demotion.times);
        }
        pending_jobs.sort_by_cached_key(|pending| {
            let demotion = self.demoted.get(&pending.id).map(|demotion| demotion.number);
            (demotion, self.served.contains(&pending.id))
        });
    }

    /// Takes the plan of the round whose jobs [`Self::arrange`] was last given.
    pub(super) fn handle_plan(&mut self, now: Timestamp, plan: &Plan) {
        let in_round = std::mem::take(&mut self.in_round);
        if in_round.is_empty() {
            return;
        }
        if plan.cutoffs.is_empty() {
            self.shortened_rounds = 0;
            if self.served.is_empty() && self.demoted.is_empty() {
                return;
            }
        }
        let round = RoundInfo { time: now, offers: plan.offers.len() };
        let mut cutoffs: HashMap<JobId, Option<&Cutoff>> =
            in_round.into_iter().map(|job| (job, None)).collect();
        cutoffs.extend(plan.cutoffs.iter().map(|(job, cutoff)| (*job, Some(cutoff))));
        self.update_demotions(round, &cutoffs, plan);

        if plan.has_skipped_for_fuel {
            self.update_served(&cutoffs);
            self.last_shortage = Some(round);
        } else if self.last_shortage.take_if(|earlier| round.supersedes(*earlier)).is_some() {
            self.served.clear();
        }
    }

    /// The reasons of a demoted job, which say that it has used up its fuel.
    pub(super) fn reasons(&self, job: JobId) -> Option<&Arc<PendingReasons>> {
        self.demoted.get(&job).map(|demotion| &demotion.reasons)
    }

    /// `cutoffs` has each job of the round, with its cutoff if it had one.
    fn update_demotions(
        &mut self,
        round: RoundInfo,
        cutoffs: &HashMap<JobId, Option<&Cutoff>>,
        plan: &Plan,
    ) {
        self.demoted.retain(|job, demotion| match cutoffs.get(job) {
            None => false,
            // The job has had enough fuel for all that the round did for it.
            Some(None | Some(Cutoff::Deferred(Deferral::AfterTasks(1..)))) => {
                !round.supersedes(demotion.round)
            }
            Some(Some(_)) => true,
        });
        for (job, reasons) in &plan.reasons_by_job {
            if let Some(Some(Cutoff::OutOfFuel(_))) = cutoffs.get(job) {
                self.demotion_count += 1;
                let earlier_times = self.demoted.get(job).map_or(0, |demotion| demotion.times);
                let demotion = Demotion {
                    number: self.demotion_count,
                    times: earlier_times.saturating_add(1),
                    round,
                    reasons: reasons.clone(),
                };
                self.demoted.insert(*job, demotion);
            }
        }
    }

    /// Notes which jobs have had a turn in a round that skipped the others for lack of fuel.
    fn update_served(&mut self, cutoffs: &HashMap<JobId, Option<&Cutoff>>) {
        let had_turn = |job: &JobId| {
            !matches!(cutoffs.get(job), Some(Some(Cutoff::Deferred(Deferral::AfterTasks(0)))))
        };
        let is_owed_turn = |job: &JobId| {
            !had_turn(job) && !self.served.contains(job) && !self.demoted.contains_key(job)
        };
        // Once every job has had a turn, those that this round did not reach are owed the next.
        if !cutoffs.keys().any(is_owed_turn) {
            self.served.clear();
        }
        self.served.retain(|job| cutoffs.contains_key(job));
        self.served.extend(cutoffs.keys().filter(|job| had_turn(job)));
    }
}

impl RoundInfo {
    /// Whether this round, having had enough fuel, shows that an `earlier` one's lack of it is over. A
    /// round with far fewer offers is cheap whatever its jobs are, so it shows nothing.
    fn supersedes(self, earlier: Self) -> bool {
        2 * self.offers >= earlier.offers || self.time.since(earlier.time) >= SHORTAGE_LIFETIME
    }
}
