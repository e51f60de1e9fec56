//! A framework's ACCEPT and DECLINE calls: checking them, recording the tasks that they launch, and
//! rejecting those that break the rules.

use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::call::DEFAULT_REFUSAL;
use haggle_mesos::proto::framework_info::capability;
use haggle_mesos::proto::offer::{Operation, operation};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::task_status::{Reason, Source};
use haggle_mesos::proto::{
    ExecutorInfo, Filters, OfferId, OperationState, OperationStatus, Resource, TaskId, TaskInfo,
    TaskState, TaskStatus,
};
use haggle_mesos::raw::field;
use haggle_mesos::{DecodeError, Offer, Raw, call, event};
use haggle_model::{Timestamp, Usage, impossible, text};

use super::admission::jobs_to_approve;
use super::calls::QueuedCall;
use super::offer_table::ShownOffer;
use super::validate_accept::{LaunchedTask, launched_tasks};
use super::{FrameworkProxy, OfferAnswer, validate_accept};
use crate::reason::Cause;
use crate::round::{BRIEF_REFUSAL, FilterKind, FilterResult, OfferAction};

/// The longest refusal that a master applies: 365 days.
const MAX_REFUSAL_SECONDS: f64 = 31_536_000.0;

/// An ACCEPT or a DECLINE. A DECLINE is treated as an ACCEPT without operations.
pub(super) struct OfferResponse<'a> {
    offer_ids: &'a [OfferId],
    operations: &'a [Operation],
    /// For how long the framework asks not to be offered what it leaves unused.
    requested_refusal: Duration,
}

impl<'a> OfferResponse<'a> {
    /// `call` as a response to offers, if it is an ACCEPT or a DECLINE.
    pub(super) fn of(call: &'a Call) -> Option<Self> {
        match call.r#type() {
            Type::Accept => call.accept.as_ref().map(|accept| Self {
                offer_ids: &accept.offer_ids,
                operations: &accept.operations,
                requested_refusal: requested_refusal(accept.filters),
            }),
            Type::Decline => call.decline.as_ref().map(|decline| Self {
                offer_ids: &decline.offer_ids,
                operations: &[],
                requested_refusal: requested_refusal(decline.filters),
            }),
            _ => None,
        }
    }

    /// The tasks that the response launches.
    fn tasks(&self) -> impl Iterator<Item = LaunchedTask<'a>> + use<'a> {
        self.operations.iter().flat_map(launched_tasks)
    }
}

impl FrameworkProxy {
    /// The input for a round that checks the first queued call. `None` unless that call is an ACCEPT or
    /// a DECLINE, and no UPDATE_FRAMEWORK is in flight.
    pub(super) fn response_to_check(&self) -> Option<(FilterKind, Vec<Offer>)> {
        if self.update_in_flight.is_some() {
            return None;
        }
        let response = OfferResponse::of(&self.queued_calls.front()?.call)?;
        let framework = &self.effective_rule.as_ref()?.job;
        let offers: Vec<Offer> =
            self.shown_offers(&response).map(|shown| shown.offer().clone()).collect();
        let role = offers.first().and_then(Offer::role);
        let launches: Vec<_> =
            response.tasks().map(|task| jobs_to_approve(framework, role, &task)).collect();
        let filter_kind = FilterKind::Response {
            tasks: launches.len(),
            launches,
            leftover: !response.operations.is_empty(),
            requested: response.requested_refusal,
        };
        Some((filter_kind, offers))
    }

    /// Acts on the round that has checked the first queued call. The call is rejected, or is forwarded
    /// with the decline policy's refusal, or is replaced by haggle's own DECLINEs.
    pub(super) fn apply_response_result(
        &mut self,
        now: Timestamp,
        filter_result: FilterResult,
    ) -> Result<(), DecodeError> {
        let Some(queued) = self.queued_calls.pop_front() else {
            impossible!("a round has checked a call, and no call is queued");
            return Ok(());
        };
        let Some(response) = OfferResponse::of(&queued.call) else {
            impossible!("a round has checked a call that is neither an ACCEPT nor a DECLINE");
            return Ok(());
        };
        // `drain_calls` has made this check, but an offer may have been rescinded since.
        if let Some(cause) = self.violation(&response).or(filter_result.violation) {
            self.reject_accept(now, &response, &cause);
            self.answer_locally(&queued);
            return Ok(());
        }
        let Some((_, first_cause)) = filter_result.refused_launches.first() else {
            return self.forward_response(now, queued, &filter_result.actions);
        };
        let offers: Vec<Offer> =
            self.shown_offers(&response).map(|shown| shown.offer().clone()).collect();
        let admitted = self.without_refused(now, &queued, &filter_result.refused_launches)?;
        if OfferResponse::of(&admitted.call).is_some_and(|rest| rest.operations.is_empty()) {
            let action = OfferAction::Hide(first_cause.clone(), Some(response.requested_refusal));
            for offer in offers {
                self.log_decision(now, offer, &action);
            }
        }
        self.forward_response(now, admitted, &filter_result.actions)
    }

    /// Forwards a checked ACCEPT or DECLINE, with the refusals that the decline policy has chosen in
    /// `actions`.
    fn forward_response(
        &mut self,
        now: Timestamp,
        queued: QueuedCall,
        actions: &[(Offer, OfferAction)],
    ) -> Result<(), DecodeError> {
        let Some(response) = OfferResponse::of(&queued.call) else {
            impossible!("a call that is neither an ACCEPT nor a DECLINE is forwarded as one");
            return Ok(());
        };
        let refusals = self.chosen_refusals(actions);
        let is_unchanged = refusals.len() == response.offer_ids.len()
            && refusals.iter().all(|(_, refusal)| *refusal == Some(response.requested_refusal));
        self.filtered_by_policy |= !is_unchanged;
        self.record_response(now, &response);

        if is_unchanged {
            self.output.calls.push((queued.raw, queued.call_id));
        } else if !response.operations.is_empty()
            && let Some(&(_, refusal)) = refusals.first()
        {
            // An ACCEPT has one refusal for all of its offers.
            self.output.calls.push((with_refusal(&queued.raw, refusal)?, queued.call_id));
        } else {
            // The offers of a DECLINE can have different refusals, so haggle sends calls of its
            // own.
            self.decline(refusals);
            self.answer_locally(&queued);
        }
        Ok(())
    }

    /// The offers that `response` names and that the framework holds, each once.
    pub(super) fn shown_offers(
        &self,
        response: &OfferResponse<'_>,
    ) -> impl Iterator<Item = &ShownOffer> {
        let mut named = HashSet::default();
        let distinct_ids = response.offer_ids.iter().filter(move |&id| named.insert(id));
        distinct_ids.filter_map(|id| self.offers.shown(id))
    }

    /// Why an ACCEPT must be rejected, whatever the policies say. These are the checks that a master
    /// would make if it had offered only what the framework was shown.
    pub(super) fn violation(&self, response: &OfferResponse<'_>) -> Option<Cause> {
        if response.operations.is_empty() {
            return None;
        }
        let offers: Vec<&ShownOffer> = self.shown_offers(response).collect();
        let Some(first) = offers.first() else { return Some(Cause::InvalidOffers) };
        let agent = &first.offer().agent().id;
        let are_all_held = offers.len() == response.offer_ids.len();
        let are_on_one_agent = offers.iter().all(|shown| shown.offer().agent().id == *agent);
        if !are_all_held || !are_on_one_agent {
            return Some(Cause::InvalidOffers);
        }
        if let Some(id) = self.duplicate_task_id(response) {
            let message = format!("it has the duplicate task id `{id}`");
            return Some(Cause::InvalidAccept(text::one_line(&message, 400).into()));
        }

        let offered = offers.iter().flat_map(|shown| shown.offer().resources());
        let visible: Vec<Resource> =
            offers.iter().flat_map(|shown| shown.visible.resources(shown.offer())).collect();
        let running_executor_usage = |executor: &ExecutorInfo| {
            if let Some(usage) = self.tracker.executor_usage(agent, &executor.executor_id) {
                return Some(usage);
            }
            // An executor that started before the framework came through the gateway is not on
            // record, but the offer lists it.
            let is_listed = first.received.executors.contains(&executor.executor_id);
            is_listed.then(|| Usage::of(&executor.resources))
        };
        match validate_accept::check(offered, &visible, response.operations, running_executor_usage)
        {
            Ok(()) => None,
            Err(message) => Some(Cause::InvalidAccept(text::one_line(&message, 1000).into())),
        }
    }

    /// Removes the offers that `response` answers, and records the tasks and the new executors that
    /// it launches.
    pub(super) fn record_response(&mut self, now: Timestamp, response: &OfferResponse<'_>) {
        let first_offer = self.shown_offers(response).next().map(|shown| shown.offer().clone());
        let answer = |shown: &ShownOffer| OfferAnswer {
            offer: shown.offer().clone(),
            declined: response.operations.is_empty().then_some(shown.visible.usage),
        };
        let answers: Vec<OfferAnswer> = self.shown_offers(response).map(answer).collect();
        self.output.answers.extend(answers);
        for id in response.offer_ids {
            self.offers.remove(id);
        }
        // If no `[[framework]]` rule matches, a response is forwarded unchecked, so it can name offers
        // that the framework does not hold. The master then launches nothing.
        let Some(offer) = first_offer else { return };
        let mut has_launched = false;
        for LaunchedTask { task, executor } in response.tasks() {
            self.tracker.record_launch(now, offer.agent(), task, executor);
            has_launched = true;
        }
        if has_launched {
            self.revive.count_launch(&offer);
            self.recheck_after_launch();
        }
    }

    /// Answers an ACCEPT as a master answers an invalid one: each task and operation fails, and the
    /// offers are used up all the same.
    pub(super) fn reject_accept(
        &mut self,
        now: Timestamp,
        response: &OfferResponse<'_>,
        cause: &Cause,
    ) {
        for operation in response.operations {
            self.report_failure(now, operation, cause);
        }

        let refusal = match cause {
            Cause::InvalidOffers => Some(Duration::ZERO),
            _ => Some(response.requested_refusal),
        };
        let offers: Vec<Offer> =
            self.shown_offers(response).map(|shown| shown.offer().clone()).collect();
        self.decline(offers.iter().map(|offer| (offer.id().clone(), refusal)));
        for offer in offers {
            self.offers.remove(offer.id());
            self.log_decision(now, offer, &OfferAction::Hide(cause.clone(), refusal));
        }
    }

    /// Sends the framework the updates that a master sends for one operation of an invalid ACCEPT.
    pub(super) fn report_failure(&mut self, now: Timestamp, operation: &Operation, cause: &Cause) {
        let message = format!("haggle refused the ACCEPT: {cause}");
        let (state, reason) = match cause {
            Cause::InvalidOffers if self.info.can(capability::Type::PartitionAware) => {
                (TaskState::TaskDropped, Reason::InvalidOffers)
            }
            Cause::InvalidOffers => (TaskState::TaskLost, Reason::InvalidOffers),
            _ if operation.r#type() == operation::Type::LaunchGroup => {
                (TaskState::TaskError, Reason::TaskGroupInvalid)
            }
            _ => (TaskState::TaskError, Reason::TaskInvalid),
        };
        for LaunchedTask { task, .. } in launched_tasks(operation) {
            self.fail_task(now, task, state, reason, &message);
        }
        // A framework asks for updates on an operation by giving it an id.
        if operation.id.is_some() {
            self.send_to_framework(&event::operation_update(OperationStatus {
                operation_id: operation.id.clone(),
                state: OperationState::OperationError.into(),
                message: Some(message.as_str().into()),
                ..OperationStatus::default()
            }));
        }
    }

    /// Sends the framework the update with which a master ends a task that it has not launched.
    pub(super) fn fail_task(
        &mut self,
        now: Timestamp,
        task: &TaskInfo,
        state: TaskState,
        reason: Reason,
        message: &str,
    ) {
        self.send_to_framework(&event::update(TaskStatus {
            task_id: task.task_id.clone(),
            agent_id: Some(task.agent_id.clone()),
            state: state.into(),
            source: Some(Source::Master.into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            timestamp: Some(now.0 as f64 / 1000.0),
            ..TaskStatus::default()
        }));
    }

    /// The first task id that `response` uses twice, or that belongs to a known task that is not lost.
    fn duplicate_task_id<'a>(&self, response: &OfferResponse<'a>) -> Option<&'a TaskId> {
        let mut used = HashSet::default();
        let mut ids = response.tasks().map(|launched| &launched.task.task_id);
        ids.find(|&id| !used.insert(id) || self.tracker.counts_task(id))
    }

    /// The refusal for each offer of a checked response that the framework still holds.
    fn chosen_refusals(
        &self,
        actions: &[(Offer, OfferAction)],
    ) -> Vec<(OfferId, Option<Duration>)> {
        let mut refusals = Vec::new();
        for (offer, action) in actions {
            let &OfferAction::Hide(_, mut refusal) = action else { continue };
            let Some(shown) = self.offers.shown(offer.id()) else { continue };
            // The caps cut this offer down and now leave more room, so it is refused only briefly.
            if shown.visible.cap_has_grown {
                refusal = Some(refusal.unwrap_or(DEFAULT_REFUSAL).min(BRIEF_REFUSAL));
            }
            refusals.push((offer.id().clone(), refusal));
        }
        refusals
    }
}

/// The refusal that a master would apply for `filters`. It is rounded down to milliseconds, so that
/// a policy, which answers in milliseconds, can give back the same value.
fn requested_refusal(filters: Option<Filters>) -> Duration {
    match filters.and_then(|filters| filters.refuse_seconds) {
        Some(seconds) if seconds >= 0.0 => {
            Duration::from_millis((seconds.min(MAX_REFUSAL_SECONDS) * 1000.0) as u64)
        }
        _ => DEFAULT_REFUSAL,
    }
}

/// An encoded ACCEPT with `refusal` in place of its own filters.
fn with_refusal(accept: &Raw, refusal: Option<Duration>) -> Result<Raw, DecodeError> {
    let filters = Raw::new(accept.encoding, &call::filters(refusal).unwrap_or_default());
    accept.edit(field::CALL_ACCEPT, |body| body.with(field::ACCEPT_FILTERS, &filters))
}
