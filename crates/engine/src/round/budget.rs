//! What bounds a round. Each job's turn may use one *share* of tasks, bytes and fuel.
//!
//! A job that still waits when it has used its share is *deferred*, and so is every job that comes after
//! the round has used two shares. The round's offers are then returned with no refusal, and those jobs go
//! on in the next round.
//!
//! A job whose questions are costly uses up its own fuel before its share (see `runner/fuel.rs`). That
//! ends its turn with a fault, and the scheduler [demotes](PendingJob::demotions) it.
//!
//! Some turns are *short*: they place few tasks, and a demoted job gets little fuel. No ACCEPT is sent
//! until the whole round is stored, so the other jobs' turns are short while a job is new. So is each turn
//! after that of a deferred job, so that a few large jobs cannot fill the round.

use haggle_model::policy::PolicyMessage;

use super::bindings::JobBindings;
use super::equivalence_class::EquivalenceClass;
use super::pending_job::JobProgress;
use super::{PendingJob, Round};
use crate::reason::Cause;

/// The tasks and holdings in a share, besides one for each of the round's offers.
const SHARE_TASKS: usize = 1000;

/// The bytes of tasks' commands, environments and labels in a share.
const SHARE_BYTES: usize = 16 << 20;

/// The tasks and holdings in a short turn.
const SHORT_TURN_TASKS: usize = 100;

/// The bytes in a short turn.
const SHORT_TURN_BYTES: usize = 4 << 20;

/// After how many shares a round starts no more turns.
pub(super) const ROUND_SHARES: u64 = 2;

/// After how many shares of fuel no demoted job has a turn. The other jobs cannot use this much, so they
/// cannot starve a demoted one.
const ROUND_SHARES_WITH_DEMOTED: u64 = 4;

/// After how many turns without fuel for all its scores a job takes the best offer of those scored.
const TURNS_TO_FINISH_SCORING: u32 = 6;

/// Where a round stopped working on a job, because it had reached one of its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// After placing this many tasks and holdings. With 0, the job had no turn.
    AfterTasks(u32),
    /// After the job's whole turn, and before working out why it still waits.
    Unexplained,
}

/// Why a round did not finish with a job.
#[derive(Clone, Debug)]
pub(crate) enum Cutoff {
    /// The round reached one of its bounds.
    Deferred(Deferral),
    /// The job used up its own fuel, as this message says.
    OutOfFuel(PolicyMessage),
}

/// What a round has used of its bounds.
#[derive(Default)]
pub(super) struct Budget {
    /// Whether the round has bounds. Without them, it defers only the jobs that a recording says to.
    is_bounded: bool,
    /// How many of the round's jobs are [new](PendingJob::is_new).
    new_jobs: usize,
    /// The bytes of the tasks of the turns that have ended.
    bytes: usize,
    /// Whether one of the turns that have ended has deferred its job.
    has_deferred: bool,
    /// Whether a demoted job has used up its fuel again in the current step of the round. The demoted
    /// jobs after it then wait for the next round.
    pub(super) has_cut_off_demoted_job: bool,
    /// Whether a job that is not demoted has had no turn, because the round's fuel was spent.
    pub(super) has_skipped_for_fuel: bool,
    /// How many tasks and holdings the round had placed when the current turn began, less the job's own.
    turn_start: usize,
    /// The bytes of one of the current job's tasks, computed when first needed.
    task_bytes: Option<usize>,
}

impl Cutoff {
    /// What users are told keeps the job off each offer.
    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Deferred(_) => Cause::Deferred,
            Self::OutOfFuel(message) => Cause::Fault(message.clone()),
        }
    }
}

impl Budget {
    pub(super) fn new(is_bounded: bool, pending_jobs: &[PendingJob]) -> Self {
        let new_jobs = pending_jobs.iter().filter(|pending| pending.is_new).count();
        Self { is_bounded, new_jobs, ..Self::default() }
    }

    fn has_short_turn(&self, pending: &PendingJob) -> bool {
        let is_other_job_new = self.new_jobs > usize::from(pending.is_new);
        self.is_bounded && (is_other_job_new || self.has_deferred)
    }

    fn task_bytes(&mut self, pending: &PendingJob) -> usize {
        *self.task_bytes.get_or_insert_with(|| pending.job.template.approximate_bytes())
    }
}

impl Round<'_> {
    /// Starts the turn in which a job places its tasks. Returns false, and defers the job, if the round
    /// has no room for the turn.
    pub(super) fn begin_turn(&mut self, progress: &mut JobProgress) -> bool {
        let pending = &progress.pending;
        let is_replayed_without_turn = pending.deferral == Some(Deferral::AfterTasks(0));
        if is_replayed_without_turn || (self.budget.is_bounded && self.is_full(pending)) {
            progress.cutoff = Some(Cutoff::Deferred(Deferral::AfterTasks(progress.placed as u32)));
            return false;
        }
        self.budget.turn_start = self.placed_count() - progress.placed;
        self.budget.task_bytes = None;
        self.start_charging(pending);
        true
    }

    /// Whether the job may place one more task or holding in its turn. If not, the job is deferred.
    pub(super) fn may_continue(&mut self, progress: &mut JobProgress) -> bool {
        let tasks = self.placed_count() - self.budget.turn_start;
        if tasks == 0 {
            return true;
        }
        self.runners.set_tasks(tasks as u32);
        let pending = &progress.pending;
        let (most_tasks, most_bytes) = if self.budget.has_short_turn(pending) {
            (SHORT_TURN_TASKS, SHORT_TURN_BYTES)
        } else {
            (self.share_of_tasks(), SHARE_BYTES)
        };
        let has_used_share = self.budget.is_bounded
            && (tasks >= most_tasks
                || (tasks + 1) * self.budget.task_bytes(pending) > most_bytes
                || self.runners.has_turn_used_share());
        let deferral = Deferral::AfterTasks(tasks as u32);
        if has_used_share || pending.deferral == Some(deferral) {
            progress.cutoff = Some(Cutoff::Deferred(deferral));
        }
        progress.cutoff.is_none()
    }

    /// Whether the job has had too little fuel to score every offer, and is to place nothing on that
    /// ranking. The scores so far are cached, so a later round can finish it.
    pub(super) fn must_wait_for_scores(
        &self,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) -> bool {
        self.budget.is_bounded
            && bindings.uses_scores
            && pending.demotions < TURNS_TO_FINISH_SCORING
            && self.runners.has_turn_lacked_fuel()
    }

    /// Ends the turn that [`Self::begin_turn`] started.
    pub(super) fn end_turn(&mut self, class: &mut EquivalenceClass, progress: &mut JobProgress) {
        let tasks = self.placed_count() - self.budget.turn_start;
        let new_tasks = tasks - std::mem::replace(&mut progress.placed, tasks);
        if self.budget.is_bounded && new_tasks > 0 {
            self.budget.bytes += new_tasks * self.budget.task_bytes(&progress.pending);
        }
        self.budget.has_deferred |= progress.cutoff.is_some();
        self.stop_charging(class, progress);
    }

    /// Starts charging a job for the questions that explain why it waits. Returns false, and defers the
    /// job, if the round has no fuel for them.
    pub(super) fn begin_explaining(&mut self, progress: &mut JobProgress) -> bool {
        let pending = &progress.pending;
        if pending.deferral == Some(Deferral::Unexplained)
            || (self.budget.is_bounded && self.lacks_fuel_for(pending))
        {
            progress.cutoff = Some(Cutoff::Deferred(Deferral::Unexplained));
            return false;
        }
        self.start_charging(pending);
        true
    }

    /// Stops charging calls to the job. Returns whether it has used up its fuel, and is now cut off.
    pub(super) fn stop_charging(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &mut JobProgress,
    ) -> bool {
        let Some(spent) = self.runners.end_turn() else { return false };
        class.forget_failures();
        // The answers so far are cached, so the job gets further in each round, unless its calls fault.
        if self.budget.is_bounded && progress.is_waiting() && !spent.has_faulted {
            self.valid_until = Some(self.context.now);
        }
        self.budget.has_cut_off_demoted_job |= progress.pending.is_demoted();
        progress.cutoff = Some(Cutoff::OutOfFuel(spent.message));
        true
    }

    /// Whether the round is bounded, and has no room for a turn of any job that is not demoted.
    pub(super) fn is_full_for_all(&self) -> bool {
        self.budget.is_bounded
            && (self.has_placed_its_shares() || self.runners.has_used_shares(ROUND_SHARES))
    }

    fn has_placed_its_shares(&self) -> bool {
        let shares = ROUND_SHARES as usize;
        self.placed_count() >= shares * self.share_of_tasks()
            || self.budget.bytes >= shares * SHARE_BYTES
    }

    fn start_charging(&mut self, pending: &PendingJob) {
        self.runners.begin_turn(&pending.job.name);
        if pending.is_demoted() && self.budget.has_short_turn(pending) {
            self.runners.shorten_turn();
        }
    }

    /// Whether the round has no room for the turn of `pending`.
    fn is_full(&mut self, pending: &PendingJob) -> bool {
        if self.has_placed_its_shares() {
            return true;
        }
        let lacks_fuel = self.lacks_fuel_for(pending);
        self.budget.has_skipped_for_fuel |= lacks_fuel && !pending.is_demoted();
        lacks_fuel
    }

    /// Whether no policy may be asked about `pending`.
    fn lacks_fuel_for(&self, pending: &PendingJob) -> bool {
        if pending.is_demoted() {
            self.budget.has_cut_off_demoted_job
                || self.runners.has_used_shares(ROUND_SHARES_WITH_DEMOTED)
        } else {
            self.runners.has_used_shares(ROUND_SHARES)
        }
    }

    fn placed_count(&self) -> usize {
        self.launches.len() + self.proposals.len()
    }

    fn share_of_tasks(&self) -> usize {
        SHARE_TASKS + self.offer_states.len()
    }
}
