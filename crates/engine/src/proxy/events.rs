//! What the master's events do to a framework's proxy, and which of them the framework gets.

use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::scheduler::event::Failure;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{AgentId, ExecutorId, OfferId, OperationStatus, TaskStatus};
use haggle_mesos::{DecodeError, Raw, call};
use haggle_model::Timestamp;

use super::reconciliation::AwaitedBy;
use super::usage::Phase;
use super::{FrameworkProxy, own_operations};

/// What becomes of an event from the master.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// The framework gets the event as it is.
    Forward,
    /// The framework does not get the event.
    Withhold,
}

impl FrameworkProxy {
    /// Takes an event from the master, other than SUBSCRIBED and ERROR. `raw` is the same event as
    /// the master encoded it.
    pub fn handle_event(
        &mut self,
        now: Timestamp,
        event: Event,
        raw: Raw,
    ) -> Result<(), DecodeError> {
        let delivery = if let Some(offers) = event.offers {
            self.handle_offers(now, offers.offers, &raw)?
        } else if let Some(rescind) = event.rescind {
            self.handle_rescind(&rescind.offer_id)
        } else if let Some(update) = event.update {
            self.handle_update(now, &update.status)
        } else if let Some(update) = event.update_operation_status {
            self.handle_operation_update(update.status)
        } else if let Some(Failure { agent_id: Some(agent), executor_id, .. }) = event.failure {
            self.handle_failure(&agent, executor_id.as_ref());
            Delivery::Forward
        } else {
            Delivery::Forward
        };
        if delivery == Delivery::Forward {
            self.output.events.push(raw);
        }
        Ok(())
    }

    /// A framework under a rule hears only of the rescinding of offers that it has been shown.
    fn handle_rescind(&mut self, id: &OfferId) -> Delivery {
        let was_shown = self.offers.shown(id).is_some();
        self.offers.remove(id);
        if was_shown || self.effective_rule.is_none() {
            Delivery::Forward
        } else {
            Delivery::Withhold
        }
    }

    /// Takes a task's status update. The framework gets every update, except for an answer to
    /// haggle's own reconciliation that says what the framework has heard already.
    fn handle_update(&mut self, now: Timestamp, status: &TaskStatus) -> Delivery {
        let task = &status.task_id;
        let phase = Phase::of(status.state());
        let is_reconciliation = status.reason() == Reason::Reconciliation;
        let is_only_for_haggle =
            is_reconciliation && self.reconciler.handle_answer(task) == Some(AwaitedBy::HaggleOnly);
        let has_changed = self.tracker.phase(task).is_some_and(|before| before != phase);
        if !has_changed {
            return if is_only_for_haggle { Delivery::Withhold } else { Delivery::Forward };
        }

        let was_counted = self.tracker.counts_task(task);
        self.tracker.set_phase(now, task, phase);
        // The FAILURE event for the task's agent may have come while haggle was not subscribed.
        if phase == Phase::Lost && is_reconciliation {
            self.tracker.lose_executor_of(task);
        }
        let is_counted = self.tracker.counts_task(task);
        if was_counted && !is_counted {
            self.note_freed();
        } else if is_counted && !was_counted {
            // A lost task has come back. The framework may hold offers that fitted under its caps
            // only without that task.
            self.offers.request_recheck();
            if self.has_limit() {
                self.take_back_grants();
            }
        }
        Delivery::Forward
    }

    /// Takes an operation's status update. An update on one of haggle's own operations is
    /// acknowledged here, and goes to the scheduler in place of the framework.
    fn handle_operation_update(&mut self, mut status: OperationStatus) -> Delivery {
        let Some(id) = status.operation_id.as_ref().and_then(own_operations::without_prefix) else {
            return Delivery::Forward;
        };
        if let Some(acknowledgement) = call::acknowledge_operation(&status) {
            self.send_to_master(acknowledgement);
        }
        status.operation_id = Some(id);
        self.output.operation_updates.push(status);
        Delivery::Withhold
    }

    /// Takes a FAILURE event: `executor` has ended or, if none is named, the master has lost
    /// `agent`.
    fn handle_failure(&mut self, agent: &AgentId, executor: Option<&ExecutorId>) {
        let has_freed = match executor {
            Some(executor) => {
                self.offers.remove_executor(agent, executor);
                self.tracker.end_executor(agent, executor)
            }
            None => self.tracker.lose_executors(agent),
        };
        if has_freed {
            self.note_freed();
        }
    }
}
