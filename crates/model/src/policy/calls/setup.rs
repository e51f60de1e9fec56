//! What a policy is told about a job or an agent, and what it says that its answers depend on.

use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_resources::Scalar;

use crate::caps::Caps;
use crate::cluster::RunningJob;
use crate::holding::Quantities;
use crate::job::{Identity, JobKind};
use crate::need::Need;
use crate::policy::{AgentProjection, Count, JobField};
use crate::queue::QueueName;
use crate::time::Timestamp;

/// What a policy's answers depend on. The policy is shown nothing else, and one answer is reused for
/// all questions that agree on these things.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// The parts of an agent that the policy sees.
    pub projection: AgentProjection,
    /// The scalar resources whose free amounts a constraint needs.
    pub resources: Vec<String>,
    /// Whether a constraint needs the list of where the job's tasks are.
    pub placements: bool,
    /// The counts of the job's tasks that a constraint needs.
    pub counts: Vec<Count>,
    /// Whether a constraint's scores count.
    pub scores: bool,
    /// Whether each instance of the job runs only on a holding of its own.
    pub tenancy: bool,
    /// The volume of each instance's holding, if `tenancy` is set.
    pub volume: Option<Volume>,
    /// Whether the policy needs to know since when the job has waited.
    pub waiting: bool,
    /// Whether a decline or reservation policy needs the time.
    pub time: bool,
    /// Whether the policy needs its data file.
    pub data: bool,
    /// The fields of the job that the policy needs, if its manifest has them
    /// [on request](crate::policy::Manifest::job_fields_on_request).
    pub job_fields: Vec<JobField>,
}

/// A persistent volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// The volume's size in MiB.
    pub size: Scalar,
    /// Where a task finds the volume, relative to its sandbox.
    pub container_path: String,
}

/// As much of a job as one policy sees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct JobView {
    /// Where the job came from.
    pub kind: JobKind,
    /// Those of the job's keys that the policy's manifest lists, as a JSON object.
    pub options: String,
    /// The job's name, if the manifest asks for it.
    pub name: Option<String>,
    /// What the job wants, if the manifest asks for it.
    pub demand: Option<DemandView>,
    /// The job's owner, if the manifest asks for it.
    pub owner: Option<Arc<str>>,
    /// The job's queue, if the manifest asks for it.
    pub queue: Option<QueueName>,
    /// Whether the job's tasks may be preempted. It is false unless the manifest asks for the field `queue`.
    pub preemptible: bool,
    /// The user that the job names, if the manifest asks for it.
    pub user: Option<String>,
    /// The job's image, if the manifest asks for it.
    pub image: Option<String>,
    /// The job's labels with secrets masked, if the manifest asks for them.
    pub labels: Vec<(String, String)>,
    /// How many instances the job is to have, if the manifest asks for that.
    pub instances: Option<u32>,
    /// The [most that one task can take](crate::JobSpec::largest_task), if the manifest asks for that.
    pub max: Quantities,
    /// Since when the job has waited, if the policy's interest asks for that.
    pub waiting_since: Option<Timestamp>,
}

/// As much of an agent as one policy sees.
#[derive(Clone, Debug)]
pub struct AgentView {
    /// The agent, in which the parts that are not shown are empty.
    pub agent: Agent,
    /// What haggle knows of the agent besides what its offers say.
    pub facts: AgentFacts,
}

/// What a policy is told about an agent that its offers do not say.
#[derive(Clone, Debug, Default)]
pub struct AgentFacts {
    /// The agent's totals.
    pub totals: ShownTotals,
    /// The answer to each of the projection's [queries](AgentProjection::jobs).
    pub job_lists: Vec<JobList>,
}

/// What a policy is told about an agent's totals.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ShownTotals {
    /// Nothing, since the policy has not asked.
    #[default]
    NotAsked,
    /// That haggle does not know them.
    Unknown,
    /// The agent's whole amount of each scalar resource.
    Known(Arc<Quantities>),
}

/// The answer to one [`JobQuery`](crate::policy::JobQuery) for one agent.
#[derive(Clone, Debug)]
pub struct JobList {
    /// The query's key.
    pub key: Arc<str>,
    /// What the query finds.
    pub found: FoundJobs,
}

/// What a query for running jobs finds.
#[derive(Clone, Debug)]
pub enum FoundJobs {
    /// The jobs, sorted by name.
    List(Arc<[RunningJob]>),
    /// Whether there are any, if that is all that the query asks.
    Any(bool),
}

impl Interest {
    /// Whether a constraint's verdicts depend on where the job's own tasks are.
    pub fn uses_placements(&self) -> bool {
        self.placements || !self.counts.is_empty()
    }
}

impl JobView {
    /// The bytes in those of the job's texts that can be long.
    pub fn text_size(&self) -> usize {
        let labels: usize = self.labels.iter().map(|(key, value)| key.len() + value.len()).sum();
        let user_and_image: usize = self.user.iter().chain(&self.image).map(String::len).sum();
        self.options.len() + labels + user_and_image
    }
}

impl AgentFacts {
    /// How many jobs are in all the lists together.
    pub fn job_count(&self) -> usize {
        let count = |list: &JobList| match &list.found {
            FoundJobs::List(jobs) => jobs.len(),
            FoundJobs::Any(_) => 0,
        };
        self.job_lists.iter().map(count).sum()
    }
}

/// What a job wants, as a policy sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DemandView {
    /// Tasks of a known size.
    Tasks {
        /// The role that the job must run in.
        role: Option<Arc<str>>,
        /// The job's priority, as the bits of an `f64` so that it can be hashed.
        priority_bits: u64,
        /// What each task needs.
        needs: Vec<Need>,
    },
    /// Whatever a framework behind the gateway chooses to take, up to its caps.
    Framework(Identity, Caps),
}
