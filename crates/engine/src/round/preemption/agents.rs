//! The agents in the course of a review: what runs on each, and the room that claims have taken.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;
use haggle_model::policy::{JobHandle, TaskView};
use haggle_model::{Amounts, JobId};

use super::{AgentLoad, FreeResources, PreemptionInput, RunningTask};
use crate::claim::{Claim, ClaimKind};
use crate::round::PendingJob;
use crate::round::queues::QueueAccounts;
use crate::runner::PolicyRunner;

/// The agents of a review. An agent has an offer for each role, and is known by the position of one of those.
pub(super) struct Agents {
    loads: Vec<AgentLoad>,
    /// For each position, the index of the agent, and the index of the role in its [`AgentLoad::free`].
    by_position: Vec<(usize, usize)>,
    /// For each task of each agent, how the policy is shown it. `None` if the policy refuses the task's job.
    views: Vec<Vec<Option<TaskView>>>,
    /// The distinct sizes of tasks, and the row of each.
    sizes: Vec<Amounts>,
    rows: HashMap<Amounts, u32>,
    claims: Vec<Claim>,
    /// The indexes in `claims` of each agent's claims.
    claims_by_agent: HashMap<AgentId, Vec<usize>>,
    may_keep: bool,
    kept_in_vain: Vec<(JobId, usize)>,
}

/// What one waiting task could have on one agent.
pub(super) struct Room {
    pub(super) position: usize,
    agent: usize,
    /// What is free or about to be, less what is kept for other tasks.
    pub(super) free: Amounts,
    /// The indexes of the agent's tasks whose end would add to that.
    tasks: Vec<usize>,
}

impl Agents {
    /// Puts the tasks' jobs to the policy of `runner`. `claims` are those from before the review.
    pub(super) fn new(
        input: PreemptionInput,
        claims: Vec<Claim>,
        runner: &mut PolicyRunner,
        accounts: &QueueAccounts<'_>,
    ) -> Self {
        let mut agents = Self {
            loads: Vec::new(),
            by_position: Vec::new(),
            views: Vec::new(),
            sizes: Vec::new(),
            rows: HashMap::default(),
            claims,
            claims_by_agent: HashMap::default(),
            may_keep: input.may_keep,
            kept_in_vain: input.kept_in_vain,
        };
        agents.index_claims();
        let mut handles = HashMap::<_, Option<JobHandle>>::default();
        for (index, load) in input.agents.iter().enumerate() {
            agents.by_position.extend((0..load.free.len()).map(|role| (index, role)));
            let views = load.tasks.iter().map(|task| {
                let put_job = || Some(runner.put_job(&task.job, None).ok()?.handle);
                Some(TaskView {
                    job: (*handles.entry(Arc::as_ptr(&task.job)).or_insert_with(put_job))?,
                    queue: task.is_in_queue.then(|| accounts.index_of(task.job.queue()) as u32),
                    priority: task.job.priority,
                    size: agents.size_row(&task.amounts),
                    queued: task.queued,
                    launched: task.id.launched,
                    preemptible: task.preemptible,
                })
            });
            let views = views.collect();
            agents.views.push(views);
        }
        agents.loads = input.agents;
        agents
    }

    /// For each position, what the master would offer if all the agent's tasks ended.
    pub(super) fn offers_without_tasks(&self) -> Vec<Offer> {
        let offers_of = |load: &AgentLoad| {
            load.free.iter().map(|free| load.offer_without_tasks(free)).collect::<Vec<_>>()
        };
        self.loads.iter().flat_map(offers_of).collect()
    }

    /// The index of the agent at `position`.
    pub(super) fn index_at(&self, position: usize) -> Option<usize> {
        self.by_position.get(position).map(|&(agent, _)| agent)
    }

    /// Whether an offer has shown which ports are free at `position`.
    pub(super) fn knows_free_ports(&self, position: usize) -> bool {
        self.at(position).is_some_and(|(_, free)| free.last_offer.is_some())
    }

    pub(super) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    pub(super) fn sizes(&self) -> &[Amounts] {
        &self.sizes
    }

    /// The row of `size` in [`Self::sizes`], after adding it if it is new.
    pub(super) fn size_row(&mut self, size: &Amounts) -> u32 {
        if let Some(&row) = self.rows.get(size) {
            return row;
        }
        let row = self.sizes.len() as u32;
        self.sizes.push(size.clone());
        self.rows.insert(size.clone(), row);
        row
    }

    /// What a task of `pending` could have at `position`, unless that would be less than `size` even with all the
    /// tasks ended.
    pub(super) fn room(
        &self,
        position: usize,
        pending: &PendingJob,
        size: &Amounts,
        accounts: &QueueAccounts<'_>,
    ) -> Option<Room> {
        let (load, free) = self.at(position)?;
        let agent = self.index_at(position)?;
        let views = self.views.get(agent)?;
        let mut room = Room { position, agent, free: free.amounts.clone(), tasks: Vec::new() };
        let mut of_tasks = Amounts::default();
        for (index, task) in load.tasks_for(&free.role) {
            if task.is_leaving {
                room.free += &task.amounts;
            } else if views.get(index).is_some_and(Option::is_some) {
                room.tasks.push(index);
                of_tasks += &task.amounts;
            }
        }
        for claim in self.claims_on(load).filter(|claim| !yields_to(claim, pending, size, accounts))
        {
            room.free -= &claim.size;
        }
        of_tasks += &room.free;
        of_tasks.covers(size).then_some(room)
    }

    /// Whether `room` is enough for a task of `pending`, of this `size`, and the agent is kept for another job.
    pub(super) fn has_enough_kept_room(
        &self,
        room: &Room,
        pending: &PendingJob,
        size: &Amounts,
    ) -> bool {
        let mut claims =
            self.loads.get(room.agent).into_iter().flat_map(|load| self.claims_on(load));
        room.free.covers(size) && claims.any(|claim| claim.is_keep() && claim.job != pending.id)
    }

    /// The tasks of `room`, as the policy is shown them. No task gives way to another of its own job.
    pub(super) fn task_views(&self, room: &Room, pending: &PendingJob) -> Vec<TaskView> {
        let view = |&index: &usize| {
            let view = (*self.views.get(room.agent)?.get(index)?)?;
            let task = self.loads.get(room.agent)?.tasks.get(index)?;
            let is_own = task.id.framework.is_none() && task.job.name == pending.job.name;
            Some(TaskView { preemptible: view.preemptible && !is_own, ..view })
        };
        room.tasks.iter().filter_map(view).collect()
    }

    /// Whether some agent may be kept for `pending`. A queue has one kept agent at a time, which a higher priority
    /// takes over, and half of the agents are never kept.
    pub(super) fn may_keep_for(&self, pending: &PendingJob) -> bool {
        let keeps = self.claims.iter().filter(|claim| claim.is_keep());
        match keeps.clone().find(|claim| claim.queue == *pending.job.queue()) {
            Some(own) => self.may_keep && own.priority < pending.job.priority,
            None => self.may_keep && keeps.count() < self.loads.len().div_ceil(2),
        }
    }

    /// Whether the agent of `room` may be kept for `pending`, if [any](Self::may_keep_for) may.
    pub(super) fn may_keep(&self, room: &Room, pending: &PendingJob) -> bool {
        let is_replaced = |claim: &Claim| claim.is_keep() && claim.queue == *pending.job.queue();
        !self.kept_in_vain.contains(&(pending.id, room.agent))
            && self.loads.get(room.agent).is_some_and(|load| self.claims_on(load).all(is_replaced))
    }

    /// The kind of claim that preempts `victims`, which are indexes into the tasks of `room`, or that keeps the agent
    /// if there are none. The amounts are what that frees.
    pub(super) fn outcome(&self, room: &Room, victims: Option<&[u32]>) -> (ClaimKind, Amounts) {
        let task = |&index: &usize| self.loads.get(room.agent)?.tasks.get(index);
        let Some(victims) = victims else {
            return (
                ClaimKind::Keep,
                room.tasks.iter().filter_map(task).map(|task| &task.amounts).sum(),
            );
        };
        let victims = victims.iter().filter_map(|&victim| task(room.tasks.get(victim as usize)?));
        let freed = victims.clone().map(|task| &task.amounts).sum();
        (ClaimKind::Preempt(victims.map(|task| task.id.clone()).collect()), freed)
    }

    /// Adds `claim`, in place of any that it supersedes, and returns its victims.
    pub(super) fn add_claim(&mut self, claim: &Claim) -> Vec<RunningTask> {
        self.claims.retain(|earlier| !claim.supersedes(earlier));
        self.claims.push(claim.clone());
        self.index_claims();
        let load = self.loads.iter_mut().find(|load| load.agent.id == claim.agent.id);
        let mut victims = Vec::new();
        for task in load.into_iter().flat_map(|load| &mut load.tasks) {
            if claim.victims().contains(&task.id) {
                task.is_leaving = true;
                victims.push(task.clone());
            }
        }
        victims
    }

    /// The agent at `position`, and what is free there for that offer's role.
    pub(super) fn at(&self, position: usize) -> Option<(&AgentLoad, &FreeResources)> {
        let &(agent, role) = self.by_position.get(position)?;
        let load = self.loads.get(agent)?;
        Some((load, load.free.get(role)?))
    }

    fn claims_on(&self, load: &AgentLoad) -> impl Iterator<Item = &Claim> {
        let indexes = self.claims_by_agent.get(&load.agent.id).into_iter().flatten();
        indexes.filter_map(|&index| self.claims.get(index))
    }

    fn index_claims(&mut self) {
        self.claims_by_agent.clear();
        for (index, claim) in self.claims.iter().enumerate() {
            self.claims_by_agent.entry(claim.agent.id.clone()).or_default().push(index);
        }
    }
}

/// Whether a task of `pending`, of this `size`, may have the room of `claim`. An agent that is only kept gives way to
/// the same job, to a higher priority in the same queue, and to a guarantee if its own task has none.
fn yields_to(
    claim: &Claim,
    pending: &PendingJob,
    size: &Amounts,
    accounts: &QueueAccounts<'_>,
) -> bool {
    let queue = pending.job.queue();
    if !claim.is_keep() {
        false
    } else if claim.queue == *queue {
        claim.job == pending.id || claim.priority < pending.job.priority
    } else {
        accounts.guarantees(queue, size) && !accounts.guarantees(&claim.queue, &claim.size)
    }
}
