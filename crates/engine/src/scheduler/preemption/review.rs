//! Starting a review of preemption: gathering what is free and what runs on each agent.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use haggle_mesos::Agent;
use haggle_mesos::proto::AgentId;
use haggle_model::{Amounts, AttemptState, Timestamp, earliest};

use crate::claim::{Claim, Victim};
use crate::round::{AgentLoad, PreemptionInput, RunningTask, Snapshot};
use crate::scheduler::Scheduler;

/// An agent and its tasks.
struct AgentTasks {
    agent: Arc<Agent>,
    tasks: Vec<RunningTask>,
    /// Whether the master has lost contact with one of the tasks, and so with the agent.
    is_unreachable: bool,
}

impl Scheduler {
    /// When the next review of preemption is due, if one is.
    pub(in crate::scheduler) fn review_time(&self) -> Option<Timestamp> {
        if !self.preemption.is_active || self.paused || !self.subscription.is_up() {
            return None;
        }
        self.preemption.free.survey_end().or_else(|| self.preemption.schedule.due())
    }

    /// The snapshot for a review of preemption, unless no job waits that room could be made for.
    pub(in crate::scheduler) fn begin_review(&mut self, now: Timestamp) -> Option<Snapshot> {
        self.preemption.free.conclude_survey();
        self.preemption.schedule.end_postponement_if_due(now);
        let mut pending_jobs = Vec::new();
        let mut pause_end = None;
        for record in
            self.jobs.queued().filter(|record| !self.preemption.schedule.is_postponed(record.id))
        {
            match self.preemption_paused_until(now, record) {
                Some(until) => pause_end = earliest(pause_end, Some(until)),
                None if self.missing_role(&record.desired.job).is_some() => {}
                None => pending_jobs.push(self.pending_job(record, now)),
            }
        }
        pending_jobs.retain(|pending| pending.wants_task());

        let agents = if pending_jobs.is_empty() { Vec::new() } else { self.agent_loads() };
        let items =
            pending_jobs.len() + agents.iter().map(|load| 1 + load.tasks.len()).sum::<usize>();
        let preemption = &mut self.preemption;
        preemption.schedule.begin_review(now, items);
        preemption.schedule.request_at(pause_end);
        preemption.restraint.retain_jobs(|id| {
            self.jobs.get(id).is_some_and(|job| job.next_ready(0, now).is_some())
        });
        if pending_jobs.is_empty() {
            preemption.set_survey(now, Vec::new());
            return None;
        }

        let index_of =
            |agent: &AgentId| agents.binary_search_by(|load| load.agent.id.cmp(agent)).ok();
        let kept_in_vain = preemption
            .restraint
            .kept_in_vain(now)
            .filter_map(|(job, agent)| Some((*job, index_of(agent)?)));
        let kept_in_vain = kept_in_vain.collect();
        let input = PreemptionInput {
            agents,
            may_keep: !preemption.restraint.is_at_rest,
            kept_in_vain,
            max_searches: None,
        };
        Some(Snapshot {
            pending_jobs,
            queues: self.queue_snapshot(),
            preemption: Some(Box::new(input)),
            is_bounded: self.config.bounds_rounds,
            ..Snapshot::empty(now, self.policies.clone(), self.cluster.state.clone())
        })
    }

    /// The agents that are in service, by id.
    fn agent_loads(&mut self) -> Vec<AgentLoad> {
        let totals = self.cluster.state.totals.clone();
        if totals.by_agent.values().any(Option::is_some) {
            self.preemption.free.forget_agents(|agent| !totals.by_agent.contains_key(agent));
        }
        let roles: Vec<Arc<str>> =
            self.config.roles.iter().map(|role| role.as_str().into()).collect();
        let mut loads = Vec::new();
        for (id, AgentTasks { agent, tasks, is_unreachable }) in self.tasks_by_agent() {
            if is_unreachable || totals.inactive.contains(id) || self.cordons.has(&agent) {
                continue;
            }
            let used: Amounts = tasks.iter().map(|task| &task.amounts).sum();
            let unused = totals.of(id).map(|totals| Amounts::from(&**totals).less(&used));
            let mut free: Vec<_> = roles
                .iter()
                .map(|role| self.preemption.free.estimate(id, role, unused.as_ref()))
                .collect();
            free.sort_by_key(|free| Reverse((free.amounts.usage().cpus, free.amounts.usage().mem)));
            loads.push(AgentLoad { agent, free, tasks });
        }
        loads
    }

    /// Every agent that has a task of a job or of a framework, or that has been offered.
    fn tasks_by_agent(&self) -> BTreeMap<&AgentId, AgentTasks> {
        let empty = |agent: &Arc<Agent>| AgentTasks {
            agent: agent.clone(),
            tasks: Vec::new(),
            is_unreachable: false,
        };
        let mut by_agent: BTreeMap<_, _> =
            self.preemption.free.agents().map(|agent| (&agent.id, empty(agent))).collect();
        for record in self.jobs.unfinished_jobs() {
            let mut tasks_by_executor = HashMap::<_, u32>::default();
            for attempt in record.live().filter(|attempt| attempt.executor.is_some()) {
                *tasks_by_executor.entry(attempt.executor_id()).or_default() += 1;
            }
            for attempt in record.live() {
                // A custom executor is shut down with its last task.
                let is_last = tasks_by_executor.get(attempt.executor_id()) == Some(&1);
                let entry =
                    by_agent.entry(&attempt.agent.id).or_insert_with(|| empty(&attempt.agent));
                entry.is_unreachable |= attempt.state == AttemptState::Unreachable;
                let is_leaving = attempt.kill_requested || attempt.state == AttemptState::Killing;
                entry.tasks.push(RunningTask {
                    id: attempt.as_victim(),
                    job: record.version_of(attempt).clone(),
                    is_in_queue: true,
                    amounts: attempt.held(is_last),
                    reuse: attempt.reuse.clone(),
                    ports: attempt.ports.clone(),
                    queued: if attempt.number == 0 {
                        record.desired.submitted
                    } else {
                        attempt.launched
                    },
                    preemptible: record.desired.job.preemptible,
                    is_leaving,
                });
            }
        }

        let victims: HashSet<&Victim> =
            self.preemption.claims.iter().flat_map(Claim::victims).collect();
        for (framework_id, framework) in &self.cluster.frameworks {
            for allocation in framework.tasks() {
                let Some(id) = allocation.as_victim(framework_id) else { continue };
                let entry = by_agent
                    .entry(&allocation.agent.id)
                    .or_insert_with(|| empty(&allocation.agent));
                entry.is_unreachable |= allocation.unreachable_since.is_some();
                entry.tasks.push(RunningTask {
                    job: framework.job.clone(),
                    is_in_queue: framework.queue().is_some(),
                    amounts: allocation.amounts.clone(),
                    reuse: allocation.reuse.clone(),
                    ports: Vec::new(),
                    queued: allocation.launched,
                    preemptible: framework.job.preemptible && framework.is_connected,
                    is_leaving: allocation.preempted_for.is_some() || victims.contains(&id),
                    id,
                });
            }
        }
        by_agent
    }
}
