//! A call's way from the framework to the master.

use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::proto::framework_info::capability::Type as Can;
use haggle_mesos::proto::offer::{Operation, operation};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::task_status::{Reason, Source};
use haggle_mesos::proto::{
    ExecutorInfo, Filters, OfferId, OperationState, OperationStatus, TaskState, TaskStatus,
};
use haggle_mesos::raw::field;
use haggle_mesos::{DecodeError, Offer, Raw, Text, call, event};
use haggle_model::{Timestamp, Usage, text};

use super::offers::Shown;
use super::{Allocation, FilterResult, FrameworkProxy, Registration, Request, validate_accept};
use crate::reason::Cause;
use crate::round::{BRIEF_REFUSAL, FilterKind, OfferAction};

/// What a master makes of a refusal that is missing or makes no sense.
const DEFAULT_REFUSAL: Duration = Duration::from_secs(5);

/// An ACCEPT, or a DECLINE, which is one without operations.
struct OfferResponse<'a> {
    offers: &'a [OfferId],
    operations: &'a [Operation],
    requested: Duration,
}

impl<'a> OfferResponse<'a> {
    fn of(call: &'a Call) -> Option<Self> {
        let (offers, operations, filters): (_, &[_], Option<Filters>) = match call.r#type() {
            Type::Accept => {
                call.accept.as_ref().map(|it| (&it.offer_ids, &*it.operations, it.filters))?
            }
            Type::Decline => {
                call.decline.as_ref().map(|it| (&it.offer_ids, &[][..], it.filters))?
            }
            _ => return None,
        };
        let seconds = filters.and_then(|it| it.refuse_seconds).filter(|seconds| *seconds >= 0.0);
        // Whole milliseconds, which is what a policy can give back.
        let requested = seconds.map_or(DEFAULT_REFUSAL, |it| {
            Duration::from_millis((it.min(31_536_000.0) * 1000.0) as u64)
        });
        Some(Self { offers, operations, requested })
    }

    fn tasks(&self) -> usize {
        self.operations.iter().map(|operation| validate_accept::tasks(operation).len()).sum()
    }
}

impl FrameworkProxy {
    /// Deals with the calls at the head of the queue that need no policy.
    pub(super) fn pass_calls(&mut self, now: Timestamp) {
        while self.updating.is_none()
            && let Some(request) = self.calls.pop_front()
        {
            match OfferResponse::of(&request.call) {
                None => self.pass(request),
                Some(answer) if self.effective_rule.is_none() => {
                    self.spend(&answer);
                    self.output.calls.push((request.raw, request.call_id));
                }
                Some(_) if self.in_round => return self.calls.push_front(request),
                Some(answer) => match self.violation(&answer) {
                    Some(cause) => self.refuse(now, &request, cause),
                    None if self.shown_of(&answer).next().is_none() => {
                        self.output.answered_locally.extend(request.call_id)
                    }
                    None => return self.calls.push_front(request),
                },
            }
        }
    }

    pub(super) fn answer_to_check(&self) -> Option<(FilterKind, Vec<Offer>)> {
        let request = self.calls.front().filter(|_| self.updating.is_none())?;
        let answer = OfferResponse::of(&request.call)?;
        let filter_kind = FilterKind::Answer {
            tasks: answer.tasks(),
            leftover: !answer.operations.is_empty(),
            requested: answer.requested,
        };
        Some((filter_kind, self.shown_of(&answer).map(|shown| shown.known.offer.clone()).collect()))
    }

    /// Sends the first call on, with the policy's refusals, or refuses it.
    pub(super) fn settle_answer(
        &mut self,
        now: Timestamp,
        filter_result: FilterResult,
    ) -> Result<(), DecodeError> {
        let Some(request) = self.calls.pop_front() else { return Ok(()) };
        let Some(answer) = OfferResponse::of(&request.call) else { return Ok(()) };
        // An offer may have been rescinded during the round.
        if let Some(cause) = self.violation(&answer).or(filter_result.violation) {
            self.refuse(now, &request, cause);
            return Ok(());
        }
        let refusal = |(offer, action): &(Offer, OfferAction)| {
            let (OfferAction::Hide(_, refusal), Some(shown)) =
                (action, self.offers.shown.get(offer.id()))
            else {
                return None;
            };
            // The framework refuses what it saw, and would now see more.
            let brief = Some(refusal.unwrap_or(DEFAULT_REFUSAL).min(BRIEF_REFUSAL));
            Some((offer.id().clone(), if shown.visible.cap_has_grown { brief } else { *refusal }))
        };
        let refusals: Vec<_> = filter_result.actions.iter().filter_map(refusal).collect();
        let is_intact = refusals.len() == answer.offers.len()
            && refusals.iter().all(|it| it.1 == Some(answer.requested));
        self.offers.filtered_by_policy |= !is_intact;
        self.spend(&answer);
        match refusals.first() {
            _ if is_intact => self.output.calls.push((request.raw, request.call_id)),
            Some(&(_, refusal)) if !answer.operations.is_empty() => {
                let filters =
                    Raw::new(request.raw.encoding, &call::filters(refusal).unwrap_or_default());
                let raw = request
                    .raw
                    .edit(field::CALL_ACCEPT, |it| it.with(field::ACCEPT_FILTERS, &filters))?;
                self.output.calls.push((raw, request.call_id));
            }
            _ => {
                self.decline(refusals);
                self.output.answered_locally.extend(request.call_id);
            }
        }
        Ok(())
    }

    /// Notes what a call that answers no offer changes, and sends it on.
    fn pass(&mut self, request: Request) {
        if request.is_update() {
            // What cannot be edited is left for the master to refuse.
            let raw = Registration::upstream_update(&request.raw).unwrap_or(request.raw.clone());
            self.output.calls.push((raw, request.call_id));
            self.updating = request.call_id.is_some().then_some(request);
            return;
        }
        let Request { call, raw, call_id } = request;
        let named = |roles: Option<Vec<Text>>| match roles.filter(|it| !it.is_empty()) {
            Some(roles) => roles.iter().map(String::from).collect(),
            None => self.info.all_roles(),
        };
        let mut suppressed = self.registration.suppressed.clone();
        match call.r#type() {
            Type::Suppress => {
                let roles = named(call.suppress.map(|it| it.roles));
                // A master drops a call that names a role which the framework lacks.
                if roles.iter().all(|role| self.info.all_roles().contains(role)) {
                    suppressed.extend(roles);
                }
            }
            Type::Revive => named(call.revive.map(|it| it.roles))
                .iter()
                .for_each(|role| _ = suppressed.remove(role)),
            Type::Reconcile => self.note_reconciliation(&call.reconcile.unwrap_or_default()),
            _ => {}
        }
        self.unsaved |= suppressed != self.registration.suppressed;
        self.registration.suppressed = suppressed;
        self.output.calls.push((raw, call_id));
    }

    fn shown_of(&self, answer: &OfferResponse<'_>) -> impl Iterator<Item = &Shown> {
        let mut seen = HashSet::default();
        answer
            .offers
            .iter()
            .filter(move |&id| seen.insert(id))
            .filter_map(|id| self.offers.shown.get(id))
    }

    /// What the host itself has against an ACCEPT.
    fn violation(&self, answer: &OfferResponse<'_>) -> Option<Cause> {
        if answer.operations.is_empty() {
            return None;
        }
        let shown: Vec<&Shown> = self.shown_of(answer).collect();
        let Some(first) =
            shown.first().map(|it| &it.known).filter(|_| shown.len() == answer.offers.len())
        else {
            return Some(Cause::InvalidOffers);
        };
        let agent = &first.offer.agent().id;
        if shown.iter().any(|it| it.known.offer.agent().id != *agent) {
            return Some(Cause::InvalidOffers);
        }
        let mut ids = HashSet::default();
        let mut tasks = answer
            .operations
            .iter()
            .flat_map(validate_accept::tasks)
            .map(|(task, _)| &task.task_id);
        if let Some(id) = tasks.find(|&id| !ids.insert(id) || self.tracker.has_task(id)) {
            return Some(Cause::InvalidAccept(
                text::one_line(&format!("it has the duplicate task id `{id}`"), 400).into(),
            ));
        }
        let resources: Vec<_> =
            shown.iter().flat_map(|it| it.visible.resources(&it.known.offer)).collect();
        // One that was started before the framework came through the gateway is not on record.
        let running = |it: &ExecutorInfo| {
            let is_listed = first.executors.contains(&it.executor_id);
            self.tracker
                .executor(agent, &it.executor_id)
                .or_else(|| is_listed.then(|| Usage::of(&it.resources)))
        };
        let offered = shown.iter().flat_map(|it| it.known.offer.resources());
        let overreach =
            validate_accept::check(offered, &resources, answer.operations, running).err()?;
        Some(Cause::InvalidAccept(text::one_line(&overreach, 1000).into()))
    }

    /// Puts an answer's tasks on record. Its offers are gone.
    fn spend(&mut self, answer: &OfferResponse<'_>) {
        let offer = self.shown_of(answer).next().map(|shown| shown.known.offer.clone());
        answer.offers.iter().for_each(|id| _ = self.offers.forget(id));
        let Some(offer) = offer.filter(|_| answer.tasks() > 0) else { return };
        let agent = offer.agent();
        for (task, executor) in answer.operations.iter().flat_map(validate_accept::tasks) {
            let allocation = |task, resources: &[_]| Allocation {
                task,
                executor: executor.map(|it| it.executor_id.clone()),
                agent: agent.clone(),
                usage: Usage::of(resources),
                lost: false,
                unreachable_since: None,
            };
            if let Some(new) =
                executor.filter(|it| self.tracker.executor(&agent.id, &it.executor_id).is_none())
            {
                self.tracker.add(allocation(None, &new.resources));
            }
            self.tracker.add(allocation(Some(task.task_id.clone()), &task.resources));
        }
        self.revive.count_launch(&offer);
        self.note_placed();
    }

    /// Answers an ACCEPT as a master answers an invalid one. Its offers are spent all the same.
    fn refuse(&mut self, now: Timestamp, request: &Request, cause: Cause) {
        let Some(answer) = OfferResponse::of(&request.call) else { return };
        let message = Some(format!("haggle refused the ACCEPT: {cause}"));
        for operation in answer.operations {
            let (state, reason) = match (&cause, operation.r#type()) {
                (Cause::InvalidOffers, _) if self.info.can(Can::PartitionAware) => {
                    (TaskState::TaskDropped, Reason::InvalidOffers)
                }
                (Cause::InvalidOffers, _) => (TaskState::TaskLost, Reason::InvalidOffers),
                (_, operation::Type::LaunchGroup) => {
                    (TaskState::TaskError, Reason::TaskGroupInvalid)
                }
                _ => (TaskState::TaskError, Reason::TaskInvalid),
            };
            for (task, _) in validate_accept::tasks(operation) {
                self.tell(&event::update(TaskStatus {
                    task_id: task.task_id.clone(),
                    agent_id: Some(task.agent_id.clone()),
                    state: state.into(),
                    source: Some(Source::Master.into()),
                    reason: Some(reason.into()),
                    message: message.as_ref().map(Text::from),
                    timestamp: Some(now.0 as f64 / 1000.0),
                    ..TaskStatus::default()
                }));
            }
            if operation.id.is_some() {
                self.tell(&event::operation_update(OperationStatus {
                    operation_id: operation.id.clone(),
                    state: OperationState::OperationError.into(),
                    message: message.as_ref().map(Text::from),
                    ..OperationStatus::default()
                }));
            }
        }
        let refusal =
            Some(if cause == Cause::InvalidOffers { Duration::ZERO } else { answer.requested });
        let offers = Vec::from_iter(self.shown_of(&answer).map(|shown| shown.known.offer.clone()));
        self.decline(offers.iter().map(|offer| (offer.id().clone(), refusal)));
        for offer in offers {
            self.offers.forget(offer.id());
            self.log(now, offer, &OfferAction::Hide(cause.clone(), refusal));
        }
        self.output.answered_locally.extend(request.call_id);
    }
}
