//! Jobs, their attempts, and why they wait.

use haggle_model::{
    AttemptState, Counts, JobKind, JobState, Options, ReasonCount, Restart, TaskCounts,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::queues::{PreemptedForView, QueueWait};
use crate::resources::ResourceView;
use crate::rollouts::RolloutView;
use crate::schema;
use crate::volumes::VolumeView;

/// A job, as it appears in a list.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobSummary {
    /// The job's name.
    pub name: String,
    /// The name of the token that the job was submitted with, if there was one.
    #[serde(default)]
    #[schema(required)]
    pub owner: Option<String>,
    /// The name that the job's tasks have in Mesos.
    pub task_name: String,
    /// Where the job came from: `job`, or `spark-driver` for a submission to the Spark REST port.
    #[schema(value_type = String)]
    pub kind: JobKind,
    /// The job's state in one word.
    #[schema(value_type = schema::JobState)]
    pub state: JobState,
    /// The job's queue.
    #[serde(default)]
    #[schema(required)]
    pub queue: String,
    /// Whether the job's tasks may be preempted.
    #[serde(default)]
    #[schema(required)]
    pub preemptible: bool,
    /// The job's priority. Jobs with a higher one are placed first.
    pub priority: f64,
    /// How many instances the job should have.
    pub instances: u32,
    /// How many of the job's instances are in each state.
    #[schema(value_type = schema::Counts)]
    pub counts: Counts,
    /// The tasks that `counts` has as running, by their condition.
    #[serde(default)]
    #[schema(required, value_type = schema::TaskCounts)]
    pub tasks: TaskCounts,
    /// Whether all of the job's instances are meant to run at all times: its `restart` is `always`, and it has no cap.
    #[serde(default)]
    #[schema(required)]
    pub is_service: bool,
    /// The number of the job's present version, from 1.
    #[serde(default)]
    #[schema(required)]
    pub version: u32,
    /// The number of the version that a rollback would return to.
    #[serde(default)]
    #[schema(required)]
    pub rollback_version: Option<u32>,
    /// The job's latest rollout, if it has had one.
    #[serde(default)]
    #[schema(required)]
    pub rollout: Option<RolloutView>,
    /// The worst thing that is wrong with the job, in words. Waiting for an offer does not count.
    #[serde(default)]
    #[schema(required)]
    pub problem: Option<String>,
    /// When the job was submitted, in RFC 3339.
    #[schema(format = DateTime)]
    pub submitted: String,
    /// When the job ended, in RFC 3339.
    #[serde(default)]
    #[schema(required, format = DateTime)]
    pub ended: Option<String>,
    /// Why the job waits: each reason, with the agents that it rules out.
    #[schema(value_type = Vec<schema::Step>)]
    pub why: Vec<ReasonCount>,
}

/// A job, with its needs and its attempts.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobDetails {
    /// What a list shows of the job.
    #[serde(flatten)]
    pub summary: JobSummary,
    /// What each of the job's tasks needs.
    pub needs: Vec<ResourceView>,
    /// The role that the job must run in, if it names one.
    #[schema(required)]
    pub role: Option<String>,
    /// Whether the job may run outside the master's region.
    #[serde(default)]
    #[schema(required)]
    pub any_region: bool,
    /// When a task that has ended is run again.
    #[schema(value_type = schema::Restart)]
    pub restart: Restart,
    /// How many times an instance is run again after a failure, if there is a limit.
    #[serde(default)]
    #[schema(required)]
    pub max_retries: Option<u32>,
    /// When the job is stopped unless it has ended, in RFC 3339.
    #[serde(default)]
    #[schema(required, format = DateTime)]
    pub deadline: Option<String>,
    /// The user that the job names for its tasks.
    #[serde(default)]
    #[schema(required)]
    pub user: Option<String>,
    /// The image of the job's container.
    #[serde(default)]
    #[schema(required)]
    pub image: Option<String>,
    /// The job's health check, in words.
    #[serde(default)]
    #[schema(required)]
    pub health_description: Option<String>,
    /// The keys that the job gives to the policies, with secrets masked.
    #[schema(value_type = Object)]
    pub policy: Options,
    /// The persistent volumes that deleting the job would destroy.
    #[serde(default)]
    pub volumes: Vec<VolumeView>,
    /// The attempts of all of the job's instances. At most 10,000 are listed.
    pub attempts: Vec<AttemptView>,
    /// How many attempts are on record, including those that `attempts` has no room for.
    pub attempts_on_record: usize,
}

/// One try at running an instance of a job. Each attempt is one Mesos task.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptView {
    /// The instance's number, from 0.
    pub instance: u32,
    /// The attempt's number within its instance, from 0.
    pub attempt: u32,
    /// The number of the job's version that the task runs.
    #[serde(default)]
    #[schema(required)]
    pub version: u32,
    /// The task's id.
    pub task_id: String,
    /// What haggle knows of the attempt, such as `running` or `lost`.
    #[schema(value_type = String)]
    pub state: AttemptState,
    /// Whether the task's last health check passed, if it has had one.
    #[serde(default)]
    #[schema(required)]
    pub healthy: Option<bool>,
    /// The task's state as Mesos last reported it, such as `TASK_RUNNING`.
    #[schema(required)]
    pub mesos_state: Option<String>,
    /// Why the task was killed, or else the message that came with its state.
    #[schema(required)]
    pub message: Option<String>,
    /// For whom the task has given way, if haggle has preempted it.
    #[serde(default)]
    #[schema(required)]
    pub preempted_for: Option<PreemptedForView>,
    /// The id of the agent that the task was launched on.
    pub agent_id: String,
    /// The hostname of the agent that the task was launched on.
    pub hostname: String,
    /// The role that the task's resources are allocated to.
    #[schema(required)]
    pub role: Option<String>,
    /// The ports that the task was given.
    pub ports: Vec<u64>,
    /// When the task was launched, in RFC 3339.
    #[schema(format = DateTime)]
    pub launched: String,
    /// When the attempt ended, in RFC 3339.
    #[schema(required, format = DateTime)]
    pub ended: Option<String>,
    /// The page of the master's web interface that shows the task's sandbox.
    #[schema(required)]
    pub sandbox: Option<String>,
}

/// The response to a submission.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    /// The new job.
    #[serde(flatten)]
    pub job: JobSummary,
    /// The volumes that an earlier job of the same name left behind.
    #[serde(default)]
    pub inherited_volumes: Vec<VolumeView>,
}

/// A request to change how many instances a job has.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// How many instances the job should have.
    #[serde(deserialize_with = "haggle_input::whole::whole_number")]
    pub instances: u32,
}

/// The query of a request to delete a job. A misspelt key is refused, since ignoring it could
/// destroy data.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteOptions {
    /// Keep the job's volumes, for the next job of the same name.
    #[param(default = false)]
    pub keep_volumes: bool,
}

/// The response to a request to delete a job.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Deletion {
    /// The job's name.
    #[schema(required)]
    pub deleted: String,
    /// The volumes that are destroyed with the job.
    #[schema(required)]
    pub destroyed_volumes: Vec<VolumeView>,
    /// The volumes that are kept for the next job of the same name.
    #[schema(required)]
    pub kept_volumes: Vec<VolumeView>,
}

/// Why a job waits, or which offers a framework behind the gateway is shown.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// The answer in a sentence or two.
    pub summary: String,
    /// The reasons. Each agent is counted under the first reason that rules it out.
    #[schema(value_type = Vec<schema::Step>)]
    pub steps: Vec<ReasonCount>,
    /// For a job that lacks room in a shared cluster, what its queue has to do with that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing: Option<QueueWait>,
    /// When the first refusal of one of the agents' offers expires, in RFC 3339. The master may
    /// then make that offer again.
    #[schema(required, format = DateTime)]
    pub next_expiry: Option<String>,
}
