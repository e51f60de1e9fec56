//! What the holdings are waiting for, worked out once after each change so that an offer or a timer
//! need not look at all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::{AgentId, FrameworkId, OperationId};
use haggle_model::{Timestamp, earliest};

use super::holding::PendingOperation;
use super::table::HoldingTable;

/// For how long nothing may be heard of an operation that a framework behind the gateway has sent.
/// After that the framework is taken to be gone, and the scheduler reconciles the operation itself.
const DELEGATION_TIMEOUT: Duration = Duration::from_secs(60);

/// What the holdings were waiting for at one version of their table.
#[derive(Default)]
pub(super) struct Summary {
    /// The version of the table that this was worked out from.
    pub(super) table_version: u64,
    /// The roles in which some holding waits for an offer.
    pub(super) roles_needing_offers: BTreeSet<Arc<str>>,
    /// The agents that have holdings, and that the master has lost.
    pub(super) unreachable_agents: BTreeSet<AgentId>,
    /// When the first retry delay of any holding ends.
    pub(super) earliest_retry: Option<Timestamp>,
    /// Whether any holding has a pending operation.
    pub(super) has_pending: bool,
    /// The pending operations that frameworks behind the gateway have sent.
    pub(super) delegated: BTreeMap<OperationId, DelegatedOperation>,
}

/// A pending operation that a framework behind the gateway has sent, and is to reconcile.
pub(super) struct DelegatedOperation {
    pub(super) framework: FrameworkId,
    pub(super) agent: AgentId,
    /// When the operation was sent, or the master last said anything about it.
    pub(super) last_heard: Timestamp,
}

impl Summary {
    /// The summary of `table` as it is at `now`. Only each delegated operation's `last_heard` is
    /// carried over from this one.
    pub(super) fn updated(&self, now: Timestamp, table: &HoldingTable) -> Self {
        let mut summary = Self { table_version: table.version(), ..Self::default() };
        for (_, holding) in table.iter() {
            // Only an offer shows that an unreachable agent is back.
            if holding.needs_offer() || !holding.reachable {
                summary.roles_needing_offers.insert(holding.role.clone());
            }
            if !holding.reachable {
                summary.unreachable_agents.insert(holding.agent.id.clone());
            }
            summary.earliest_retry = earliest(summary.earliest_retry, holding.retry_at);

            let Some(pending) = &holding.pending else { continue };
            summary.has_pending = true;
            if let Some(framework) = &pending.framework {
                let operation = DelegatedOperation {
                    framework: framework.clone(),
                    agent: holding.agent.id.clone(),
                    last_heard: self.last_heard(now, &pending.id),
                };
                summary.delegated.insert(pending.id.clone(), operation);
            }
        }
        summary
    }

    /// Whether `pending` was sent by a framework behind the gateway that is still expected to
    /// reconcile it. On any other subscription the master would say that it does not know the
    /// operation.
    pub(super) fn is_left_to_framework(&self, now: Timestamp, pending: &PendingOperation) -> bool {
        pending.framework.is_some()
            && now.since(self.last_heard(now, &pending.id)) < DELEGATION_TIMEOUT
    }

    /// When a delegated operation was last heard of. One that this summary lacks has just been
    /// sent.
    fn last_heard(&self, now: Timestamp, id: &OperationId) -> Timestamp {
        self.delegated.get(id).map_or(now, |operation| operation.last_heard)
    }
}
