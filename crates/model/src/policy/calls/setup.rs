//! What a policy is told about a job, and what it says that its answers depend on.

use std::sync::Arc;

use haggle_resources::Scalar;

use crate::caps::Caps;
use crate::job::{Identity, JobKind};
use crate::need::Need;
use crate::policy::AgentProjection;

/// What a policy's answers depend on. The policy is shown nothing else, and one answer is reused for
/// all questions that agree on these things.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// The parts of an agent that the policy sees.
    pub projection: AgentProjection,
    /// The scalar resources whose free amounts a constraint needs.
    pub resources: Vec<String>,
    /// Whether a constraint needs to know where the job's tasks are.
    pub placements: bool,
    /// Whether a constraint's scores count.
    pub scores: bool,
    /// Whether each instance of the job runs only on a holding of its own.
    pub tenancy: bool,
    /// The volume of each instance's holding, if `tenancy` is set.
    pub volume: Option<Volume>,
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobView {
    /// Where the job came from.
    pub kind: JobKind,
    /// Those of the job's keys that the policy's manifest lists, as a JSON object.
    pub options: String,
    /// The job's name, if the manifest asks for it.
    pub name: Option<String>,
    /// What the job wants, if the manifest asks for it.
    pub demand: Option<DemandView>,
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
