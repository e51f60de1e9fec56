//! haggle's own explicit reconciliation of a framework's tasks, which corrects its record of them
//! after each new subscription.

use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::call;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Reconcile;
use haggle_mesos::proto::{AgentId, TaskId};
use haggle_model::Timestamp;

use super::usage::UsageTracker;

/// How often a reconciliation is repeated for the tasks that have had no answer. Just after a
/// failover, a master may not answer.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

/// Reconciles a framework's tasks until the master has answered for each.
#[derive(Default)]
pub(super) struct TaskReconciler {
    /// The tasks that haggle has asked about, and has had no answer for.
    unanswered: HashMap<TaskId, AwaitedBy>,
    next_retry: Option<Timestamp>,
}

/// Who waits for the master's answer about a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AwaitedBy {
    HaggleOnly,
    FrameworkToo,
}

impl TaskReconciler {
    /// The call that reconciles every task on record, if there are any.
    pub(super) fn start(&mut self, now: Timestamp, tracker: &UsageTracker) -> Option<Call> {
        let tasks = tracker.all_tasks().map(|(task, agent)| (task.clone(), agent.clone()));
        self.reconcile(now, tasks.collect())
    }

    /// The call that reconciles the tasks that have had no answer, if a retry is due.
    pub(super) fn poll(&mut self, now: Timestamp, tracker: &UsageTracker) -> Option<Call> {
        self.next_retry.take_if(|due| *due <= now)?;
        let mut tasks = Vec::new();
        for (task, agent) in tracker.all_tasks() {
            if self.unanswered.contains_key(task) {
                tasks.push((task.clone(), agent.clone()));
            }
        }
        self.reconcile(now, tasks)
    }

    /// When [`Self::poll`] will have something to do.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.next_retry
    }

    /// The master has answered a reconciliation of `task`. If haggle had asked, this gives who was
    /// waiting for the answer.
    pub(super) fn handle_answer(&mut self, task: &TaskId) -> Option<AwaitedBy> {
        self.unanswered.remove(task)
    }

    /// The framework has sent a RECONCILE of its own, so it must get the answers about those tasks.
    pub(super) fn handle_framework_reconcile(&mut self, reconcile: &Reconcile) {
        // An implicit reconciliation names no task, and is about all of them.
        if reconcile.tasks.is_empty() {
            for awaited_by in self.unanswered.values_mut() {
                *awaited_by = AwaitedBy::FrameworkToo;
            }
        }
        for task in &reconcile.tasks {
            if let Some(awaited_by) = self.unanswered.get_mut(&task.task_id) {
                *awaited_by = AwaitedBy::FrameworkToo;
            }
        }
    }

    /// Waits for answers about exactly these `tasks`, and gives the call that asks for them.
    fn reconcile(&mut self, now: Timestamp, tasks: Vec<(TaskId, AgentId)>) -> Option<Call> {
        let mut unanswered = HashMap::default();
        for (task, _) in &tasks {
            let awaited_by = self.unanswered.get(task).copied().unwrap_or(AwaitedBy::HaggleOnly);
            unanswered.insert(task.clone(), awaited_by);
        }
        self.unanswered = unanswered;
        if tasks.is_empty() {
            self.next_retry = None;
            return None;
        }
        self.next_retry = Some(now + RETRY_INTERVAL);
        Some(call::reconcile(tasks))
    }
}
