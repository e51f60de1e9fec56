//! What happens to jobs and their tasks, for metrics, recordings and forecasts.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::{AgentId, TaskId};
use haggle_model::{AttemptState, JobId, JobSpec, Timestamp, Usage};

/// Something that has happened to a job, a task or an agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    /// A job has been submitted or scaled. In a [checkpoint](crate::Scheduler::checkpoint), the job has
    /// neither ended nor been stopped.
    Job {
        /// The job's id.
        id: JobId,
        /// The job, with its present number of instances.
        job: Arc<JobSpec>,
        /// When the job was submitted.
        submitted: Timestamp,
        /// How many of the job's instances have ended, and will not run again.
        ended_instances: u32,
    },
    /// A user has killed a job.
    JobKilled(JobId),
    /// A job has been deleted.
    JobDeleted {
        /// The job's id.
        job: JobId,
        /// Whether the job had ended or been killed before.
        had_ended: bool,
    },
    /// Mesos has reported a task as running for the first time.
    TaskStarted {
        /// The task.
        task: TaskRef,
        /// When haggle launched the task.
        launched: Timestamp,
        /// How long ago the task's instance became ready to run.
        wait: Duration,
    },
    /// In a checkpoint, a task that started earlier has not ended.
    TaskRunning(TaskRef),
    /// haggle has decided to preempt a task. Its end is reported like any other.
    TaskPreempted(TaskRef),
    /// A task has ended, whether or not it ever started.
    TaskEnded {
        /// The task.
        task: TaskRef,
        /// When haggle launched the task.
        launched: Timestamp,
        /// How the task ended.
        state: AttemptState,
        /// Whether haggle had asked Mesos to kill the task.
        kill_requested: bool,
    },
    /// What the frameworks behind the gateway use of an agent has changed.
    GatewayUsage {
        /// The agent.
        agent: AgentId,
        /// What all of their tasks and executors use there now.
        usage: Usage,
    },
}

/// Says which task an [`Activity`] is about.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskRef {
    /// The task's id.
    pub id: TaskId,
    /// The task's job.
    pub job: JobId,
    /// The number of the job's instance that the task runs.
    pub instance: u32,
}
