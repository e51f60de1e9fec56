//! The questions and answers of the `queue` and `preemption` stages.

use haggle_mesos::Text;

use crate::amounts::Amounts;
use crate::policy::{AgentHandle, JobHandle};
use crate::queue::{QueueName, QueueSpec};
use crate::time::Timestamp;

/// The cluster, and how the queues share it.
#[derive(Debug)]
pub struct SharingView<'a> {
    /// The time of the round.
    pub now: Timestamp,
    /// The resources that the policy is shown amounts of.
    pub resources: &'a [Text],
    /// What the agents have together.
    pub capacity: &'a Amounts,
    /// The queues. Jobs and tasks refer to them by index.
    pub queues: Vec<QueueView<'a>>,
    /// The sizes of tasks. Jobs and tasks refer to them by index.
    pub sizes: &'a [Amounts],
}

/// A queue, and what it has at present.
#[derive(Debug)]
pub struct QueueView<'a> {
    /// The queue's name.
    pub name: &'a QueueName,
    /// The queue's weight, guarantee and limit.
    pub spec: &'a QueueSpec,
    /// What the queue uses, with the room that is kept for it.
    pub used: Amounts,
    /// How many of the queue's tasks wait.
    pub waiting: u32,
}

/// A job that has tasks waiting.
#[derive(Clone, Copy, Debug)]
pub struct WaitingJob {
    /// The job.
    pub job: JobHandle,
    /// An index into [`SharingView::queues`].
    pub queue: u32,
    /// The job's priority.
    pub priority: f64,
    /// How many tasks wait.
    pub tasks: u32,
    /// An index into [`SharingView::sizes`].
    pub size: u32,
    /// Since when the longest-waiting task has been ready.
    pub since: Timestamp,
}

/// One waiting task, and where room could be made for it.
#[derive(Debug)]
pub struct RoomRequest {
    /// The task's job.
    pub job: WaitingJob,
    /// How many waiting jobs of the same queue come before this one.
    pub jobs_ahead: u32,
    /// The agents on which the task would fit, if their tasks ended.
    pub candidates: Vec<CandidateView>,
    /// The most tasks that the answer may name.
    pub most_victims: u32,
}

/// An agent on which room could be made.
#[derive(Debug)]
pub struct CandidateView {
    /// The agent.
    pub agent: AgentHandle,
    /// What is free or about to be, and is not kept for another task.
    pub free: Amounts,
    /// The tasks whose resources the waiting task could use.
    pub tasks: Vec<TaskView>,
    /// Whether the agent may be kept for the waiting task.
    pub may_keep: bool,
}

/// A task that has been launched and has not ended.
#[derive(Clone, Copy, Debug)]
pub struct TaskView {
    /// The task's job, or its framework.
    pub job: JobHandle,
    /// An index into [`SharingView::queues`], unless the task is in no queue.
    pub queue: Option<u32>,
    /// The priority of the task's job.
    pub priority: f64,
    /// An index into [`SharingView::sizes`].
    pub size: u32,
    /// When the task began to wait, as far as that is known.
    pub queued: Timestamp,
    /// When the task was launched.
    pub launched: Timestamp,
    /// Whether the task may be a victim.
    pub preemptible: bool,
}

/// What a preemption policy would do for a waiting task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoomAnswer {
    /// Nothing.
    Wait,
    /// Kill some tasks of one candidate.
    Preempt {
        /// An index into [`RoomRequest::candidates`].
        candidate: u32,
        /// Indexes into that candidate's tasks.
        victims: Vec<u32>,
    },
    /// Keep the candidate with this index for the task.
    Keep(u32),
}
