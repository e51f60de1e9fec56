//! What a framework is running. A launch is on record before it is sent, so the ledger errs only
//! by counting too much, and the master's answers put that right.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Agent;
use haggle_mesos::proto::{AgentId, ExecutorId, FrameworkId, TaskId, TaskState, TaskStatus};
use serde::{Deserialize, Serialize};

use crate::{Change, Timestamp, Usage};

pub(super) const QUESTION_INTERVAL: Duration = Duration::from_secs(15);
/// How many lost tasks are remembered, in case they turn out to be running after all.
const MAX_LOST: usize = 4096;

/// A framework's charges, numbered in the order of their launches.
pub type Charges = BTreeMap<u64, Charge>;

/// A task, or an executor, that counts against its framework's caps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The task, unless this is an executor.
    pub task: Option<TaskId>,
    /// The executor that this is, or that runs it.
    pub executor: Option<ExecutorId>,
    /// Where it is.
    pub agent: Arc<Agent>,
    /// What it holds.
    pub usage: Usage,
    /// The master has given it up, and it does not count unless it is heard of again.
    pub lost: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    charges: Charges,
    tasks: HashMap<TaskId, u64>,
    executors: BTreeMap<AgentId, BTreeMap<ExecutorId, u64>>,
    lost: VecDeque<u64>,
    unsaved: BTreeSet<u64>,
    next: u64,
    /// When the tasks that the master has not answered for are asked about again.
    pub(super) next_question: Option<Timestamp>,
}

impl Ledger {
    pub(super) fn new(charges: Charges) -> Self {
        let mut ledger = Self::default();
        charges.into_iter().for_each(|(number, charge)| ledger.insert(number, charge));
        ledger
    }

    pub(super) fn add(&mut self, charge: Charge) {
        let earlier = charge.task.as_ref().and_then(|task| self.tasks.get(task));
        earlier.copied().into_iter().for_each(|number| self.remove(number));
        self.unsaved.insert(self.next);
        self.insert(self.next, charge);
    }

    /// Whether the update frees anything.
    pub(super) fn update(&mut self, status: &TaskStatus) -> bool {
        use TaskState::{TaskGoneByOperator, TaskLost, TaskUnknown};
        let Some(&number) = self.tasks.get(&status.task_id) else { return false };
        let Some(charge) = self.charges.get_mut(&number) else { return false };
        let (counted, ended) = (!charge.lost, has_ended(status.state()));
        if ended && !matches!(status.state(), TaskLost | TaskUnknown | TaskGoneByOperator) {
            self.remove(number);
        } else if mem::replace(&mut charge.lost, ended) != ended {
            self.unsaved.insert(number);
            self.lost.retain(|&other| other != number);
            self.lost.extend(ended.then_some(number));
            self.lost
                .front()
                .copied()
                .filter(|_| self.lost.len() > MAX_LOST)
                .into_iter()
                .for_each(|it| self.remove(it));
        }
        counted && ended
    }

    /// One of an agent's executors has ended, or all of them. Whether that frees anything.
    pub(super) fn end_executors(&mut self, agent: &AgentId, executor: Option<&ExecutorId>) -> bool {
        self.remove_executors(agent, |_, id| executor.is_none_or(|executor| executor == id))
    }

    /// Forgets the executors on `agent` that have no task, and that an offer does not list as
    /// `running`. Whether that frees anything.
    pub(super) fn keep_executors(&mut self, agent: &AgentId, running: &[ExecutorId]) -> bool {
        self.remove_executors(agent, |ledger, id| {
            let runs = |it: &Charge| {
                it.task.is_some() && it.executor.as_ref() == Some(id) && it.agent.id == *agent
            };
            !running.contains(id) && !ledger.live().any(runs)
        })
    }

    pub(super) fn has_task(&self, id: &TaskId) -> bool {
        self.tasks.get(id).and_then(|number| self.charges.get(number)).is_some_and(|it| !it.lost)
    }

    /// What this executor holds, if it is on record.
    pub(super) fn executor(&self, agent: &AgentId, id: &ExecutorId) -> Option<Usage> {
        Some(self.charges.get(self.executors.get(agent)?.get(id)?)?.usage)
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = (&TaskId, &Arc<Agent>)> {
        self.live().filter_map(|charge| Some((charge.task.as_ref()?, &charge.agent)))
    }

    pub(super) fn placements(&self) -> Vec<Arc<Agent>> {
        self.tasks().map(|(_, agent)| agent.clone()).collect()
    }

    pub(super) fn used(&self) -> Usage {
        self.live().map(|charge| charge.usage).sum()
    }

    pub(super) fn clear(&mut self) {
        self.unsaved.extend(mem::take(&mut self.charges).into_keys());
    }

    pub(super) fn take_changes(&mut self, id: &FrameworkId) -> Vec<Change> {
        let change =
            |number| Change::Charge(id.clone(), number, self.charges.get(&number).cloned());
        mem::take(&mut self.unsaved).into_iter().map(change).collect()
    }

    fn live(&self) -> impl Iterator<Item = &Charge> {
        self.charges.values().filter(|charge| !charge.lost)
    }

    fn insert(&mut self, number: u64, charge: Charge) {
        match (charge.task.clone(), charge.executor.clone()) {
            (Some(task), _) => _ = self.tasks.insert(task, number),
            (None, id) => self
                .executors
                .entry(charge.agent.id.clone())
                .or_default()
                .extend(id.map(|id| (id, number))),
        }
        self.lost.extend(charge.lost.then_some(number));
        self.charges.insert(number, charge);
        self.next = number + 1;
    }

    fn remove(&mut self, number: u64) {
        let Some(charge) = self.charges.remove(&number) else { return };
        self.unsaved.insert(number);
        charge.task.iter().for_each(|task| _ = self.tasks.remove(task));
        if charge.lost {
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

/// An unreachable task may well be running, so it has not.
pub(super) fn has_ended(state: TaskState) -> bool {
    use TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting, TaskUnreachable};
    !matches!(state, TaskStaging | TaskStarting | TaskRunning | TaskKilling | TaskUnreachable)
}
