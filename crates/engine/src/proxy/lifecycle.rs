//! A framework's coming and going, its subscription to the master, and the rule that applies to it.

use std::mem;
use std::sync::Arc;

use haggle_mesos::{call, event};
use haggle_model::{EffectiveRule, PolicySet, Timestamp};

use super::FrameworkProxy;
use super::registration::Registration;
use super::state::GatewayChange;
use crate::cluster::ClusterInputs;

impl FrameworkProxy {
    /// Takes a new SUBSCRIBE from the framework. A SUBSCRIBE describes the framework in full, so it
    /// replaces any UPDATE_FRAMEWORK that is still queued.
    pub fn register(&mut self, registration: Registration) {
        for queued in mem::take(&mut self.queued_calls) {
            if queued.is_update_framework() {
                self.answer_locally(&queued);
            } else {
                self.queued_calls.push_back(queued);
            }
        }
        self.is_deactivated = false;
        self.set_registration(Registration { pending_update: None, ..registration });
    }

    /// Records the id of the event stream that the master has just opened for haggle. The gateway
    /// uses it later to find out whether someone else has subscribed as the framework since.
    pub fn set_stream_id(&mut self, id: Option<String>) {
        self.registration.stream_id = id;
        self.is_registration_unsaved = true;
    }

    /// Swaps the policies and the rules. If that changes the framework's rule, the offers that the
    /// framework holds are checked again, and those that the new rule would not show are rescinded.
    pub fn set_policies(&mut self, policy_set: Arc<PolicySet>) {
        self.policy_set = policy_set;
        self.match_rule();
    }

    /// The master has accepted a subscription. Messages on the previous one may have been lost, so
    /// the framework's tasks are reconciled.
    ///
    /// `resumed` says that haggle has subscribed again of its own accord. The master may then still
    /// have the previous subscription's offer filters, which a revive clears.
    pub fn handle_subscribed(&mut self, now: Timestamp, resumed: bool) {
        self.is_subscribed = true;
        self.next_kill = Some(now);
        if resumed && self.effective_rule.is_some() {
            self.revive.request_revive();
        }
        if let Some(reconciliation) = self.reconciler.start(now, &self.tracker) {
            self.send_to_master(reconciliation);
        }
        if self.is_deactivated {
            self.suppress_all_roles();
        }
    }

    /// The subscription to the master has ended, and its offers are void. A v0 driver cannot be
    /// told of a lost subscription, so each offer that the framework holds is rescinded.
    pub fn handle_disconnect(&mut self) {
        self.is_subscribed = false;
        if let Some(unanswered) = self.update_in_flight.take() {
            self.queued_calls.push_front(unanswered);
        }
        // A v1 framework sees its UPDATE_FRAMEWORK fail, and repeats it. A v0 driver would never
        // know, so its update stays queued for the next subscription.
        if self.registration.driver.is_none() {
            self.queued_calls.retain(|queued| !queued.is_update_framework());
        }
        self.output.calls.clear();
        self.awaiting_grants.clear();
        for id in self.offers.clear() {
            self.send_to_framework(&event::rescind(id));
        }
    }

    /// The framework has disconnected, and is to be torn down at `deadline` unless it comes back.
    pub fn handle_departure(&mut self, deadline: Timestamp) {
        self.registration.deadline = Some(deadline);
        self.is_registration_unsaved = true;
    }

    /// The framework's v0 driver has aborted. As on a master, the framework keeps its tasks and
    /// gets no more offers.
    pub fn handle_deactivation(&mut self) {
        self.is_deactivated = true;
        if self.is_subscribed {
            self.suppress_all_roles();
            let shown = self.offers.all_shown().map(|shown| shown.id().clone()).collect();
            self.rescind_and_decline(shown, None);
        }
    }

    /// Ends the proxy, and gives the changes that remove the framework from the store.
    pub fn forget(self) -> Vec<GatewayChange> {
        let mut changes = self.tracker.into_removals(&self.id);
        changes.push(GatewayChange::Registration(self.id, None));
        changes
    }

    /// Replaces the registration. The framework may describe itself differently in the new one, and
    /// so come under another rule.
    pub(super) fn set_registration(&mut self, registration: Registration) {
        self.info = registration.info();
        self.registration = registration;
        self.is_registration_unsaved = true;
        self.match_rule();
    }

    /// Finds the rule that matches the framework. If that has changed, so may every decision that
    /// was made under the previous rule.
    pub(super) fn match_rule(&mut self) {
        let effective_rule = self.policy_set.effective_rule(&self.info).map(Arc::new);
        if effective_rule == self.effective_rule {
            return;
        }
        let limit_of = |rule: &Option<Arc<EffectiveRule>>| {
            let rule = rule.as_ref()?;
            Some((
                rule.job.queue().clone(),
                rule.policies.queues().get(rule.job.queue())?.limit.clone(),
            ))
        };
        let is_limit_new = limit_of(&effective_rule) != limit_of(&self.effective_rule);
        self.effective_rule = effective_rule;
        self.awaiting_grants.clear();
        if is_limit_new && self.has_limit() {
            self.take_back_grants();
        }
        self.cluster.inputs = ClusterInputs::default();
        self.offers.request_recheck();
        self.note_freed();
        if mem::take(&mut self.filtered_by_policy) {
            self.revive.request_revive();
        }
    }

    fn suppress_all_roles(&mut self) {
        // A SUPPRESS that names no role applies to all of them.
        self.send_to_master(call::suppress(Vec::new()));
    }
}
