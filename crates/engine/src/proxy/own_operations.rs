//! The operations that haggle has sent in a framework's name, to reserve or release on its offers.

use std::collections::BTreeMap;
use std::mem;

use haggle_mesos::call;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::{AgentId, OperationId};
use haggle_model::Timestamp;

use crate::reservations::RECONCILIATION_INTERVAL;

/// What the ids of haggle's operations start with at the master, to tell them from the framework's.
/// The reservation manager knows the ids without this prefix.
const PREFIX: &str = "haggle:";

/// haggle's operations that the master has yet to confirm.
#[derive(Default)]
pub(super) struct OwnOperations {
    /// The operations, by their ids without the prefix.
    pending: BTreeMap<OperationId, OwnOperation>,
}

struct OwnOperation {
    agent: AgentId,
    next_reconciliation: Timestamp,
}

impl OwnOperations {
    /// Replaces the operations with those that are `pending`, each with its agent. An operation
    /// that was pending before keeps its timer.
    pub(super) fn set_pending(&mut self, now: Timestamp, pending: &[(OperationId, AgentId)]) {
        let before = mem::take(&mut self.pending);
        for (id, agent) in pending {
            let next_reconciliation = match before.get(id) {
                Some(known) => known.next_reconciliation,
                None => now + RECONCILIATION_INTERVAL,
            };
            let operation = OwnOperation { agent: agent.clone(), next_reconciliation };
            self.pending.insert(id.clone(), operation);
        }
    }

    /// The call that reconciles the operations that are due, if any are.
    pub(super) fn poll(&mut self, now: Timestamp) -> Option<Call> {
        let mut due = Vec::new();
        for (id, operation) in &mut self.pending {
            if operation.next_reconciliation <= now {
                operation.next_reconciliation = now + RECONCILIATION_INTERVAL;
                let mut id = id.clone();
                add_prefix(&mut id);
                due.push((id, operation.agent.clone()));
            }
        }
        (!due.is_empty()).then(|| call::reconcile_operations(due))
    }

    /// When [`Self::poll`] will have something to do.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.pending.values().map(|operation| operation.next_reconciliation).min()
    }
}

/// Turns the reservation manager's id for an operation into the id that the master is given.
pub(super) fn add_prefix(id: &mut OperationId) {
    id.value.insert_str(0, PREFIX);
}

/// The reservation manager's id for an operation, or `None` if the operation is the framework's.
pub(super) fn without_prefix(id: &OperationId) -> Option<OperationId> {
    id.value.strip_prefix(PREFIX).map(Into::into)
}
