//! What the master's events do to the scheduler.

use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::scheduler::event::{Failure, Subscribed};
use haggle_mesos::proto::{self, AgentId, InverseOffer, OperationStatus, TaskState, TaskStatus};
use haggle_mesos::{Offer, call};
use haggle_model::Timestamp;

use super::Scheduler;
use super::task::EXECUTOR_SUFFIX;

/// After how long the master may ask again whether haggle can leave an agent.
const INVERSE_OFFER_REFUSAL: Duration = Duration::from_secs(30);

impl Scheduler {
    /// Takes an event from the master.
    pub fn handle_event(&mut self, now: Timestamp, event: Event) {
        if let Some(subscribed) = event.subscribed {
            self.handle_subscribed(now, subscribed);
        } else if let Some(offers) = event.offers {
            self.handle_offers(now, offers.offers);
        } else if let Some(rescind) = event.rescind {
            self.offers.rescind(rescind.offer_id);
        } else if let Some(update) = event.update {
            self.handle_update(now, &update.status);
        } else if let Some(update) = event.update_operation_status {
            if let Some(acknowledgement) = call::acknowledge_operation(&update.status) {
                self.send(acknowledgement);
            }
            self.handle_operation_update(now, &update.status);
        } else if let Some(Failure { agent_id: Some(agent), executor_id: None, .. }) = event.failure
        {
            self.reservations.handle_agent_failure(&agent);
            self.preemption.handle_agent_failure(&agent);
            self.reconcile_holdings_on(now, &agent);
        } else if let Some(inverse) = event.inverse_offers {
            self.handle_inverse_offers(inverse.inverse_offers);
        } else if let Some(error) = event.error {
            self.handle_error(now, &error.message);
        }
    }

    /// Takes the master's status update on one of haggle's operations, whichever subscription it
    /// came on. Whoever received the update acknowledges it.
    pub fn handle_operation_update(&mut self, now: Timestamp, status: &OperationStatus) {
        self.reservations.handle_operation_update(now, status);
    }

    /// The subscription has ended, or could not be made. Its offers and its unsent calls are void.
    pub fn handle_disconnect(&mut self, reason: String) {
        self.subscription.handle_disconnect(reason);
        self.drop_offers_and_calls();
    }

    fn drop_offers_and_calls(&mut self) {
        self.offers.void_all();
        self.output.declines.clear();
        self.output.calls_after_store.clear();
    }

    fn handle_subscribed(&mut self, now: Timestamp, subscribed: Subscribed) {
        self.drop_offers_and_calls();
        self.subscription.handle_subscribed(now, subscribed);
        self.revive.handle_subscribed();
        self.preemption.claims.restart_timers(now);
        self.preemption.schedule.note_change();
        self.jobs.check_all_attempts(now);
    }

    fn handle_error(&mut self, now: Timestamp, message: &str) {
        self.handle_disconnect(format!("the master says: {message}"));
        // An ERROR event has no code, so its message is the only way to tell.
        if message.contains("has been removed") {
            self.subscription.handle_removal();
            self.jobs.end_all_attempts(now);
        }
    }

    /// Takes new offers. An offer that a holding needs is accepted at once, and one that makes no
    /// sense or is from a cordoned agent is declined. The others wait for the next round.
    fn handle_offers(&mut self, now: Timestamp, offers: Vec<proto::Offer>) {
        self.offers.reserve_capacity(offers.len());
        let mut unusable_ids = Vec::new();
        let mut cordoned = Vec::new();
        for offer in offers {
            let offer = match Offer::try_from(offer) {
                Ok(offer) => offer,
                Err(unusable) => {
                    unusable_ids.push(unusable.id.clone());
                    self.output.unusable.push(unusable);
                    continue;
                }
            };
            let operations = self.reservations.handle_offer(now, &offer, None);
            if operations.is_empty() && self.cordons.has(offer.agent()) {
                cordoned.push(offer);
            } else if operations.is_empty() {
                self.offers.add(offer);
            } else {
                // With no refusal, the master offers the operations' result at once.
                self.send(call::accept(
                    offer.id().clone(),
                    operations.clone(),
                    Some(Duration::ZERO),
                ));
                self.log_operations(now, offer, operations);
            }
        }
        self.decline_cordoned(now, cordoned);
        if !unusable_ids.is_empty() {
            self.output.declines.push(call::decline(unusable_ids, None));
        }
    }

    fn handle_update(&mut self, now: Timestamp, status: &TaskStatus) {
        // The acknowledgement is sent only after what the update changes is stored.
        if let Some(acknowledgement) = call::acknowledge(status) {
            self.send(acknowledgement);
        }
        let Ok(state) = TaskState::try_from(status.state) else { return };
        if state == TaskState::TaskGoneByOperator
            && let Some(agent) = &status.agent_id
        {
            self.reconcile_holdings_on(now, agent);
        }
        let Some(instance) = self.jobs.instance_of(&status.task_id) else {
            return self.handle_untracked_update(now, status, state);
        };
        self.drains.note_change(instance.job);
        let grace = self.config.unreachable_grace;
        if let Some(shutdown) = self.jobs.handle_update(now, instance, status, state, grace) {
            self.send(shutdown);
        }
    }

    /// Takes an update for a task that haggle has given up on, or has no record of. If the task is
    /// alive it is killed. If it has ended, its custom executor is shut down, unless another task
    /// uses it.
    fn handle_untracked_update(&mut self, now: Timestamp, status: &TaskStatus, state: TaskState) {
        if matches!(
            state,
            TaskState::TaskStaging | TaskState::TaskStarting | TaskState::TaskRunning
        ) {
            self.send(call::kill(status.task_id.clone(), status.agent_id.clone()));
            self.subscription.handle_untracked_task(now);
        } else if let Some(executor) = &status.executor_id
            && let Some(agent) = &status.agent_id
            && executor.value.ends_with(EXECUTOR_SUFFIX)
            && self.jobs.live_attempts().all(|attempt| attempt.executor_id() != executor.value)
        {
            self.send(call::shutdown(executor.clone(), agent.clone()));
        }
    }

    /// Accepts the inverse offers for agents on which haggle has no task, and declines the others.
    /// haggle moves a task only when an operator drains its agent.
    fn handle_inverse_offers(&mut self, offers: Vec<InverseOffer>) {
        let busy_agents: HashSet<&AgentId> =
            self.jobs.live_attempts().map(|attempt| &attempt.agent.id).collect();
        let mut declined = Vec::new();
        let mut accepted = Vec::new();
        for offer in offers {
            match &offer.agent_id {
                Some(agent) if !busy_agents.contains(agent) => accepted.push(offer.id),
                _ => declined.push(offer.id),
            }
        }
        if !declined.is_empty() {
            self.send(call::answer_inverse(declined, false, INVERSE_OFFER_REFUSAL));
        }
        if !accepted.is_empty() {
            self.send(call::answer_inverse(accepted, true, INVERSE_OFFER_REFUSAL));
        }
    }

    /// Asks the master about each holding on `agent`, to learn whether the agent is gone for good.
    fn reconcile_holdings_on(&mut self, now: Timestamp, agent: &AgentId) {
        let operations =
            self.reservations.operations_to_reconcile(now, |holding| holding.agent.id == *agent);
        self.reconcile_operations(operations);
    }
}
