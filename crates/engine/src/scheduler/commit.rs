//! Ending a round: acting on its plan. Time has passed since the snapshot, so each part of the plan
//! is checked again first, and is left out if it has become stale.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{AgentId, ExecutorInfo, OfferId, TaskInfo};
use haggle_mesos::{Offer, call};
use haggle_model::policy::Policies;
use haggle_model::{AttemptState, JobId, Timestamp, impossible};

use super::Scheduler;
use super::jobs::{Attempt, InstanceId, JobRecord};
use super::task::{
    TaskBuilder, {self},
};
use crate::decision::{Decision, Placed};
use crate::reason::Cause;
use crate::reservations::{OfferOperations, OfferOwner, ReservationRound, Tenant};
use crate::round::{Answer, Launch, Plan, Proposal};

/// What is going into the ACCEPT of one offer.
#[derive(Default)]
struct AcceptBuilder {
    operations: Vec<Operation>,
    tasks: Vec<TaskInfo>,
    /// The same tasks, as the decision log shows them.
    placed: Vec<Placed>,
    /// Whether something that was planned for the offer has been left out.
    is_stale: bool,
}

/// An [`AcceptBuilder`] for each of a plan's offers that has anything planned for it. Most have
/// nothing, so the builders are boxed.
type Accepts = Vec<Option<Box<AcceptBuilder>>>;

/// How far one job's launches have got. They are next to each other in a plan.
struct JobLaunches {
    job: JobId,
    /// No instance below this number is still ready.
    next_instance: u32,
    /// The job's custom executor on each agent that has one.
    executors: HashMap<AgentId, Arc<ExecutorInfo>>,
}

impl Scheduler {
    /// Takes the plan that was made of the last snapshot, and answers each of its offers once.
    pub fn handle_plan(&mut self, now: Timestamp, plan: Plan) {
        let Some(round) = self.offers.end_round() else {
            return impossible!("a plan has come back, and no round was under way");
        };
        // A policy that has been swapped out has no more say over reservations.
        let are_policies_current = Arc::ptr_eq(&plan.policies, &self.policies);
        if are_policies_current && let Some(review) = plan.review {
            self.reservations.apply_review(review);
        }
        if round.is_void {
            return;
        }

        let mut accepts: Accepts = plan.offers.iter().map(|_| None).collect();
        let are_pools_current = round.pools_version == self.reservations.pools_version();
        for proposal in plan.proposals {
            let Some((offer, accept)) = at_position(&plan.offers, &mut accepts, proposal.offer)
            else {
                continue;
            };
            let accept = accept.get_or_insert_default();
            let is_current =
                are_policies_current && (are_pools_current || proposal.tenant.is_some());
            let operation = if is_current { self.reserve(now, offer, proposal) } else { None };
            match operation {
                Some(operation) => accept.operations.push(operation),
                None => accept.is_stale = true,
            }
        }
        self.launch_all(now, &plan.offers, plan.launches, &mut accepts);
        self.answer_offers(now, plan.offers, plan.answers, accepts, &plan.policies);

        for (id, reasons) in plan.reasons_by_job {
            // A job whose role is missing keeps that as its reason.
            if self.jobs.get(id).is_some_and(|job| self.missing_role(&job.desired.job).is_none()) {
                self.jobs.set_pending_reasons(id, reasons);
            }
        }
        self.revive.request_revive_at(plan.valid_until);
    }

    /// Takes the plan that was made of the snapshot from [`Self::prepare_reservations`], and gives the
    /// operations for the framework's offers. They may be sent once the next output is stored.
    pub fn commit_reservations(
        &mut self,
        now: Timestamp,
        round: ReservationRound,
        plan: Plan,
    ) -> OfferOperations {
        let mut decided = round.decided;
        let mut proposals = plan.proposals;
        if self.paused || !Arc::ptr_eq(&plan.policies, &self.policies) {
            proposals.clear();
        }
        if !proposals.is_empty() && round.pools_version != self.reservations.pools_version() {
            // The round's offers are left out of the answer, so they will be asked about again.
            return decided;
        }

        let mut operations = vec![Vec::new(); plan.offers.len()];
        for proposal in proposals {
            if let Some((offer, operations)) =
                at_position(&plan.offers, &mut operations, proposal.offer)
            {
                let identity = self.subscription.identity();
                operations.extend(self.reservations.reserve(
                    offer,
                    proposal,
                    None,
                    &round.owner,
                    identity,
                ));
            }
        }
        for (offer, operations) in plan.offers.into_iter().zip(operations) {
            decided.push((offer.id().clone(), operations.clone()));
            if !operations.is_empty() {
                self.log_operations(now, offer, operations);
            }
        }
        decided
    }

    /// Records a new holding and gives the operation that makes it, unless the proposal is stale.
    fn reserve(&mut self, now: Timestamp, offer: &Offer, proposal: Proposal) -> Option<Operation> {
        if self.paused || self.offers.is_rescinded(offer.id()) {
            return None;
        }
        let mut tenant = None;
        if let Some((job, instance)) = proposal.tenant {
            let record = self.jobs.get(job).filter(|record| record.is_ready(instance, now))?;
            tenant = Some(Tenant { job, name: record.desired.job.name.clone(), instance });
        }
        let owner = OfferOwner { framework: None, principal: self.config.principal.clone() };
        self.reservations.reserve(offer, proposal, tenant, &owner, self.subscription.identity())
    }

    /// Adds each of `launches` to the ACCEPT of its offer, unless it is stale.
    fn launch_all(
        &mut self,
        now: Timestamp,
        offers: &[Offer],
        launches: Vec<Launch>,
        accepts: &mut Accepts,
    ) {
        // A task is large, so each ACCEPT's list is allocated once, at its full size.
        let mut task_counts = vec![0; offers.len()];
        for launch in &launches {
            if let Some(count) = task_counts.get_mut(launch.offer) {
                *count += 1;
            }
        }
        self.jobs.expect_launches(launches.len());

        let mut current_job = None;
        for launch in launches {
            let task_count = task_counts.get(launch.offer).copied().unwrap_or_default();
            let Some((offer, accept)) = at_position(offers, accepts, launch.offer) else {
                continue;
            };
            let accept = accept.get_or_insert_with(|| AcceptBuilder::for_tasks(task_count));
            match self.launch(now, offer, launch, &mut current_job) {
                Some((task, placed)) => {
                    accept.tasks.push(task);
                    accept.placed.push(placed);
                }
                None => accept.is_stale = true,
            }
        }
    }

    /// Records an attempt and builds its task, unless the launch is stale.
    fn launch(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        launch: Launch,
        current_job: &mut Option<JobLaunches>,
    ) -> Option<(TaskInfo, Placed)> {
        if self.paused || self.offers.is_rescinded(offer.id()) {
            return None;
        }
        let record = self.jobs.get(launch.job)?;
        let launches = match current_job {
            Some(launches) if launches.job == launch.job => launches,
            _ => current_job.insert(JobLaunches::new(record)),
        };
        let instance = match launch.instance {
            Some(number) => record.is_ready(number, now).then_some(number)?,
            None => record.next_ready(launches.next_instance, now)?,
        };

        let job = &*record.desired.job;
        let number = record.next_attempt_number(instance);
        let identity = self.subscription.identity();
        let handler = self.config.handler(job.placement.kind).map(|handler| &**handler);
        let builder = TaskBuilder {
            job,
            handler,
            instance,
            offer,
            task_id: identity.unique(task::id(launch.job, job, handler, instance, number)),
            framework_id: identity.id.as_ref(),
            master_url: &self.master_url,
        };
        let agent = offer.agent();
        let executor = match (&job.placement.executor, &launch.executor) {
            (None, _) => None,
            // If the executor has gone, or was on a rescinded offer, no resources were set aside for
            // a new one.
            (Some(_), None) => Some(launches.executors.get(&agent.id)?.clone()),
            (Some(_), Some(slices)) => {
                let executor = Arc::new(builder.executor(slices));
                launches.executors.insert(agent.id.clone(), executor.clone());
                Some(executor)
            }
        };
        let ports = builder.ports(&launch.task);
        let task = builder.task(&launch.task, &ports, executor.as_deref());
        let attempt = Attempt {
            number,
            task_id: task.task_id.clone(),
            agent: agent.clone(),
            role: offer.role().map(Into::into),
            usage: launch.task.usage(),
            ports,
            executor,
            launched: now,
            state: AttemptState::Starting,
            since: now,
            reported: None,
            message: None,
            confirmed: false,
            kill_requested: false,
            check: None,
        };

        launches.next_instance = instance + 1;
        self.jobs.begin_attempt(InstanceId { job: launch.job, number: instance }, attempt);
        self.reservations.handle_launch(&task.resources);
        let placed = Placed {
            job: launch.name,
            task_id: task.task_id.clone(),
            slices: launch.task,
            executor: launch.executor,
        };
        Some((task, placed))
    }

    /// Accepts or declines each offer that has not been rescinded, and logs the decision.
    fn answer_offers(
        &mut self,
        now: Timestamp,
        offers: Vec<Offer>,
        answers: Vec<Answer>,
        accepts: Accepts,
        policies: &Arc<Policies>,
    ) {
        let mut declines = BTreeMap::<Option<Duration>, Vec<OfferId>>::new();
        self.output.decisions.reserve(offers.len());
        for ((offer, answer), accept) in offers.into_iter().zip(answers).zip(accepts) {
            let accept = accept.map_or_else(AcceptBuilder::default, |accept| *accept);
            if accept.is_stale {
                self.revive.request_revive();
            }
            if self.offers.is_rescinded(offer.id()) {
                continue;
            }
            let refusal = accept.refusal(answer.refusal);
            let outcome = if !accept.is_empty() {
                self.revive.count_launch(&offer);
                let mut operations = accept.operations.clone();
                if !accept.tasks.is_empty() {
                    operations.push(call::launch(accept.tasks));
                }
                self.send(call::accept(offer.id().clone(), operations, refusal));
                Ok(accept.placed)
            } else {
                declines.entry(refusal).or_default().push(offer.id().clone());
                if self.paused {
                    Err(Cause::Paused.into())
                } else if accept.is_stale {
                    Err(Cause::StalePlan.into())
                } else {
                    Err(answer.reason)
                }
            };
            self.output.decisions.push(Decision {
                time: now,
                offer,
                outcome,
                operations: accept.operations,
                refusal,
                policies: policies.clone(),
                gateway: None,
            });
        }
        for (refusal, ids) in declines {
            self.output.declines.push(call::decline(ids, refusal));
        }
    }
}

impl AcceptBuilder {
    fn for_tasks(count: usize) -> Box<Self> {
        Box::new(Self {
            tasks: Vec::with_capacity(count),
            placed: Vec::with_capacity(count),
            ..Self::default()
        })
    }

    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.operations.is_empty()
    }

    /// For how long the rest of the offer is refused, given what the decline policy `planned`.
    fn refusal(&self, planned: Option<Duration>) -> Option<Duration> {
        if !self.operations.is_empty() {
            // What has just been reserved is wanted back at once.
            Some(Duration::ZERO)
        } else if self.is_stale {
            // The policy was asked about another remainder, so the master's default applies.
            None
        } else {
            planned
        }
    }
}

impl JobLaunches {
    fn new(record: &JobRecord) -> Self {
        let mut executors = HashMap::default();
        for attempt in record.live() {
            if let Some(executor) = &attempt.executor {
                executors.insert(attempt.agent.id.clone(), executor.clone());
            }
        }
        Self { job: record.id, next_instance: 0, executors }
    }
}

/// The offer at a `position` that a plan names, and its item in a list that has one for each offer.
fn at_position<'a, T>(
    offers: &'a [Offer],
    items: &'a mut [T],
    position: usize,
) -> Option<(&'a Offer, &'a mut T)> {
    let found = offers.get(position).zip(items.get_mut(position));
    if found.is_none() {
        impossible!("a plan names offer {position} of {}", offers.len());
    }
    found
}
