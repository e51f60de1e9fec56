//! What a framework is running. A launch is on record before it is sent, so the ledger errs only
//! by counting too much, and the master's answers put that right.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Agent;
use haggle_mesos::proto::{AgentId, ExecutorId, FrameworkId, TaskId, TaskState};
use haggle_model::{Timestamp, Usage};

use super::GatewayChange;

pub(super) const QUESTION_INTERVAL: Duration = Duration::from_secs(15);
/// How many lost tasks and executors are remembered, in case they turn out to be running after all.
const MAX_LOST: usize = 4096;

/// A framework's charges, numbered in the order of their launches.
pub type Allocations = BTreeMap<u64, Allocation>;

/// A task, or an executor, that counts against its framework's caps.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// The task, unless this is an executor.
    pub task: Option<TaskId>,
    /// The executor that this is, or that runs it.
    pub executor: Option<ExecutorId>,
    /// Where it is.
    pub agent: Arc<Agent>,
    /// What it holds.
    pub usage: Usage,
    /// It has been given up, and does not count unless it is heard of again.
    pub lost: bool,
    /// Since when the master has called the task unreachable, if it still does.
    pub unreachable_since: Option<Timestamp>,
}

/// What a master has last said of a task, as far as that matters to the caps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Alive,
    /// Its agent cannot be reached, and it may well be running.
    Unreachable,
    /// The master has given it up, but it may still come back.
    Lost,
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

#[derive(Default)]
pub(super) struct UsageTracker {
    allocations: Allocations,
    tasks: HashMap<TaskId, u64>,
    executors: BTreeMap<AgentId, BTreeMap<ExecutorId, u64>>,
    lost: VecDeque<u64>,
    /// The unreachable tasks that still count, by the time since which they have been unreachable.
    unreachable: BTreeSet<(Timestamp, u64)>,
    unsaved: BTreeSet<u64>,
    next: u64,
    /// When the tasks that the master has not answered for are asked about again.
    pub(super) next_question: Option<Timestamp>,
}

impl UsageTracker {
    pub(super) fn new(allocations: Allocations) -> Self {
        let mut tracker = Self::default();
        allocations.into_iter().for_each(|(number, allocation)| tracker.insert(number, allocation));
        tracker
    }

    pub(super) fn add(&mut self, allocation: Allocation) {
        let earlier = match (&allocation.task, &allocation.executor) {
            (Some(task), _) => self.tasks.get(task).copied(),
            (None, Some(executor)) => self.find_executor(&allocation.agent.id, executor),
            (None, None) => None,
        };
        if let Some(number) = earlier {
            self.remove(number);
        }
        self.unsaved.insert(self.next);
        self.insert(self.next, allocation);
    }

    /// The phase of the task's last update, if the task is on record.
    pub(super) fn phase(&self, task: &TaskId) -> Option<Phase> {
        let allocation = self.allocations.get(self.tasks.get(task)?)?;
        Some(match (allocation.unreachable_since, allocation.lost) {
            (Some(_), _) => Phase::Unreachable,
            (None, true) => Phase::Lost,
            (None, false) => Phase::Alive,
        })
    }

    /// Notes that a task has entered another phase.
    pub(super) fn set_phase(&mut self, now: Timestamp, task: &TaskId, phase: Phase) {
        let Some(&number) = self.tasks.get(task) else { return };
        let Some(allocation) = self.allocations.get_mut(&number) else { return };
        self.unsaved.insert(number);
        if let Some(since) = allocation.unreachable_since.take() {
            self.unreachable.remove(&(since, number));
        }
        match phase {
            Phase::Ended => self.remove(number),
            Phase::Lost => self.set_lost(number, true),
            Phase::Unreachable => {
                allocation.unreachable_since = Some(now);
                if !allocation.lost {
                    self.unreachable.insert((now, number));
                }
            }
            Phase::Alive => {
                let (agent, executor) = (allocation.agent.id.clone(), allocation.executor.clone());
                self.set_lost(number, false);
                if let Some(executor) = executor.and_then(|id| self.find_executor(&agent, &id)) {
                    self.set_lost(executor, false);
                }
            }
        }
    }

    /// Since when the task that has been unreachable for longest, and still counts, has been so.
    pub(super) fn first_unreachable(&self) -> Option<Timestamp> {
        self.unreachable.first().map(|&(since, _)| since)
    }

    /// Stops counting the tasks that have been unreachable for `grace`, and the executors on their
    /// agents. Whether there were any.
    pub(super) fn give_up_unreachable(&mut self, now: Timestamp, grace: Duration) -> bool {
        let overdue = self.unreachable.iter().take_while(|&&(since, _)| since + grace <= now);
        let overdue: Vec<_> = overdue.copied().collect();
        for &(since, number) in &overdue {
            self.unreachable.remove(&(since, number));
            if let Some(agent) =
                self.allocations.get(&number).map(|allocation| allocation.agent.id.clone())
            {
                self.lose_executors(&agent);
            }
            self.set_lost(number, true);
        }
        !overdue.is_empty()
    }

    /// An executor has ended. Whether that frees anything.
    pub(super) fn end_executor(&mut self, agent: &AgentId, executor: &ExecutorId) -> bool {
        self.remove_executors(agent, |_, id| executor == id)
    }

    /// The master has lost `agent`, so its executors do not count until one of their tasks is heard
    /// of again. Whether there were any.
    pub(super) fn lose_executors(&mut self, agent: &AgentId) -> bool {
        let there = self.executors.get(agent).into_iter().flat_map(BTreeMap::values);
        let there: Vec<u64> = there.copied().collect();
        for &number in &there {
            self.set_lost(number, true);
        }
        !there.is_empty()
    }

    /// Stops counting the executor of a lost task, unless it runs another task that counts.
    pub(super) fn lose_executor_of(&mut self, task: &TaskId) {
        let Some(lost) = self.tasks.get(task).and_then(|number| self.allocations.get(number))
        else {
            return;
        };
        let Some(executor) = &lost.executor else { return };
        if let Some(number) = self.find_executor(&lost.agent.id, executor)
            && !self.has_tasks_in(&lost.agent.id, executor)
        {
            self.set_lost(number, true);
        }
    }

    /// Takes an offer's list of the executors that are `running` on `agent`. Those count, and the
    /// others are forgotten if they have no task. Whether that frees anything.
    pub(super) fn keep_executors(&mut self, agent: &AgentId, running: &[ExecutorId]) -> bool {
        for id in running {
            if let Some(number) = self.find_executor(agent, id) {
                self.set_lost(number, false);
            }
        }
        self.remove_executors(agent, |tracker, id| {
            !running.contains(id) && !tracker.has_tasks_in(agent, id)
        })
    }

    pub(super) fn has_task(&self, id: &TaskId) -> bool {
        self.tasks
            .get(id)
            .and_then(|number| self.allocations.get(number))
            .is_some_and(|it| !it.lost)
    }

    /// What this executor holds, if it counts.
    pub(super) fn executor(&self, agent: &AgentId, id: &ExecutorId) -> Option<Usage> {
        let allocation = self.allocations.get(&self.find_executor(agent, id)?)?;
        (!allocation.lost).then_some(allocation.usage)
    }

    /// Every task on record and its agent, those that no longer count included.
    pub(super) fn all_tasks(&self) -> impl Iterator<Item = (&TaskId, &AgentId)> {
        self.allocations
            .values()
            .filter_map(|allocation| Some((allocation.task.as_ref()?, &allocation.agent.id)))
    }

    pub(super) fn allocations(&self) -> &Allocations {
        &self.allocations
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = (&TaskId, &Arc<Agent>)> {
        self.live().filter_map(|allocation| Some((allocation.task.as_ref()?, &allocation.agent)))
    }

    pub(super) fn placements(&self) -> Vec<Arc<Agent>> {
        self.tasks().map(|(_, agent)| agent.clone()).collect()
    }

    pub(super) fn used(&self) -> Usage {
        self.live().map(|allocation| allocation.usage).sum()
    }

    pub(super) fn clear(&mut self) {
        self.unsaved.extend(mem::take(&mut self.allocations).into_keys());
    }

    pub(super) fn take_changes(&mut self, id: &FrameworkId) -> Vec<GatewayChange> {
        let change = |number| {
            GatewayChange::Allocation(id.clone(), number, self.allocations.get(&number).cloned())
        };
        mem::take(&mut self.unsaved).into_iter().map(change).collect()
    }

    fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values().filter(|allocation| !allocation.lost)
    }

    fn has_tasks_in(&self, agent: &AgentId, executor: &ExecutorId) -> bool {
        let mut tasks = self.live().filter(|allocation| allocation.task.is_some());
        tasks.any(|task| task.executor.as_ref() == Some(executor) && task.agent.id == *agent)
    }

    fn find_executor(&self, agent: &AgentId, id: &ExecutorId) -> Option<u64> {
        self.executors.get(agent)?.get(id).copied()
    }

    fn set_lost(&mut self, number: u64, lost: bool) {
        let Some(allocation) = self.allocations.get_mut(&number) else { return };
        if mem::replace(&mut allocation.lost, lost) == lost {
            return;
        }
        self.unsaved.insert(number);
        if !lost {
            self.lost.retain(|&other| other != number);
            return;
        }
        self.lost.push_back(number);
        if self.lost.len() > MAX_LOST
            && let Some(&oldest) = self.lost.front()
        {
            self.remove(oldest);
        }
    }

    fn insert(&mut self, number: u64, allocation: Allocation) {
        match (allocation.task.clone(), allocation.executor.clone()) {
            (Some(task), _) => _ = self.tasks.insert(task, number),
            (None, id) => self
                .executors
                .entry(allocation.agent.id.clone())
                .or_default()
                .extend(id.map(|id| (id, number))),
        }
        self.lost.extend(allocation.lost.then_some(number));
        if let (Some(since), false) = (allocation.unreachable_since, allocation.lost) {
            self.unreachable.insert((since, number));
        }
        self.allocations.insert(number, allocation);
        self.next = number + 1;
    }

    fn remove(&mut self, number: u64) {
        let Some(allocation) = self.allocations.remove(&number) else { return };
        self.unsaved.insert(number);
        if let Some(task) = &allocation.task {
            self.tasks.remove(task);
        } else if let Some(there) = self.executors.get_mut(&allocation.agent.id) {
            there.retain(|_, other| *other != number);
            if there.is_empty() {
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

    fn remove_executors(
        &mut self,
        agent: &AgentId,
        chosen: impl Fn(&Self, &ExecutorId) -> bool,
    ) -> bool {
        let Some((agent, there)) = self.executors.remove_entry(agent) else { return false };
        let (gone, kept): (BTreeMap<_, _>, BTreeMap<_, _>) =
            there.into_iter().partition(|(id, _)| chosen(self, id));
        self.executors.extend((!kept.is_empty()).then_some((agent, kept)));
        gone.values().for_each(|&number| self.remove(number));
        !gone.is_empty()
    }
}
