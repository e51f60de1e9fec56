//! What the preemption stage decides: room that is kept for a waiting task, and the tasks that give way to it.

use std::fmt;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_mesos::proto::{FrameworkId, TaskId};
use haggle_model::{Amounts, JobId, JobName, QueueName, Timestamp};

/// Room on one agent that is kept for one waiting task. haggle's other jobs and the frameworks behind its
/// gateway do not get that room.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The waiting task's job.
    pub job: JobId,
    /// The name of that job.
    pub name: JobName,
    /// The queue of that job.
    pub queue: QueueName,
    /// The priority of that job.
    pub priority: f64,
    /// The agent that the room is on.
    pub agent: Arc<Agent>,
    /// How much room the task needs.
    pub size: Amounts,
    /// How the room comes about.
    pub kind: ClaimKind,
}

/// How the room of a [`Claim`] comes about.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimKind {
    /// Tasks are preempted. The list has those that have yet to end.
    Preempt(Vec<Victim>),
    /// The agent is kept while its tasks end by themselves.
    Keep,
}

/// A task that is being preempted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Victim {
    /// The task's id.
    pub task: TaskId,
    /// The task's framework behind the gateway, or `None` if the task is haggle's own.
    pub framework: Option<FrameworkId>,
    /// When the task was launched. A framework may use a task's id again.
    pub launched: Timestamp,
}

/// For whom a task has given way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreemptedFor {
    /// The job that got the room.
    pub job: JobName,
    /// The queue of that job.
    pub queue: QueueName,
    /// When that was decided.
    pub time: Timestamp,
}

/// A preemption that has just been decided, for the log and the metrics.
#[derive(Clone, Debug)]
pub struct Preemption {
    /// The task that gives way.
    pub task: TaskId,
    /// The name of the task's job or framework.
    pub job: JobName,
    /// The task's queue.
    pub queue: QueueName,
    /// The task's agent.
    pub agent: Arc<Agent>,
    /// For whom the task gives way.
    pub preempted_for: PreemptedFor,
}

impl Claim {
    /// The preempted tasks that have yet to end.
    pub fn victims(&self) -> &[Victim] {
        match &self.kind {
            ClaimKind::Preempt(victims) => victims,
            ClaimKind::Keep => &[],
        }
    }

    /// Whether this new claim ends an `earlier` one. A queue has one kept agent at a time, and a job needs none once
    /// tasks are preempted for it.
    pub(crate) fn supersedes(&self, earlier: &Self) -> bool {
        earlier.is_keep()
            && if self.is_keep() { earlier.queue == self.queue } else { earlier.job == self.job }
    }

    /// Whether the room is to come from tasks that end by themselves.
    pub fn is_keep(&self) -> bool {
        self.kind == ClaimKind::Keep
    }
}

impl fmt::Display for PreemptedFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "preempted for the job `{}` of the queue `{}`", self.job, self.queue)
    }
}
