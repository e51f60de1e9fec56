//! Acting on a plan. Time has passed since its snapshot, so it is checked again first.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{AgentId, ExecutorInfo, OfferId, TaskInfo};
use haggle_mesos::{Offer, call};

use super::attempt::FIRST_CHECK;
use super::task::{self, Builder};
use super::{Attempt, AttemptState, Instance, JobRecord, RoundState, Scheduler};
use crate::round::Launch;
use crate::{Cause, Decision, JobId, Placed, Plan, Timestamp};

/// What is going onto one offer.
#[derive(Default)]
struct AcceptBuilder {
    tasks: Vec<TaskInfo>,
    placed: Vec<Placed>,
    operations: Vec<Operation>,
    /// Whether a task that was planned for it has been left out.
    is_stale: bool,
}

impl AcceptBuilder {
    fn for_tasks(count: usize) -> Self {
        Self {
            tasks: Vec::with_capacity(count),
            placed: Vec::with_capacity(count),
            ..Self::default()
        }
    }
}

/// How far a plan has got with one job. A job's launches come together.
struct JobLaunches {
    job: JobId,
    next_instance: u32,
    executors: HashMap<AgentId, Arc<ExecutorInfo>>,
}

impl Scheduler {
    /// Takes the plan that was made of the last snapshot, and answers each of its offers once.
    pub fn handle_plan(&mut self, now: Timestamp, plan: Plan) {
        let Plan {
            policies,
            offers,
            answers,
            launches,
            proposals,
            review,
            reasons_by_job,
            valid_until,
            ..
        } = plan;
        // A policy that has been swapped out has no more say over reservations.
        let outdated = !Arc::ptr_eq(&policies, &self.policies);
        review.into_iter().filter(|_| !outdated).for_each(|review| self.apply_review(review));
        let round = mem::replace(&mut self.round, RoundState::Idle);
        if let Some(borrowed) = self.borrowed.take() {
            let proposals = if outdated || self.framework.paused { Vec::new() } else { proposals };
            return self.settle_loan(now, borrowed, offers, proposals);
        }
        if round != RoundState::UnderWay {
            return;
        }
        let principal = self.config.principal.clone();
        let mut accepts: Vec<Option<Box<AcceptBuilder>>> = offers.iter().map(|_| None).collect();
        for proposal in proposals {
            let Some((offer, accept)) =
                offers.get(proposal.offer).zip(accepts.get_mut(proposal.offer))
            else {
                continue;
            };
            let accept = accept.get_or_insert_default();
            let usable =
                !outdated && !self.framework.paused && !self.rescinded.contains(offer.id());
            match usable.then(|| self.reserve(now, offer, proposal, principal.as_deref())).flatten()
            {
                Some(operation) => accept.operations.push(operation),
                None => {
                    accept.is_stale = true;
                    self.revive.request_revive();
                }
            }
        }
        let (mut launched, mut counts) = (None, vec![0; offers.len()]);
        launches
            .iter()
            .for_each(|it| counts.get_mut(it.offer).into_iter().for_each(|count| *count += 1));
        self.tasks.reserve(launches.len());
        for launch in launches {
            let Some((offer, accept)) = offers.get(launch.offer).zip(accepts.get_mut(launch.offer))
            else {
                continue;
            };
            let tasks = counts.get(launch.offer).copied().unwrap_or_default();
            let accept = accept.get_or_insert_with(|| Box::new(AcceptBuilder::for_tasks(tasks)));
            match self.launch(now, offer, launch, &mut launched) {
                Some((task, placed)) => {
                    accept.tasks.push(task);
                    accept.placed.push(placed);
                }
                None => {
                    accept.is_stale = true;
                    self.revive.request_revive();
                }
            }
        }

        let mut declines = BTreeMap::<Option<Duration>, Vec<OfferId>>::new();
        self.output.decisions.reserve(offers.len());
        for ((offer, answer), accept) in offers.into_iter().zip(answers).zip(accepts) {
            if self.rescinded.contains(offer.id()) {
                continue;
            }
            let accept = accept.map_or_else(AcceptBuilder::default, |accept| *accept);
            // What has been reserved is wanted back at once.
            let refusal = if accept.operations.is_empty() {
                answer.refusal.filter(|_| !accept.is_stale)
            } else {
                Some(Duration::ZERO)
            };
            let outcome = if accept.tasks.is_empty() && accept.operations.is_empty() {
                declines.entry(refusal).or_default().push(offer.id().clone());
                Err(match (self.framework.paused, accept.is_stale) {
                    (true, _) => Cause::Paused.into(),
                    (false, true) => Cause::StalePlan.into(),
                    (false, false) => answer.reason,
                })
            } else {
                self.revive.count_launch(&offer);
                let launch = (!accept.tasks.is_empty()).then(|| call::launch(accept.tasks));
                let operations = accept.operations.iter().cloned().chain(launch).collect();
                self.output.calls.push(call::accept(offer.id().clone(), operations, refusal));
                Ok(accept.placed)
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
        self.output
            .calls
            .extend(declines.into_iter().map(|(refusal, ids)| call::decline(ids, refusal)));

        for (id, pending_reasons) in reasons_by_job {
            let is_served = |it: &&mut JobRecord| {
                it.desired.job.placement.role.iter().all(|role| self.config.accepts_role(role))
            };
            if let Some(record) = self.jobs.get_mut(&id).filter(is_served) {
                record.pending_reasons = Some(pending_reasons);
            }
        }
        self.revive.request_revive_at(valid_until);
    }

    /// Records an attempt and builds its task, unless the launch no longer makes sense.
    fn launch(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        launch: Launch,
        launched: &mut Option<JobLaunches>,
    ) -> Option<(TaskInfo, Placed)> {
        if self.framework.paused || self.rescinded.contains(offer.id()) {
            return None;
        }
        let record = self.jobs.get_mut(&launch.job)?;
        launched.take_if(|launched| launched.job != launch.job);
        let launched = launched.get_or_insert_with(|| {
            let running =
                record.live().filter_map(|it| Some((it.agent.id.clone(), it.executor.clone()?)));
            JobLaunches { job: launch.job, next_instance: 0, executors: running.collect() }
        });
        let number = record.next_ready(launch.instance.unwrap_or(launched.next_instance), now);
        let number = number.filter(|&number| launch.instance.is_none_or(|it| it == number))?;
        let attempt = record.instances.get(number as usize).map_or(0, Instance::next_number);
        let (job, agent) = (&*record.desired.job, offer.agent());
        let builder = Builder {
            framework: self.framework.id.as_ref(),
            driver_master: &self.driver_master,
            task_id: self.framework.unique(task::id(launch.job, job, number, attempt)),
            instance: number,
            job,
            offer,
        };

        let executor = match (&job.placement.executor, &launch.executor) {
            (None, _) => None,
            // If the executor has gone, or was on a rescinded offer, nobody has paid for a new one.
            (Some(_), None) => Some(launched.executors.get(&agent.id)?.clone()),
            (Some(_), Some(slices)) => {
                let executor = Arc::new(builder.executor(slices));
                launched.executors.insert(agent.id.clone(), executor.clone());
                Some(executor)
            }
        };
        let ports = builder.ports(&launch.task);
        let task = builder.task(&launch.task, &ports, executor.as_deref());
        let attempt = Attempt {
            number: attempt,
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
            check: Some((now + FIRST_CHECK * 2, 0)),
        };
        let previous = record.instances.get(number as usize).and_then(|it| it.attempts.last());
        self.recent_ports.record_launch(job, &attempt, previous);
        let task_id = task.task_id.clone();
        let placed = Placed {
            job: job.name.clone(),
            task_id,
            slices: launch.task,
            executor: launch.executor,
        };

        launched.next_instance = number + 1;
        // Instances with reservations start in any order.
        for skipped in record.instances.len() as u32..number {
            record.instances.push(Instance { due: Some(now), ..Instance::default() });
            self.unsaved.instances.insert((launch.job, skipped));
        }
        record
            .instances
            .resize_with(record.instances.len().max(number as usize + 1), Instance::default);
        record.instances.get_mut(number as usize)?.begin(attempt);
        self.tasks.insert(task.task_id.clone(), (launch.job, number));
        self.unsaved.instances.insert((launch.job, number));
        self.dirty.insert(launch.job);
        self.claim_inheritance(&task.resources);
        Some((task, placed))
    }
}
