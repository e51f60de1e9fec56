//! Placing tasks one by one, in the order that the `queue` policy gives.
//!
//! The policy orders many tasks at once, on the assumption that each is placed. When one is not, the rest of the
//! order may be unfair to its queue, so the policy is asked again. A round can afford only so many questions. After
//! those, a turn that fails goes to the next job of the same queue instead.
//!
//! Whatever this leaves, such as demoted jobs or everything after a fault, is then placed by priority and arrival.

use std::collections::VecDeque;

use haggle_model::policy::Stage;
use haggle_model::{Amounts, QueueName};

use super::backlog::{Backlog, Capacity};
use super::equivalence_class::EquivalenceClasses;
use super::pending_job::JobProgress;
use super::place::Turn;
use super::queues::Account;
use super::{QueueSnapshot, Round};

/// How many jobs, queues and tasks a round's questions may be about in all, besides one for each job, before a
/// turn that fails stops leading to another question.
const EXACT_ITEMS: usize = 20_000;

/// The most questions after [`EXACT_ITEMS`] are used up.
const MAX_FURTHER_QUESTIONS: usize = 64;

/// The fewest tasks that the policy is asked to order, if so many wait.
const MIN_TASKS: usize = 64;

/// The most tasks that the policy is asked to order at once. Its answer must fit in `limits.result_kib`.
const MAX_TASKS: usize = 1 << 16;

/// How many tasks the first question is about, for each offer.
const FIRST_TASKS_PER_OFFER: usize = 4;

/// How the `queue` policy has treated the queues in one round.
#[derive(Debug, Default)]
pub(crate) struct QueueTurns {
    /// The queues that have had a turn.
    pub(crate) served: Vec<QueueName>,
    /// The queues that were [owed](is_owed) a turn and had none, while a queue that was owed none had one.
    pub(crate) passed_over: Vec<QueueName>,
}

/// The ordered part of a round.
struct OrderedRound<'r, 'a> {
    round: &'r mut Round<'a>,
    classes: &'r mut EquivalenceClasses,
    jobs: &'r mut [JobProgress],
    /// For each queue, the indexes of its jobs that may yet be placed, by priority and arrival.
    jobs_by_queue: Vec<VecDeque<usize>>,
    /// For each queue, whether it has had a turn.
    has_had_turn: Vec<bool>,
    /// The queues that were owed a turn when one that was owed none first had a turn, if that has happened.
    passed_over: Option<Vec<usize>>,
}

/// What has become of one task's turn.
#[derive(PartialEq)]
enum TurnResult {
    AsOrdered,
    LargerThanShown,
    NotPlaced,
}

impl Round<'_> {
    /// Places tasks in the `queue` policy's order, until none fits, the round is full or the policy faults.
    pub(super) fn place_in_order(
        &mut self,
        snapshot: &QueueSnapshot,
        capacity: &Capacity,
        classes: &mut EquivalenceClasses,
        jobs: &mut [JobProgress],
    ) -> QueueTurns {
        let queue_count = self.queues.iter().len();
        let mut jobs_by_queue = vec![VecDeque::new(); queue_count];
        let mut waiting = Vec::with_capacity(jobs.len());
        for (index, progress) in
            jobs.iter_mut().enumerate().filter(|(_, job)| !job.pending.is_demoted())
        {
            if !progress.pending.reserved_instances.is_empty()
                && let Some(class) = classes.of(progress)
            {
                self.take_turn(class, progress, Turn::OnlyHoldings);
            }
            waiting.push(index);
            if let Some(own) = jobs_by_queue.get_mut(progress.queue) {
                own.push_back(index);
            }
        }

        let has_had_turn = vec![false; queue_count];
        let mut ordered = OrderedRound {
            round: self,
            classes,
            jobs,
            jobs_by_queue,
            has_had_turn,
            passed_over: None,
        };
        for queue in &snapshot.overdue {
            ordered.serve_overdue(queue);
        }
        ordered.follow_policy(capacity, waiting);
        ordered.into_turns()
    }
}

impl OrderedRound<'_, '_> {
    /// Places the tasks of a queue that the policy has passed over for too long, for as long as it is owed a turn.
    fn serve_overdue(&mut self, name: &QueueName) {
        let queue = self.round.queues.index_of(name);
        while self.is_waiting_and_owed(queue)
            && let Some(index) = self.first_job(queue)
        {
            if let Some(runner) = self.round.runners.optional(Stage::Queue) {
                runner.report_passed_over(name);
            }
            self.take_turn(index);
        }
    }

    /// Asks the policy for an order of the `waiting` jobs' tasks, and follows it, until nothing more can be placed.
    fn follow_policy(&mut self, capacity: &Capacity, mut waiting: Vec<usize>) {
        let mut items_left = EXACT_ITEMS + waiting.len();
        let mut further_questions = 0;
        let mut most = FIRST_TASKS_PER_OFFER * self.round.offer_states.len();
        while further_questions < MAX_FURTHER_QUESTIONS {
            waiting.retain(|&index| self.may_place(index));
            if waiting.is_empty() || self.round.is_full_for_all() {
                return;
            }
            most = most.clamp(MIN_TASKS, MAX_TASKS);
            let Some(order) = self.ask_policy(capacity, &mut waiting, most) else { return };
            items_left =
                items_left.saturating_sub(waiting.len() + self.jobs_by_queue.len() + order.len());
            let may_ask_again = items_left >= waiting.len();
            further_questions += usize::from(!may_ask_again);
            most = 2 * self.follow_order(&order, may_ask_again);
        }
    }

    /// The indexes of the jobs whose tasks go next. `None` if the policy has faulted. The jobs that it refuses are
    /// taken out of `waiting`.
    fn ask_policy(
        &mut self,
        capacity: &Capacity,
        waiting: &mut Vec<usize>,
        most: usize,
    ) -> Option<Vec<usize>> {
        let Round { runners, queues, context, .. } = &mut *self.round;
        let runner = runners.optional(Stage::Queue)?;
        let backlog =
            Backlog::new(runner, self.jobs_by_queue.len(), self.classes, self.jobs, waiting);
        let view = capacity.view(context.now, queues, &backlog.waiting, &backlog.sizes);
        let order = runner.order(&view, &backlog.jobs, most as u32).ok()?;
        *waiting = backlog.indexes;
        Some(order.into_iter().filter_map(|shown| waiting.get(shown as usize).copied()).collect())
    }

    /// Gives the jobs at the indexes of `order` one turn each, and returns how many of those turns were taken. If
    /// the policy `may_be_asked_again`, this stops when the rest of the order can no longer be trusted.
    fn follow_order(&mut self, order: &[usize], may_be_asked_again: bool) -> usize {
        for (turns, &index) in (1..).zip(order) {
            let Some(queue) = self.jobs.get(index).map(|progress| progress.queue) else { continue };
            let mut result = self.take_turn(index);
            while result == TurnResult::NotPlaced
                && let Some(next) = self.first_job(queue)
            {
                if may_be_asked_again || self.round.is_full_for_all() {
                    return turns;
                }
                result = self.take_turn(next);
            }
            if result == TurnResult::LargerThanShown && may_be_asked_again {
                return turns;
            }
        }
        order.len()
    }

    /// Tries to place one task of the job at `index`.
    fn take_turn(&mut self, index: usize) -> TurnResult {
        if !self.may_place(index) {
            return TurnResult::NotPlaced;
        }
        self.note_turn(index);
        let Some(progress) = self.jobs.get_mut(index) else { return TurnResult::NotPlaced };
        let Some(class) = self.classes.of(progress) else { return TurnResult::NotPlaced };
        let queue = progress.queue;
        let held =
            |round: &Round<'_>| round.queues.get(queue).map(Account::with_kept).unwrap_or_default();
        let mut expected = held(self.round);
        expected += class.size(&progress.pending);
        if !self.round.take_turn(class, progress, Turn::OneTask) {
            TurnResult::NotPlaced
        } else if held(self.round) == expected {
            TurnResult::AsOrdered
        } else {
            TurnResult::LargerThanShown
        }
    }

    /// Notes that the job at `index` has a turn, and whom that passes over.
    fn note_turn(&mut self, index: usize) {
        let Some(queue) = self.jobs.get(index).map(|progress| progress.queue) else { return };
        if let Some(has_had_turn) = self.has_had_turn.get_mut(queue) {
            *has_had_turn = true;
        }
        if self.passed_over.is_none() && !self.is_owed_for(index) {
            let mut queues: Vec<usize> = (0..self.has_had_turn.len()).collect();
            queues.retain(|&other| self.is_waiting_and_owed(other));
            self.passed_over = Some(queues);
        }
    }

    fn is_waiting_and_owed(&mut self, queue: usize) -> bool {
        self.first_job(queue).is_some_and(|index| self.is_owed_for(index))
    }

    /// Whether the queue of the job at `index` is owed a turn for one of that job's tasks.
    fn is_owed_for(&mut self, index: usize) -> bool {
        let Some(progress) = self.jobs.get(index) else { return false };
        match (self.round.queues.get(progress.queue), self.classes.of(progress)) {
            (Some(account), Some(class)) => is_owed(account, class.size(&progress.pending)),
            _ => false,
        }
    }

    /// The index of the first job of `queue` that may yet be placed.
    fn first_job(&mut self, queue: usize) -> Option<usize> {
        loop {
            let &index = self.jobs_by_queue.get(queue)?.front()?;
            if self.may_place(index) {
                return Some(index);
            }
            self.jobs_by_queue.get_mut(queue)?.pop_front();
        }
    }

    /// Whether the job at `index` may be able to place a task, as far as the host can tell without asking a policy.
    fn may_place(&mut self, index: usize) -> bool {
        let Some(progress) = self.jobs.get(index) else { return false };
        let pending = &progress.pending;
        !progress.is_finished
            && self.classes.of(progress).is_some_and(|class| {
                class.may_fit_somewhere(&self.round.offer_states)
                    && class.wants_task(pending)
                    && self.round.queues.has_room(progress, class.size(pending))
            })
    }

    fn into_turns(self) -> QueueTurns {
        let mut turns = QueueTurns::default();
        let passed_over = self.passed_over.unwrap_or_default();
        for (queue, (account, has_had_turn)) in
            self.round.queues.iter().zip(self.has_had_turn).enumerate()
        {
            if has_had_turn {
                turns.served.push(account.name.clone());
            } else if passed_over.binary_search(&queue).is_ok() {
                turns.passed_over.push(account.name.clone());
            }
        }
        turns
    }
}

/// Whether a queue is *owed* a turn for a task of this `size`: it holds nothing, or is under its guarantee. No
/// policy can keep such a queue waiting for ever while it serves others.
fn is_owed(account: &Account<'_>, size: &Amounts) -> bool {
    let held = account.with_kept();
    held.is_empty() || account.spec.is_under_guarantee(&held, size)
}
