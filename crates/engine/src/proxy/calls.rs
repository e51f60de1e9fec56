//! A call's way from the framework to the master: the queue that keeps calls in order, and the
//! calls that need no policy. ACCEPT and DECLINE continue in [`responses`](super::responses).

use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Raw, Text};
use haggle_model::Timestamp;

use super::FrameworkProxy;
use super::output::CallId;
use super::registration::Registration;
use super::responses::OfferResponse;

/// One of the framework's calls that has not been forwarded or answered.
pub(super) struct QueuedCall {
    pub(super) call: Call,
    /// The call as the framework encoded it.
    pub(super) raw: Raw,
    /// The id by which the framework waits for an answer, if it does.
    pub(super) call_id: Option<CallId>,
}

impl QueuedCall {
    pub(super) fn is_update_framework(&self) -> bool {
        self.call.r#type() == Type::UpdateFramework
    }
}

impl FrameworkProxy {
    /// Takes a call from the framework, other than SUBSCRIBE and TEARDOWN. `raw` is the same call
    /// as the framework encoded it.
    ///
    /// Calls are forwarded in order, except that an acknowledgement never waits for a policy.
    pub fn handle_call(&mut self, call: Call, raw: Raw, call_id: Option<CallId>) {
        match call.r#type() {
            Type::Acknowledge | Type::AcknowledgeOperationStatus if self.is_subscribed => {
                self.output.calls.push((raw, call_id));
                return;
            }
            // A v0 driver never repeats an update, so the update must survive a restart of haggle.
            Type::UpdateFramework if self.registration.driver.is_some() => {
                self.registration.pending_update = Some(raw.clone());
                self.is_registration_unsaved = true;
            }
            _ => {}
        }
        self.queued_calls.push_back(QueuedCall { call, raw, call_id });
    }

    /// The master has accepted or refused the call with this id. Only the answer to an
    /// UPDATE_FRAMEWORK changes anything.
    pub fn handle_answer(&mut self, call_id: CallId, accepted: bool) {
        let Some(update) = self.update_in_flight.take_if(|update| update.call_id == Some(call_id))
        else {
            return;
        };
        if self.registration.pending_update.as_ref() == Some(&update.raw) {
            self.registration.pending_update = None;
            self.is_registration_unsaved = true;
        }
        if accepted && let Ok(registration) = self.registration.updated(&update.raw) {
            self.set_registration(registration);
        }
    }

    /// Forwards or answers the calls at the head of the queue, up to the first that must wait for a
    /// round or for the master's answer to an UPDATE_FRAMEWORK.
    pub(super) fn drain_calls(&mut self, now: Timestamp) {
        while self.update_in_flight.is_none()
            && let Some(queued) = self.queued_calls.pop_front()
        {
            let Some(response) = OfferResponse::of(&queued.call) else {
                self.forward(queued);
                continue;
            };
            if self.effective_rule.is_none() {
                self.record_response(now, &response);
                self.output.calls.push((queued.raw, queued.call_id));
            } else if self.is_round_under_way {
                self.queued_calls.push_front(queued);
                return;
            } else if let Some(cause) = self.violation(&response) {
                self.reject_accept(now, &response, &cause);
                self.answer_locally(&queued);
            } else if self.shown_offers(&response).next().is_none() {
                // The call only declines offers that the framework no longer holds.
                self.answer_locally(&queued);
            } else {
                // The next round checks the call.
                self.queued_calls.push_front(queued);
                return;
            }
        }
    }

    /// Has the framework told that a call was accepted, although the master does not get the call.
    pub(super) fn answer_locally(&mut self, queued: &QueuedCall) {
        if let Some(call_id) = queued.call_id {
            self.output.answered_locally.push(call_id);
        }
    }

    /// Forwards a call that is neither an ACCEPT nor a DECLINE, and notes what the call changes.
    fn forward(&mut self, queued: QueuedCall) {
        if queued.is_update_framework() {
            self.forward_update(queued);
            return;
        }
        let QueuedCall { call, raw, call_id } = queued;
        match call.r#type() {
            Type::Suppress => self.note_suppress(&call.suppress.unwrap_or_default().roles),
            Type::Revive => self.note_revive(&call.revive.unwrap_or_default().roles),
            Type::Reconcile => {
                self.reconciler.handle_framework_reconcile(&call.reconcile.unwrap_or_default());
            }
            _ => {}
        }
        self.output.calls.push((raw, call_id));
    }

    /// Forwards an UPDATE_FRAMEWORK. The registration changes only once the master has accepted it.
    fn forward_update(&mut self, update: QueuedCall) {
        // An update that cannot be edited is forwarded as it is, for the master to refuse.
        let raw = Registration::upstream_update(&update.raw).unwrap_or_else(|_| update.raw.clone());
        self.output.calls.push((raw, update.call_id));
        if update.call_id.is_some() {
            self.update_in_flight = Some(update);
        }
    }

    fn note_suppress(&mut self, named_roles: &[Text]) {
        let roles = self.named_or_all_roles(named_roles);
        // A master drops a SUPPRESS that names a role which the framework lacks.
        let own_roles = self.info.all_roles();
        if !roles.iter().all(|role| own_roles.contains(role)) {
            return;
        }
        for role in roles {
            self.is_registration_unsaved |= self.registration.suppressed.insert(role);
        }
    }

    fn note_revive(&mut self, named_roles: &[Text]) {
        for role in self.named_or_all_roles(named_roles) {
            self.is_registration_unsaved |= self.registration.suppressed.remove(&role);
        }
    }

    /// The roles that a SUPPRESS or a REVIVE applies to: those that it names, or else all.
    fn named_or_all_roles(&self, named_roles: &[Text]) -> Vec<String> {
        if named_roles.is_empty() {
            self.info.all_roles()
        } else {
            named_roles.iter().map(String::from).collect()
        }
    }
}
