//! What the master says of a framework's tasks and operations, and haggle's own questions about them.

use haggle_mesos::call;
use haggle_mesos::proto::scheduler::call::Reconcile;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{AgentId, ExecutorId, OperationStatus, TaskStatus};
use haggle_model::Timestamp;

use super::usage::{Phase, QUESTION_INTERVAL};
use super::{FrameworkProxy, OWN_OPERATION};

/// Who waits for the master's answer about a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    HaggleAlone,
    FrameworkToo,
}

impl FrameworkProxy {
    /// Whether the framework is to hear of the update. It hears them all, except an answer to haggle's
    /// own reconciliation that says what the framework has heard already.
    pub(super) fn handle_update(&mut self, now: Timestamp, status: &TaskStatus) -> bool {
        let (task, phase) = (&status.task_id, Phase::of(status.state()));
        let is_own_answer = status.reason() == Reason::Reconciliation
            && self.asked.remove(task) == Some(Asker::HaggleAlone);
        if self.tracker.phase(task).is_none_or(|before| before == phase) {
            return !is_own_answer;
        }
        let counted = self.tracker.has_task(task);
        self.tracker.set_phase(now, task, phase);
        // The FAILURE event for its agent may have come while haggle was not subscribed.
        if phase == Phase::Lost && status.reason() == Reason::Reconciliation {
            self.tracker.lose_executor_of(task);
        }
        match (counted, self.tracker.has_task(task)) {
            (true, false) => self.note_freed(),
            // It has come back, and what it seemed to free may be on show.
            (false, true) => self.offers.recheck = Some(Timestamp::default()),
            _ => {}
        }
        true
    }

    /// An executor has ended or, if none is named, the master has lost the agent.
    pub(super) fn handle_failure(&mut self, agent: &AgentId, executor: Option<&ExecutorId>) {
        let is_freed = match executor {
            Some(executor) => {
                self.offers.end_executor(agent, executor);
                self.tracker.end_executor(agent, executor)
            }
            None => self.tracker.lose_executors(agent),
        };
        if is_freed {
            self.note_freed();
        }
    }

    /// Whether the operation is the framework's.
    pub(super) fn handle_operation_update(&mut self, mut status: OperationStatus) -> bool {
        let id = status.operation_id.as_ref().and_then(|id| id.value.strip_prefix(OWN_OPERATION));
        let Some(id) = id.map(Into::into) else { return true };
        if let Some(acknowledgement) = call::acknowledge_operation(&status) {
            self.call(acknowledgement);
        }
        status.operation_id = Some(id);
        self.output.operation_updates.push(status);
        false
    }

    /// The framework is reconciling, so the answers that haggle waits for are the framework's as well.
    pub(super) fn note_reconciliation(&mut self, reconcile: &Reconcile) {
        if reconcile.tasks.is_empty() {
            self.asked.values_mut().for_each(|asker| *asker = Asker::FrameworkToo);
        }
        for task in &reconcile.tasks {
            if let Some(asker) = self.asked.get_mut(&task.task_id) {
                *asker = Asker::FrameworkToo;
            }
        }
    }

    /// Reconciles every task on record. Just after a failover a master may not answer, so this repeats
    /// for those that it has not answered for.
    pub(super) fn ask_about_tasks(&mut self, now: Timestamp) {
        let is_first = self.tracker.next_question.is_none();
        let tasks =
            self.tracker.all_tasks().filter(|(task, _)| is_first || self.asked.contains_key(task));
        let tasks: Vec<_> = tasks.map(|(task, agent)| (task.clone(), agent.clone())).collect();
        let asker = |task| self.asked.get(task).copied().unwrap_or(Asker::HaggleAlone);
        self.asked = tasks.iter().map(|(task, _)| (task.clone(), asker(task))).collect();
        self.tracker.next_question = (!tasks.is_empty()).then_some(now + QUESTION_INTERVAL);
        if !tasks.is_empty() {
            self.call(call::reconcile(tasks));
        }
    }
}
