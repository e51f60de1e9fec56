//! What a framework is running, which counts against its caps and its queue.
//!
//! A launch is stored before it is sent. So after a crash the record can count too much but never
//! too little, and reconciliation then corrects it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Agent;
use haggle_mesos::proto::{
    AgentId, ExecutorId, ExecutorInfo, FrameworkId, Resource, TaskId, TaskInfo, TaskState,
};
use haggle_model::{Amounts, Reuse, Timestamp, Usage, impossible};

use super::GatewayChange;
use crate::claim::{PreemptedFor, Victim};

/// How many lost tasks and executors are remembered, in case they turn out to be running after all.
const MAX_LOST: usize = 4096;

/// A framework's tasks and executors, numbered in the order of their launches.
pub type Allocations = BTreeMap<u64, Allocation>;

/// A task or an executor that a framework has launched, and that is not known to have ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// The task's id, or `None` if this is an executor.
    pub task: Option<TaskId>,
    /// The executor's id. For a task, this is the executor that the launch named, if it named one.
    pub executor: Option<ExecutorId>,
    /// The agent that the task or executor is on.
    pub agent: Arc<Agent>,
    /// The resources that the task or executor holds.
    pub amounts: Amounts,
    /// Who can use those resources afterwards.
    pub reuse: Reuse,
    /// When the task or executor was launched.
    pub launched: Timestamp,
    /// For whom the task gives way, if haggle has preempted it.
    pub preempted_for: Option<Box<PreemptedFor>>,
    /// Whether the task or executor has been given up as lost. It then does not count against the
    /// caps, unless the master reports it again.
    pub lost: bool,
    /// Since when the master has called the task unreachable, if it still does.
    pub unreachable_since: Option<Timestamp>,
}

/// A task's state, as far as it matters to the caps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The task is starting, running or being killed.
    Alive,
    /// The task's agent cannot be reached, and the task may well be running.
    Unreachable,
    /// The master has given the task up, but it may still come back.
    Lost,
    /// The task has ended for good.
    Ended,
}

impl Phase {
    pub(super) fn of(state: TaskState) -> Self {
        use TaskState::*;
        match state {
            TaskStaging | TaskStarting | TaskRunning | TaskKilling => Self::Alive,
            TaskUnreachable => Self::Unreachable,
            TaskLost | TaskUnknown | TaskGoneByOperator => Self::Lost,
            TaskFinished | TaskFailed | TaskKilled | TaskError | TaskDropped | TaskGone => {
                Self::Ended
            }
        }
    }
}

/// A framework's [`Allocations`], with their indexes. An allocation *counts* unless it is lost.
#[derive(Default)]
pub(super) struct UsageTracker {
    allocations: Allocations,
    next_number: u64,
    /// The number of each task's allocation.
    tasks: HashMap<TaskId, u64>,
    /// The number of each executor's allocation, by agent.
    executors: BTreeMap<AgentId, BTreeMap<ExecutorId, u64>>,
    /// The numbers of the lost allocations, in the order in which they were lost.
    lost: VecDeque<u64>,
    /// The numbers of the unreachable tasks that still count, by when each became unreachable.
    unreachable: BTreeSet<(Timestamp, u64)>,
    /// The numbers of the allocations that have changed or gone since they were last stored.
    unsaved: BTreeSet<u64>,
}

impl Allocation {
    /// The task as a claim names it, if this is a task of `framework` and not an executor.
    pub(crate) fn as_victim(&self, framework: &FrameworkId) -> Option<Victim> {
        Some(Victim {
            task: self.task.clone()?,
            framework: Some(framework.clone()),
            launched: self.launched,
        })
    }
}

impl UsageTracker {
    pub(super) fn new(stored: Allocations) -> Self {
        let mut tracker = Self::default();
        for (number, allocation) in stored {
            tracker.index(number, allocation);
        }
        tracker
    }

    pub(super) fn allocations(&self) -> &Allocations {
        &self.allocations
    }

    /// The sum of the resources that count against the caps.
    pub(super) fn used(&self) -> Usage {
        self.counted().map(|allocation| allocation.amounts.usage()).sum()
    }

    /// The tasks that count, the oldest first.
    pub(super) fn counted_tasks(&self) -> impl Iterator<Item = &Allocation> {
        self.counted().filter(|allocation| allocation.task.is_some())
    }

    /// The agent of each task that counts, the oldest task first.
    pub(super) fn placements(&self) -> Vec<Arc<Agent>> {
        self.counted_tasks().map(|task| task.agent.clone()).collect()
    }

    /// Every task on record with its agent, including the lost tasks.
    pub(super) fn all_tasks(&self) -> impl Iterator<Item = (&TaskId, &AgentId)> {
        self.allocations
            .values()
            .filter_map(|allocation| Some((allocation.task.as_ref()?, &allocation.agent.id)))
    }

    /// Whether a task with this id is on record and counts.
    pub(super) fn counts_task(&self, id: &TaskId) -> bool {
        self.task(id).is_some_and(|task| !task.lost)
    }

    /// The phase of a task's last update, if the task is on record.
    pub(super) fn phase(&self, id: &TaskId) -> Option<Phase> {
        let task = self.task(id)?;
        if task.unreachable_since.is_some() {
            Some(Phase::Unreachable)
        } else if task.lost {
            Some(Phase::Lost)
        } else {
            Some(Phase::Alive)
        }
    }

    /// The resources that an executor holds, if it is on record and counts.
    pub(super) fn executor_usage(&self, agent: &AgentId, id: &ExecutorId) -> Option<Usage> {
        let executor = self.allocations.get(&self.executor_number(agent, id)?)?;
        (!executor.lost).then_some(executor.amounts.usage())
    }

    /// The earliest time at which a task that still counts became unreachable.
    pub(super) fn first_unreachable(&self) -> Option<Timestamp> {
        self.unreachable.first().map(|&(since, _)| since)
    }

    /// Records a task that is being launched on `agent`, and its executor unless that counts
    /// already.
    pub(super) fn record_launch(
        &mut self,
        now: Timestamp,
        agent: &Arc<Agent>,
        task: &TaskInfo,
        executor: Option<&ExecutorInfo>,
    ) {
        let allocation = |task: Option<TaskId>, resources: &[Resource]| Allocation {
            task,
            executor: executor.map(|executor| executor.executor_id.clone()),
            agent: agent.clone(),
            amounts: Amounts::of(resources),
            reuse: Reuse::of(resources),
            launched: now,
            preempted_for: None,
            lost: false,
            unreachable_since: None,
        };
        if let Some(executor) = executor
            && self.executor_usage(&agent.id, &executor.executor_id).is_none()
        {
            let same_id = self.executor_number(&agent.id, &executor.executor_id);
            self.add(allocation(None, &executor.resources), same_id);
        }
        let same_id = self.tasks.get(&task.task_id).copied();
        self.add(allocation(Some(task.task_id.clone()), &task.resources), same_id);
    }

    /// Marks the task that `victim` names as preempted. Returns false if it is not on record, or was marked already.
    pub(super) fn mark_preempted(&mut self, victim: &Victim, preempted_for: &PreemptedFor) -> bool {
        let Some(&number) = self.tasks.get(&victim.task) else { return false };
        let Some(task) = self.allocations.get_mut(&number) else { return false };
        if task.launched != victim.launched || task.preempted_for.is_some() {
            return false;
        }
        task.preempted_for = Some(Box::new(preempted_for.clone()));
        self.unsaved.insert(number);
        true
    }

    /// Notes that a task has entered another phase. A task that is not on record is ignored.
    pub(super) fn set_phase(&mut self, now: Timestamp, id: &TaskId, phase: Phase) {
        let Some(&number) = self.tasks.get(id) else { return };
        let Some(task) = self.allocations.get_mut(&number) else {
            return impossible!("task {id} is in the index, and has no allocation");
        };
        self.unsaved.insert(number);
        if let Some(since) = task.unreachable_since.take() {
            self.unreachable.remove(&(since, number));
        }
        match phase {
            Phase::Ended => self.remove(number),
            Phase::Lost => self.mark_lost(number),
            Phase::Unreachable => {
                task.unreachable_since = Some(now);
                if !task.lost {
                    self.unreachable.insert((now, number));
                }
            }
            Phase::Alive => {
                let agent = task.agent.id.clone();
                let executor = task.executor.clone();
                self.mark_found(number);
                if let Some(executor) = executor.and_then(|id| self.executor_number(&agent, &id)) {
                    self.mark_found(executor);
                }
            }
        }
    }

    /// Stops counting the tasks that have been unreachable for `grace`, and the executors on their
    /// agents. Returns whether there were any such tasks.
    pub(super) fn give_up_unreachable(&mut self, now: Timestamp, grace: Duration) -> bool {
        let mut has_given_up = false;
        while let Some(&(since, number)) = self.unreachable.first()
            && since + grace <= now
        {
            self.unreachable.pop_first();
            if let Some(task) = self.allocations.get(&number) {
                let agent = task.agent.id.clone();
                self.lose_executors(&agent);
            }
            self.mark_lost(number);
            has_given_up = true;
        }
        has_given_up
    }

    /// Removes an executor that has ended. Returns whether it was on record.
    pub(super) fn end_executor(&mut self, agent: &AgentId, id: &ExecutorId) -> bool {
        let Some(number) = self.executor_number(agent, id) else { return false };
        self.remove(number);
        true
    }

    /// Stops counting the executors on an agent that the master has lost, each until one of its
    /// tasks is reported again. Returns whether the agent had any executors.
    pub(super) fn lose_executors(&mut self, agent: &AgentId) -> bool {
        let numbers: Vec<u64> = self.executors_on(agent).map(|(_, number)| number).collect();
        for &number in &numbers {
            self.mark_lost(number);
        }
        !numbers.is_empty()
    }

    /// Stops counting the executor of a lost task, unless it runs another task that counts.
    pub(super) fn lose_executor_of(&mut self, id: &TaskId) {
        if let Some(task) = self.task(id)
            && let Some(executor) = &task.executor
            && let Some(number) = self.executor_number(&task.agent.id, executor)
            && !self.has_counted_tasks(&task.agent.id, executor)
        {
            self.mark_lost(number);
        }
    }

    /// Takes an offer's list of the executors that are `running` on `agent`. A listed executor
    /// counts, even if it was lost. An unlisted one is removed, unless it has a task that counts.
    /// Returns whether any was removed.
    pub(super) fn sync_executors(&mut self, agent: &AgentId, running: &[ExecutorId]) -> bool {
        for id in running {
            if let Some(number) = self.executor_number(agent, id) {
                self.mark_found(number);
            }
        }
        let mut ended = Vec::new();
        for (id, number) in self.executors_on(agent) {
            if !running.contains(id) && !self.has_counted_tasks(agent, id) {
                ended.push(number);
            }
        }
        for &number in &ended {
            self.remove(number);
        }
        !ended.is_empty()
    }

    /// The changes to store for the allocations that have changed since this was last called.
    pub(super) fn take_changes(&mut self, framework: &FrameworkId) -> Vec<GatewayChange> {
        let mut changes = Vec::new();
        for number in mem::take(&mut self.unsaved) {
            let allocation = self.allocations.get(&number).cloned();
            changes.push(GatewayChange::Allocation(framework.clone(), number, allocation));
        }
        changes
    }

    /// The changes that remove all of the framework's allocations from the store.
    pub(super) fn into_removals(self, framework: &FrameworkId) -> Vec<GatewayChange> {
        let mut numbers = self.unsaved;
        numbers.extend(self.allocations.into_keys());
        let removal = |number| GatewayChange::Allocation(framework.clone(), number, None);
        numbers.into_iter().map(removal).collect()
    }

    fn counted(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values().filter(|allocation| !allocation.lost)
    }

    fn task(&self, id: &TaskId) -> Option<&Allocation> {
        self.allocations.get(self.tasks.get(id)?)
    }

    fn executor_number(&self, agent: &AgentId, id: &ExecutorId) -> Option<u64> {
        self.executors.get(agent)?.get(id).copied()
    }

    /// The executors on record for `agent`, each with the number of its allocation.
    fn executors_on(&self, agent: &AgentId) -> impl Iterator<Item = (&ExecutorId, u64)> {
        self.executors.get(agent).into_iter().flatten().map(|(id, &number)| (id, number))
    }

    /// Whether an executor runs any task that counts.
    fn has_counted_tasks(&self, agent: &AgentId, executor: &ExecutorId) -> bool {
        self.counted_tasks()
            .any(|task| task.executor.as_ref() == Some(executor) && task.agent.id == *agent)
    }

    /// Stops counting an allocation. If too many are lost, the one that was lost first is removed.
    fn mark_lost(&mut self, number: u64) {
        let Some(allocation) = self.allocations.get_mut(&number) else { return };
        if allocation.lost {
            return;
        }
        allocation.lost = true;
        self.unsaved.insert(number);
        self.lost.push_back(number);
        if self.lost.len() > MAX_LOST
            && let Some(&oldest) = self.lost.front()
        {
            self.remove(oldest);
        }
    }

    /// Counts an allocation again, if it was lost.
    fn mark_found(&mut self, number: u64) {
        if let Some(allocation) = self.allocations.get_mut(&number)
            && allocation.lost
        {
            allocation.lost = false;
            self.unsaved.insert(number);
            self.lost.retain(|&other| other != number);
        }
    }

    /// Adds an allocation under the next number. `replaced` is the number of an earlier allocation
    /// for the same task or executor id, which is removed.
    fn add(&mut self, allocation: Allocation, replaced: Option<u64>) {
        if let Some(number) = replaced {
            self.remove(number);
        }
        self.unsaved.insert(self.next_number);
        self.index(self.next_number, allocation);
    }

    /// Puts an allocation on record and in the indexes. `number` must be the highest so far.
    fn index(&mut self, number: u64, allocation: Allocation) {
        if let Some(task) = &allocation.task {
            self.tasks.insert(task.clone(), number);
        } else if let Some(executor) = &allocation.executor {
            let on_agent = self.executors.entry(allocation.agent.id.clone()).or_default();
            on_agent.insert(executor.clone(), number);
        }
        if allocation.lost {
            self.lost.push_back(number);
        } else if let Some(since) = allocation.unreachable_since {
            self.unreachable.insert((since, number));
        }
        self.allocations.insert(number, allocation);
        self.next_number = number + 1;
    }

    fn remove(&mut self, number: u64) {
        let Some(allocation) = self.allocations.remove(&number) else { return };
        self.unsaved.insert(number);
        if let Some(task) = &allocation.task {
            self.tasks.remove(task);
        } else if let Some(on_agent) = self.executors.get_mut(&allocation.agent.id) {
            on_agent.retain(|_, other| *other != number);
            if on_agent.is_empty() {
                self.executors.remove(&allocation.agent.id);
            }
        }
        if let Some(since) = allocation.unreachable_since {
            self.unreachable.remove(&(since, number));
        }
        if allocation.lost {
            self.lost.retain(|&other| other != number);
        }
    }
}
