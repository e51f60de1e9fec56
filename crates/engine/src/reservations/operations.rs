//! Making holdings what they should be. Each has one operation at a time, which is stored before it
//! is sent, and is believed only when the master confirms it or an offer shows it.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{
    AgentId, FrameworkId, OperationId, OperationState, OperationStatus, Resource,
};
use haggle_model::{HoldingId, KEY_LABEL, Timestamp, earliest};

use super::holding::{Holding, PendingOperation};
use super::table::ids;
use super::{Orphan, ReservationManager};

/// How often an operation that has had no answer is reconciled.
pub(crate) const RECONCILIATION_INTERVAL: Duration = Duration::from_secs(10);
/// For how long nothing may be heard of an operation that a framework behind the gateway has sent.
/// After that the framework is taken to be gone, and the scheduler reconciles the operation itself.
const DELEGATION_TIMEOUT: Duration = Duration::from_secs(60);
/// The most orphans that are remembered.
const MAX_ORPHANS: usize = 100_000;

/// Operations to ask the master about, each with its agent.
pub(crate) type OperationsToReconcile = Vec<(OperationId, AgentId)>;

/// A pending operation that a framework behind the gateway has sent, and is to reconcile.
pub(super) struct DelegatedOperation {
    pub(super) framework: FrameworkId,
    pub(super) agent: AgentId,
    /// When it was sent, or the master last said anything of it.
    last_heard: Timestamp,
}

impl ReservationManager {
    /// Takes note of the holdings in `offer`, and gives the operations that they need. If there are
    /// any, the offer must be answered with just those. `framework` is the framework behind the
    /// gateway whose offer it is.
    pub(crate) fn handle_offer(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        framework: Option<&FrameworkId>,
    ) -> Vec<Operation> {
        if self.unreachable_agents.remove(&offer.agent().id) {
            self.set_reachable(&offer.agent().id, true);
        }
        if offer.is_plain() {
            return Vec::new();
        }
        let mut by_key = BTreeMap::<&str, Vec<Resource>>::new();
        for resource in offer.resources() {
            if let Some(key) = resource.label(KEY_LABEL) {
                by_key.entry(key).or_default().push(resource.clone());
            }
        }
        let mut operations = Vec::new();
        for (key, offered) in by_key {
            if let Some((id, _)) = self.table.find(key) {
                operations.extend(self.reconcile_with_offer(now, id, offer, &offered, framework));
            } else if self.orphans.len() < MAX_ORPHANS {
                let resources = offered.iter().collect();
                self.orphans.insert(key.into(), Orphan { agent: offer.agent().clone(), resources });
            }
        }
        operations
    }

    /// Takes the master's word on an operation. Whoever received the update acknowledges it.
    pub(crate) fn handle_operation_update(&mut self, now: Timestamp, status: &OperationStatus) {
        let Some(operation) = &status.operation_id else { return };
        if let Some(delegated) = self.delegated.get_mut(operation) {
            delegated.last_heard = now;
        }
        let Some((key, _number)) = operation.value.rsplit_once('.') else { return };
        let Some((id, before)) = self.table.find(key) else { return };

        let mut after = before.clone();
        match OperationState::try_from(status.state) {
            Ok(OperationState::OperationFinished) => after.handle_finished(operation),
            Ok(
                OperationState::OperationFailed
                | OperationState::OperationError
                | OperationState::OperationDropped,
            ) => after.handle_failed(now, operation, status.message()),
            Ok(OperationState::OperationUnknown) => after.handle_unknown(now, operation),
            Ok(OperationState::OperationUnreachable) => after.reachable = false,
            Ok(OperationState::OperationGoneByOperator) => {
                self.table.remove(id);
                self.needs_revive = true;
                return;
            }
            _ => {}
        }
        if after != *before {
            self.table.edit(id, |holding| *holding = after);
            self.needs_revive = true;
        }
    }

    /// The master has lost `agent`, perhaps for good.
    pub(crate) fn handle_agent_failure(&mut self, agent: &AgentId) {
        self.set_reachable(agent, false);
        self.orphans.retain(|_, orphan| orphan.agent.id != *agent);
    }

    /// What to reconcile on haggle's own subscription to learn the state of each holding that
    /// `is_chosen` picks.
    pub(crate) fn operations_to_reconcile(
        &self,
        now: Timestamp,
        is_chosen: impl Fn(&Holding) -> bool,
    ) -> OperationsToReconcile {
        let mut operations = Vec::new();
        for (_, holding) in self.table.iter().filter(|(_, holding)| is_chosen(holding)) {
            let id = match &holding.pending {
                Some(pending) if !self.is_left_to_framework(now, pending) => pending.id.clone(),
                // No operation has the number 0, so the answer only tells how the agent is.
                _ => format!("{}.0", holding.key).into(),
            };
            operations.push((id, holding.agent.id.clone()));
        }
        operations
    }

    /// Does whatever is due at `now`, and gives the operations that are due to be reconciled.
    pub(crate) fn poll(&mut self, now: Timestamp) -> OperationsToReconcile {
        let mut operations = Vec::new();
        if self.next_reconciliation.take_if(|due| *due <= now).is_some() {
            operations = self.operations_to_reconcile(now, |holding| holding.pending.is_some());
        } else if self.next_retry().is_none_or(|due| due > now) {
            return operations;
        }
        self.end_retry_delays(now);
        self.summarize(now);
        operations
    }

    /// When [`Self::poll`] will have something to do.
    pub(crate) fn timeout(&self) -> Option<Timestamp> {
        earliest(self.next_retry(), self.next_reconciliation)
    }

    /// When a holding's retry delay next ends. After any change the holdings are looked at at once.
    fn next_retry(&self) -> Option<Timestamp> {
        if self.summarized_version == self.table.version() {
            self.earliest_retry
        } else {
            Some(Timestamp::EPOCH)
        }
    }

    /// Ends the retry delays that are over, and removes the holdings of which nothing is left.
    fn end_retry_delays(&mut self, now: Timestamp) {
        let is_due = |holding: &Holding| {
            holding.is_finished() || holding.retry_at.is_some_and(|time| time <= now)
        };
        for id in ids(self.table.iter().filter(|(_, holding)| is_due(holding))) {
            self.table.edit(id, |holding| holding.retry_at = None);
            if self.table.get(id).is_some_and(Holding::is_finished) {
                self.table.remove(id);
            }
            self.needs_revive = true;
        }
    }

    /// Works out what the holdings wait for, so that an offer or a timer need not look at them all.
    fn summarize(&mut self, now: Timestamp) {
        self.roles_needing_offers.clear();
        self.unreachable_agents.clear();
        self.earliest_retry = None;
        let delegated_before = mem::take(&mut self.delegated);
        let mut has_pending = false;
        for (_, holding) in self.table.iter() {
            // Only an offer shows that an unreachable agent is back.
            if holding.needs_offer() || !holding.reachable {
                self.roles_needing_offers.insert(holding.role.clone());
            }
            if !holding.reachable {
                self.unreachable_agents.insert(holding.agent.id.clone());
            }
            self.earliest_retry = earliest(self.earliest_retry, holding.retry_at);
            has_pending |= holding.pending.is_some();
            if let Some(PendingOperation { id, framework: Some(framework), .. }) = &holding.pending
            {
                let operation = DelegatedOperation {
                    framework: framework.clone(),
                    agent: holding.agent.id.clone(),
                    last_heard: delegated_before.get(id).map_or(now, |known| known.last_heard),
                };
                self.delegated.insert(id.clone(), operation);
            }
        }
        if has_pending {
            self.next_reconciliation.get_or_insert(now + RECONCILIATION_INTERVAL);
        } else {
            self.next_reconciliation = None;
        }
        self.summarized_version = self.table.version();
    }

    /// Whether `pending` was sent by a framework behind the gateway that is still expected to reconcile
    /// it. On any other subscription the master would say that it does not know the operation.
    fn is_left_to_framework(&self, now: Timestamp, pending: &PendingOperation) -> bool {
        let last_heard = self.delegated.get(&pending.id).map_or(now, |known| known.last_heard);
        pending.framework.is_some() && now.since(last_heard) < DELEGATION_TIMEOUT
    }

    fn set_reachable(&mut self, agent: &AgentId, reachable: bool) {
        self.table.edit_where(
            |holding| holding.agent.id == *agent,
            |holding| holding.reachable = reachable,
        );
    }

    /// Brings a holding up to date with its resources that are `offered` in `offer`, and begins its
    /// next operation if it needs one.
    fn reconcile_with_offer(
        &mut self,
        now: Timestamp,
        id: HoldingId,
        offer: &Offer,
        offered: &[Resource],
        framework: Option<&FrameworkId>,
    ) -> Option<Operation> {
        let holding = self.table.get(id)?;
        if holding.agent.id != offer.agent().id {
            return None;
        }
        let is_agent_outdated = !holding.reachable || holding.agent != *offer.agent();
        let has_pending = holding.pending.is_some();
        let shows_more_than_held = !has_pending && holding.held.without(offered).is_none();
        if is_agent_outdated {
            self.table.edit(id, |holding| {
                holding.reachable = true;
                holding.agent = offer.agent().clone();
            });
        }
        if shows_more_than_held {
            self.table.edit(id, |holding| holding.handle_unexpected_resources(offered));
        }

        let holding = self.table.get(id)?;
        let must_wait = has_pending || holding.retry_at.is_some_and(|time| time > now);
        // A child role is offered the reservation too, but may not change it.
        if must_wait || offer.role() != Some(&holding.role) {
            return None;
        }
        let (kind, resources) = holding.next_operation(offered)?;
        self.table.edit(id, |holding| holding.begin_operation(kind, resources, offer, framework))
    }
}
