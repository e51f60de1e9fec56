//! What happened to jobs and tasks, as a recording holds it.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine as engine;
use haggle_mesos::proto::{AgentId, TaskId};
use haggle_model::{JobId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::job::JobSpec;
use crate::resources::Usage;
use crate::state::AttemptState;

/// The recorded form of the engine's [`Activity`](engine::Activity). A job in it has no command, no
/// environment and no secrets.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Activity(Event);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Job { id: JobId, job: Box<JobSpec>, submitted: Timestamp, ended_instances: u32 },
    JobKilled(JobId),
    JobDeleted { job: JobId, had_ended: bool },
    TaskStarted { task: TaskRef, launched: Timestamp, wait_millis: u64 },
    TaskRunning(TaskRef),
    TaskPreempted(TaskRef),
    TaskEnded { task: TaskRef, launched: Timestamp, state: AttemptState, kill_requested: bool },
    GatewayUsage { agent: AgentId, usage: Usage },
}

#[derive(Serialize, Deserialize)]
struct TaskRef {
    id: TaskId,
    job: JobId,
    instance: u32,
}

impl From<engine::Activity> for Activity {
    fn from(activity: engine::Activity) -> Self {
        Self(match activity {
            engine::Activity::Job { id, job, submitted, ended_instances } => {
                let job = Box::new(Arc::new(job.masked()).into());
                Event::Job { id, job, submitted, ended_instances }
            }
            engine::Activity::JobKilled(id) => Event::JobKilled(id),
            engine::Activity::JobDeleted { job, had_ended } => Event::JobDeleted { job, had_ended },
            engine::Activity::TaskStarted { task, launched, wait } => Event::TaskStarted {
                task: task.into(),
                launched,
                wait_millis: wait.as_millis() as u64,
            },
            engine::Activity::TaskRunning(task) => Event::TaskRunning(task.into()),
            engine::Activity::TaskPreempted(task) => Event::TaskPreempted(task.into()),
            engine::Activity::TaskEnded { task, launched, state, kill_requested } => {
                Event::TaskEnded {
                    task: task.into(),
                    launched,
                    state: state.into(),
                    kill_requested,
                }
            }
            engine::Activity::GatewayUsage { agent, usage } => {
                Event::GatewayUsage { agent, usage: usage.into() }
            }
        })
    }
}

impl From<Activity> for engine::Activity {
    fn from(Activity(event): Activity) -> Self {
        match event {
            Event::Job { id, job, submitted, ended_instances } => {
                Self::Job { id, job: (*job).into(), submitted, ended_instances }
            }
            Event::JobKilled(id) => Self::JobKilled(id),
            Event::JobDeleted { job, had_ended } => Self::JobDeleted { job, had_ended },
            Event::TaskStarted { task, launched, wait_millis } => Self::TaskStarted {
                task: task.into(),
                launched,
                wait: Duration::from_millis(wait_millis),
            },
            Event::TaskRunning(task) => Self::TaskRunning(task.into()),
            Event::TaskPreempted(task) => Self::TaskPreempted(task.into()),
            Event::TaskEnded { task, launched, state, kill_requested } => {
                Self::TaskEnded { task: task.into(), launched, state: state.into(), kill_requested }
            }
            Event::GatewayUsage { agent, usage } => {
                Self::GatewayUsage { agent, usage: usage.into() }
            }
        }
    }
}

impl From<engine::TaskRef> for TaskRef {
    fn from(task: engine::TaskRef) -> Self {
        Self { id: task.id, job: task.job, instance: task.instance }
    }
}

impl From<TaskRef> for engine::TaskRef {
    fn from(task: TaskRef) -> Self {
        Self { id: task.id, job: task.job, instance: task.instance }
    }
}

/// The start of a restatement of all that has not ended. The restatement itself is the activity that
/// follows with the same time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The roles that haggle subscribes with.
    pub roles: Vec<String>,
    /// The master's region, if it has one and haggle has subscribed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub master_region: Option<Arc<str>>,
    /// Whether some activity has gone unrecorded since the last checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_gap: bool,
}
