//! The operations that bring each holding to the state that its policy wants, and their
//! reconciliation.
//!
//! A holding has one operation at a time. The operation is stored before it is sent, and counts as
//! carried out only when the master confirms it or an offer shows its result.

use std::collections::BTreeMap;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{
    AgentId, FrameworkId, OperationId, OperationState, OperationStatus, Resource,
};
use haggle_model::{HoldingId, KEY_LABEL, Timestamp, earliest};

use super::holding::Holding;
use super::table::collect_ids;
use super::{Orphan, ReservationManager};

/// How often an operation that has had no answer is reconciled.
pub(crate) const RECONCILIATION_INTERVAL: Duration = Duration::from_secs(10);
/// The most orphans that are remembered.
const MAX_ORPHANS: usize = 100_000;

/// Operations to ask the master about, each with its agent.
pub(crate) type OperationsToReconcile = Vec<(OperationId, AgentId)>;

impl ReservationManager {
    /// Takes note of the holdings in `offer`, and gives the operations that they need. If there are
    /// any, the offer must be accepted with only those operations. `framework` is the framework
    /// behind the gateway that the offer was made to, or `None` for haggle's own.
    #[inline]
    pub(crate) fn handle_offer(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        framework: Option<&FrameworkId>,
    ) -> Vec<Operation> {
        if self.summary.unreachable_agents.remove(&offer.agent().id) {
            self.set_reachable(&offer.agent().id, true);
        }
        if offer.is_plain() { Vec::new() } else { self.handle_labelled(now, offer, framework) }
    }

    /// [`Self::handle_offer`], for an offer whose resources may have haggle's labels.
    fn handle_labelled(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        framework: Option<&FrameworkId>,
    ) -> Vec<Operation> {
        let mut by_key = BTreeMap::<&str, Vec<Resource>>::new();
        for resource in offer.resources() {
            if let Some(key) = resource.label(KEY_LABEL) {
                by_key.entry(key).or_default().push(resource.clone());
            }
        }
        let mut operations = Vec::new();
        for (key, offered) in by_key {
            if let Some((id, _)) = self.table.find(key) {
                if let Some(operation) =
                    self.reconcile_with_offer(now, id, offer, &offered, framework)
                {
                    operations.push(operation);
                }
            } else if self.orphans.len() < MAX_ORPHANS {
                let resources = offered.iter().collect();
                self.orphans.insert(key.into(), Orphan { agent: offer.agent().clone(), resources });
            }
        }
        operations
    }

    /// Takes the master's status update on an operation. Whoever received the update acknowledges
    /// it.
    pub(crate) fn handle_operation_update(&mut self, now: Timestamp, status: &OperationStatus) {
        let Some(operation) = &status.operation_id else { return };
        if let Some(delegated) = self.summary.delegated.get_mut(operation) {
            delegated.last_heard = now;
        }
        // An operation's id is its holding's key, a dot and a number.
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

    /// The operations to reconcile on haggle's own subscription, to learn the state of each holding
    /// that `is_chosen` picks.
    pub(crate) fn operations_to_reconcile(
        &self,
        now: Timestamp,
        is_chosen: impl Fn(&Holding) -> bool,
    ) -> OperationsToReconcile {
        let mut operations = Vec::new();
        for (_, holding) in self.table.iter().filter(|(_, holding)| is_chosen(holding)) {
            let id = match &holding.pending {
                Some(pending) if !self.summary.is_left_to_framework(now, pending) => {
                    pending.id.clone()
                }
                // No operation has the number 0, so the answer only says whether the agent is
                // reachable.
                _ => format!("{}.0", holding.key).into(),
            };
            operations.push((id, holding.agent.id.clone()));
        }
        operations
    }

    /// Does whatever is due at `now`, and gives the operations that are due to be reconciled.
    pub(crate) fn poll(&mut self, now: Timestamp) -> OperationsToReconcile {
        if self.timeout().is_none_or(|due| due > now) {
            return Vec::new();
        }
        let mut operations = Vec::new();
        if self.next_reconciliation.take_if(|due| *due <= now).is_some() {
            operations = self.operations_to_reconcile(now, |holding| holding.pending.is_some());
        }
        self.end_retry_delays(now);
        self.summary = self.summary.updated(now, &self.table);
        if self.summary.has_pending {
            self.next_reconciliation.get_or_insert(now + RECONCILIATION_INTERVAL);
        } else {
            self.next_reconciliation = None;
        }
        operations
    }

    /// When [`Self::poll`] will have something to do.
    pub(crate) fn timeout(&self) -> Option<Timestamp> {
        earliest(self.next_retry(), self.next_reconciliation)
    }

    /// When a holding's retry delay next ends. If any holding has changed since the summary was
    /// made, this is due at once, so that [`Self::poll`] makes a new summary.
    fn next_retry(&self) -> Option<Timestamp> {
        if self.summary.table_version == self.table.version() {
            self.summary.earliest_retry
        } else {
            Some(Timestamp::EPOCH)
        }
    }

    /// Ends the retry delays that are over, and removes the holdings of which nothing is left.
    fn end_retry_delays(&mut self, now: Timestamp) {
        let is_due = |holding: &Holding| {
            holding.is_finished() || holding.retry_at.is_some_and(|time| time <= now)
        };
        for id in collect_ids(self.table.iter().filter(|(_, holding)| is_due(holding))) {
            self.table.edit(id, |holding| holding.retry_at = None);
            if self.table.get(id).is_some_and(Holding::is_finished) {
                self.table.remove(id);
            }
            self.needs_revive = true;
        }
    }

    fn set_reachable(&mut self, agent: &AgentId, reachable: bool) {
        self.table.edit_where(
            |holding| holding.agent.id == *agent,
            |holding| holding.reachable = reachable,
        );
    }

    /// Brings a holding up to date with `offer`, and begins its next operation if it needs one.
    /// `offered` are the resources in the offer that have the holding's key.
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
