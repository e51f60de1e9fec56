//! The one way in which the policies change: check, store, publish.

use std::sync::Arc;

use haggle_api::AuditAction;
use haggle_catalog::Catalog;
use haggle_model::PolicySet;
use haggle_model::policy::Stage;
use haggle_util::{RequestError, blocking, lock};
use tokio::sync::MutexGuard;

use super::state::PolicyState;
use super::{PolicyManager, checks, stored};

/// Who asks for a change to the policies, and whether to force it.
pub struct ChangeContext {
    /// Who asks, for the audit log.
    pub who: String,
    /// Whether to make the change even if the policies would refuse a live job or a rule.
    pub force: bool,
}

/// The right to change the policies. Only one exists at a time.
pub(super) struct Editor<'a> {
    manager: &'a PolicyManager,
    /// What policy names stand for, according to the config file as it was last read.
    pub(super) catalog: MutexGuard<'a, Catalog>,
}

impl<'a> Editor<'a> {
    /// Waits for any other change to end.
    pub(super) async fn lock(manager: &'a PolicyManager) -> Self {
        Self { manager, catalog: manager.catalog.lock().await }
    }

    /// The state as it is stored.
    pub(super) fn state(&self) -> Arc<PolicyState> {
        self.manager.state()
    }

    /// A copy of the state, to be changed and then given to [`Self::apply`].
    pub(super) fn draft(&self) -> PolicyState {
        PolicyState::clone(&self.state())
    }

    /// Checks `draft`, stores it and publishes it, and then waits until no round of the scheduler's
    /// uses the old policies. If a check fails, nothing changes.
    pub(super) async fn apply(
        &self,
        mut draft: PolicyState,
        action: AuditAction,
        context: &ChangeContext,
    ) -> Result<(), RequestError> {
        let manager = self.manager;
        let current = self.state();
        let entries = draft.audit(&current, &context.who, action);
        let changed_stages = draft.changed_stages(&current);
        let old_set = manager.published.borrow().clone();
        let new_set = Arc::new(PolicySet {
            version: old_set.version + 1,
            // The same `Arc` tells the scheduler that it has nothing to swap.
            policies: if changed_stages.is_empty() {
                old_set.policies.clone()
            } else {
                Arc::new(draft.live()?)
            },
            rules: draft.rules.clone(),
            shadows: draft.shadows.clone(),
        });

        if changed_stages.contains(&Stage::Reservation) {
            let policies = new_set.policies.clone();
            let roles = manager.reservable_roles.clone();
            blocking(move || checks::check_appetites(&policies, &roles)).await??;
        }
        if !context.force {
            let old = old_set.clone();
            let new = new_set.clone();
            blocking(move || checks::check_rules(&old, &new)).await??;
        }
        let admission_paused = manager.admission.pause().await;
        if !context.force && !changed_stages.is_empty() {
            let live_jobs = manager.scheduler.live_jobs().await?;
            let old = old_set.policies.clone();
            let new = new_set.policies.clone();
            blocking(move || checks::check_jobs(&live_jobs, &old, &new)).await??;
        }

        manager.scheduler.store(stored::changes(Some(&current), &draft)).await?;
        let metrics = &manager.telemetry.metrics;
        metrics.policy_swaps.inc_by(changed_stages.len() as u64);
        metrics.policies_quarantined.set(draft.audit_log.quarantined.len() as i64);
        *lock(&manager.state) = Arc::new(draft);
        manager.published.send_replace(new_set);
        drop(admission_paused);

        for entry in entries {
            let subject = entry.subject();
            let after = entry.outcome();
            let before = entry.before.unwrap_or_default();
            tracing::info!(
                by = context.who,
                "{action}: {subject} had {before}, and now has {after}"
            );
        }
        manager.scheduler.wait_for_round().await
    }
}
