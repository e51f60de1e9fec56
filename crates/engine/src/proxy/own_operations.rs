//! The operations that haggle has sent in a framework's name, to reserve or release on its offers.

use std::collections::BTreeMap;
use std::mem;

use haggle_mesos::call;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::{AgentId, OperationId};
use haggle_model::Timestamp;

use crate::reservations::RECONCILIATION_INTERVAL;

/// Starts the id of each such operation, which tells it from the framework's own.
pub(super) const OWN_OPERATION: &str = "haggle:";

/// Those that the master has yet to confirm, by their ids without the prefix.
#[derive(Default)]
pub(super) struct OwnOperations(BTreeMap<OperationId, Unconfirmed>);

struct Unconfirmed {
    agent: AgentId,
    next_reconciliation: Timestamp,
}

impl OwnOperations {
    /// Replaces the operations with those that are `pending` now, each with its agent.
    pub(super) fn set_pending(&mut self, now: Timestamp, pending: &[(OperationId, AgentId)]) {
        let before = mem::take(&mut self.0);
        for (id, agent) in pending {
            let next_reconciliation = match before.get(id) {
                Some(known) => known.next_reconciliation,
                None => now + RECONCILIATION_INTERVAL,
            };
            self.0.insert(id.clone(), Unconfirmed { agent: agent.clone(), next_reconciliation });
        }
    }

    /// The call that reconciles the operations that are due, if any are.
    pub(super) fn poll(&mut self, now: Timestamp) -> Option<Call> {
        let mut due = Vec::new();
        for (id, operation) in &mut self.0 {
            if operation.next_reconciliation <= now {
                operation.next_reconciliation = now + RECONCILIATION_INTERVAL;
                due.push((format!("{OWN_OPERATION}{}", id.value).into(), operation.agent.clone()));
            }
        }
        (!due.is_empty()).then(|| call::reconcile_operations(due))
    }

    /// When [`Self::poll`] will have something to do.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.0.values().map(|operation| operation.next_reconciliation).min()
    }
}
