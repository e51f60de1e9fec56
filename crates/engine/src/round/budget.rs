//! What bounds a round: each job's turn may use one *share* of tasks, bytes and fuel, and no turn starts
//! once the round has used two.
//!
//! A job that still waits when it has used its share is *deferred*. The round's offers are then returned
//! with no refusal, and the job goes on in the next round. Meanwhile the room that it needs is kept from
//! the jobs behind it, so that bounding a round does not upset the order of the queue.
//!
//! A job that uses up its own fuel, which is less than a share, ends its turn with a fault. The
//! scheduler then puts it [behind the others](PendingJob::is_behind).
//!
//! No ACCEPT is sent until the whole round is stored. So while a job has just begun to wait, the turns of
//! the others are *short*: a large job places fewer tasks, and one that is behind gets less fuel.

use fixedbitset::FixedBitSet;
use haggle_mesos::Totals;
use haggle_model::policy::PolicyMessage;

use super::bindings::JobBindings;
use super::equivalence_class::EquivalenceClass;
use super::pending_job::JobProgress;
use super::{PendingJob, Round};
use crate::reason::Cause;

/// The tasks and holdings in a share, besides one for each of the round's offers.
const SHARE_TASKS: usize = 1000;

/// The tasks and holdings in a short turn.
const SHORT_TURN_TASKS: usize = 200;

/// The bytes of tasks' commands, environments and labels in a share.
const SHARE_BYTES: usize = 16 << 20;

/// After how many shares a round starts no more turns.
pub(super) const ROUND_SHARES: u64 = 2;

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
    /// Whether a job that is behind the others has had its turn, and has used up its fuel again.
    has_spent_on_job_behind: bool,
    /// Whether a job has had no turn because the round's fuel was spent.
    pub(super) has_run_out_of_fuel: bool,
    /// How many tasks and holdings the round had placed when the current turn began.
    turn_start: usize,
    /// The bytes of one of the current job's tasks, computed when first needed.
    task_bytes: Option<usize>,
    /// The offers that deferred jobs could use.
    kept_offers: FixedBitSet,
    /// How much more those offers have than the deferred jobs need.
    spare: Totals,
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

    /// Whether the turns of `pending` are short, since some other job is new.
    fn is_short(&self, pending: &PendingJob) -> bool {
        self.is_bounded && self.new_jobs > usize::from(pending.is_new)
    }

    /// Whether a task that needs `least` may go on the offer at `position`, and leave room for the
    /// deferred jobs.
    pub(super) fn has_room(&self, position: usize, least: &Totals) -> bool {
        !self.kept_offers.contains(position) || self.spare.covers(least)
    }

    /// Notes that a task that needs `least` has gone on the offer at `position`.
    pub(super) fn take_room(&mut self, position: usize, least: Totals) {
        if self.kept_offers.contains(position) {
            self.spare = self.spare.less(least, 1);
        }
    }
}

impl Round<'_> {
    /// Starts the turn in which a job places its tasks. Returns false, and defers the job, if the round
    /// has no room for the turn.
    pub(super) fn begin_turn(&mut self, progress: &mut JobProgress) -> bool {
        let pending = &progress.pending;
        let no_turn = Deferral::AfterTasks(0);
        if pending.deferral == Some(no_turn) || (self.budget.is_bounded && self.is_full(pending)) {
            progress.cutoff = Some(Cutoff::Deferred(no_turn));
            return false;
        }
        self.budget.turn_start = self.placed_count();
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
        let deferral = Deferral::AfterTasks(tasks as u32);
        let is_short = self.budget.is_short(&progress.pending);
        let most_tasks = if is_short { SHORT_TURN_TASKS } else { self.share_of_tasks() };
        let has_used_share = self.budget.is_bounded
            && (tasks >= most_tasks
                || (tasks + 1) * self.task_bytes(&progress.pending) > SHARE_BYTES
                || self.runners.has_turn_used_share());
        if has_used_share || progress.pending.deferral == Some(deferral) {
            progress.cutoff = Some(Cutoff::Deferred(deferral));
        }
        progress.cutoff.is_none()
    }

    /// Ends the turn that [`Self::begin_turn`] started.
    pub(super) fn end_turn(&mut self, class: &mut EquivalenceClass, progress: &mut JobProgress) {
        let tasks = self.placed_count() - self.budget.turn_start;
        if self.budget.is_bounded && tasks > 0 {
            self.budget.bytes += tasks * self.task_bytes(&progress.pending);
        }
        if self.stop_charging(progress) {
            // The offers that the job had no fuel to ask about may suit the next job of its class.
            class.forget_offers();
            class.failures.clear();
        }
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
    pub(super) fn stop_charging(&mut self, progress: &mut JobProgress) -> bool {
        let Some(spent) = self.runners.end_turn() else { return false };
        // The answers so far are cached, so the job gets further in each round, unless its calls fault.
        if self.budget.is_bounded && progress.is_waiting() && !spent.has_faulted {
            self.valid_until = Some(self.context.now);
        }
        self.budget.has_spent_on_job_behind |= progress.pending.is_behind;
        progress.cutoff = Some(Cutoff::OutOfFuel(spent.message));
        true
    }

    /// Keeps room for the instances of a deferred job that still wait, among the offers that it could use.
    pub(super) fn keep_room(
        &mut self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) {
        self.budget.kept_offers.grow(self.offer_states.len());
        for position in 0..self.offer_states.len() {
            if self.passes_host_checks(class, bindings, pending, position)
                && !self.budget.kept_offers.put(position)
                && let Ok(state) = self.offer_states.get(position)
            {
                self.budget.spare += state.totals();
            }
        }
        self.budget.spare = self.budget.spare.less(class.least, pending.waiting.into());
    }

    fn start_charging(&mut self, pending: &PendingJob) {
        self.runners.begin_turn(&pending.job.name);
        if pending.is_behind && self.budget.is_short(pending) {
            self.runners.shorten_turn();
        }
    }

    /// Whether the round has no room for the turn of `pending`.
    fn is_full(&mut self, pending: &PendingJob) -> bool {
        let shares = ROUND_SHARES as usize;
        if self.placed_count() >= shares * self.share_of_tasks()
            || self.budget.bytes >= shares * SHARE_BYTES
        {
            return true;
        }
        let lacks_fuel = self.lacks_fuel_for(pending);
        self.budget.has_run_out_of_fuel |= lacks_fuel && !pending.is_behind;
        lacks_fuel
    }

    /// Whether no policy may be asked about `pending`. The jobs that are behind the others do not depend
    /// on what those have left. They go on until one of them uses up its fuel again.
    fn lacks_fuel_for(&self, pending: &PendingJob) -> bool {
        if pending.is_behind {
            self.budget.has_spent_on_job_behind || self.runners.has_used_shares(ROUND_SHARES + 2)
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

    fn task_bytes(&mut self, pending: &PendingJob) -> usize {
        *self.budget.task_bytes.get_or_insert_with(|| pending.job.template.approximate_bytes())
    }
}
