//! The one way in which the policies change: check, store, publish.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_api::{ChangeReport, HistoryAction};
use haggle_catalog::Catalog;
use haggle_model::PolicySet;
use haggle_model::policy::{Policies, Stage};
use haggle_util::{RequestError, blocking, lock};
use tokio::sync::MutexGuard;

use super::state::PolicyState;
use super::trust::{self, Verdicts};
use super::{PolicyManager, admission, audit, checks, report_state, stored};
use crate::requester::Requester;

/// Who asks for a change to the policies, and whether to force it.
pub struct ChangeContext {
    /// Who asks, for the history and the audit log.
    pub requester: Arc<Requester>,
    /// Whether to make the change even if the policies would refuse a live job or a rule.
    pub force: bool,
}

/// The right to change the policies. Only one exists at a time.
pub(super) struct Editor<'a> {
    manager: &'a PolicyManager,
    /// What policy names stand for, according to the config file as it was last read.
    pub(super) catalog: MutexGuard<'a, Catalog>,
}

impl ChangeContext {
    /// The context of a change that the config file makes.
    pub(super) fn config_file() -> Self {
        Self { requester: Arc::new(Requester::internal("the config file")), force: false }
    }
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
        action: HistoryAction,
        context: &ChangeContext,
    ) -> Result<ChangeReport, RequestError> {
        let manager = self.manager;
        let current = self.state();
        let old = current.clone();
        let mut draft = blocking(move || {
            trust::check_change(&old, &draft)?;
            draft.verdicts = Verdicts::of(&draft);
            Ok::<_, RequestError>(draft)
        })
        .await??;
        draft.pulled.extend(self.catalog.loader.pulled());
        let who = context.requester.describe();
        let entries = draft.add_to_history(&current, &who, action);
        let known = self.catalog.known();
        draft.drop_unused_data(|name| known.contains(name));
        let draft = Arc::new(draft);
        let changed_stages = draft.changed_stages(&current);
        let old_set = manager.published.borrow().clone();
        let new_set = Arc::new(PolicySet {
            version: old_set.version + 1,
            // The same `Arc` tells the scheduler that it has nothing to swap.
            policies: if changed_stages.is_empty()
                && draft.data == current.data
                && draft.queues == current.queues
            {
                old_set.policies.clone()
            } else {
                Arc::new(draft.live()?)
            },
            rules: draft.rules.clone(),
            shadows: draft.shadows.clone(),
        });

        let old = current.clone();
        let new = draft.clone();
        blocking(move || checks::check_new_data(&old, &new)).await??;
        if changed_stages.contains(&Stage::Reservation) {
            let policies = new_set.policies.clone();
            let roles = manager.reservable_roles.clone();
            blocking(move || checks::check_appetites(&policies, &roles)).await??;
        }
        if !context.force {
            checks::check_data_is_loaded(&self.catalog, &current, &draft)?;
            let old = old_set.clone();
            let new = new_set.clone();
            blocking(move || {
                checks::check_rules(&old, &new)?;
                checks::check_defaults(&old.policies, &new.policies)
            })
            .await??;
        }
        let admission_paused = manager.admission.pause().await;
        if draft.queues != current.queues {
            checks::check_queues(&manager.scheduler.busy_queues().await?, &current, &draft)?;
        }
        if !context.force && !changed_stages.is_empty() {
            let live_jobs = manager.scheduler.live_jobs().await?;
            let old = old_set.policies.clone();
            let new = new_set.policies.clone();
            blocking(move || checks::check_jobs(&live_jobs, &old, &new)).await??;
        }

        context.requester.revocation.check()?;
        let events = audit::events(context, &entries, &current, &draft);
        manager.scheduler.store(stored::changes(Some(&current), &draft), events).await?;
        manager.telemetry.metrics.policy_swaps.inc_by(changed_stages.len() as u64);
        report_state(&manager.telemetry, Some(&current), &draft);
        *lock(&manager.state) = draft.clone();
        manager.published.send_replace(new_set.clone());
        drop(admission_paused);

        for entry in entries {
            let subject = entry.subject();
            let after = entry.outcome();
            let before = entry.before.unwrap_or_default();
            tracing::info!(by = who, "{action}: {subject} had {before}, and now has {after}");
        }
        for (name, data) in &draft.data {
            if current.data.get(name) != Some(data) {
                tracing::info!(by = who, "policy `{name}` now has the data {:.12}", data.digest());
            }
        }
        manager.scheduler.wait_for_round().await?;

        let mut report = ChangeReport {
            dropped_settings: dropped_settings(&current, &draft),
            outdated_shadows: changed_stages
                .into_iter()
                .filter(|stage| draft.shadows.contains_key(stage))
                .collect(),
            ..ChangeReport::default()
        };
        if let Some(policies) = admission_to_report(&old_set, &new_set) {
            let live_jobs = manager.scheduler.live_jobs().await?;
            report.would_refuse =
                blocking(move || admission::would_refuse(live_jobs, &policies)).await?;
        }
        Ok(report)
    }
}

/// The policies whose admission stage should be tried on the live jobs: those of a new shadow of that stage,
/// or the live ones if that stage or its data has changed.
fn admission_to_report(old: &PolicySet, new: &PolicySet) -> Option<Policies> {
    let stage = Stage::Admission;
    if let Some(shadow) = new.shadows.get(&stage)
        && old.shadows.get(&stage) != Some(shadow)
    {
        return new.policies.with(stage, shadow.clone()).ok();
    }
    let chain = new.policies.stage(stage);
    let has_new_data = chain.iter().any(|policy| {
        old.policies.data().get(&policy.name) != new.policies.data().get(&policy.name)
    });
    (has_new_data || chain != old.policies.stage(stage)).then(|| Policies::clone(&new.policies))
}

/// The names of the settings that each live policy of `old` has, and no longer has in `new`.
fn dropped_settings(old: &PolicyState, new: &PolicyState) -> BTreeMap<String, Vec<String>> {
    let mut dropped = BTreeMap::new();
    for stage in Stage::all() {
        for before in old.chain(stage) {
            let after = new.chain(stage).iter().find(|policy| policy.name == before.name);
            let is_dropped =
                |key: &&String| after.is_none_or(|after| !after.settings.contains_key(*key));
            let keys: Vec<String> = before.settings.keys().filter(is_dropped).cloned().collect();
            if !keys.is_empty() {
                dropped.insert(before.name.to_string(), keys);
            }
        }
    }
    dropped
}
