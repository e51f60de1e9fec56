//! The queues in a recorded round, and what a recorded review of preemption knew of the agents.
//!
//! Each type is the recorded form of the engine's type of the same name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use haggle_engine as engine;
use haggle_mesos::Offer;
use haggle_model::{JobId, QueueName, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::claim::{Claim, Victim};
use crate::convert::{convert_all, convert_values};
use crate::job::JobSpec;
use crate::resources::{Amounts, Reuse};

/// The state of the queues at the start of a round.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct QueueSnapshot {
    usage: BTreeMap<QueueName, QueueUsage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    claims: Vec<Claim>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    overdue: BTreeSet<QueueName>,
    roles: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct QueueUsage {
    used: Amounts,
    offered: Amounts,
}

/// The agents and their tasks, at the start of a review of preemption.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreemptionInput {
    /// The jobs and the frameworks that the tasks belong to, each once.
    jobs: Vec<JobSpec>,
    agents: Vec<AgentLoad>,
    may_keep: bool,
    kept_in_vain: Vec<(JobId, usize)>,
    max_searches: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct AgentLoad {
    agent: Agent,
    free: Vec<FreeResources>,
    tasks: Vec<RunningTask>,
}

#[derive(Serialize, Deserialize)]
struct FreeResources {
    role: Arc<str>,
    amounts: Amounts,
    last_offer: Option<Offer>,
}

#[derive(Serialize, Deserialize)]
struct RunningTask {
    id: Victim,
    /// An index into [`PreemptionInput::jobs`].
    job: usize,
    is_in_queue: bool,
    amounts: Amounts,
    reuse: Reuse,
    ports: Vec<u64>,
    queued: Timestamp,
    preemptible: bool,
    is_leaving: bool,
}

impl From<engine::QueueSnapshot> for QueueSnapshot {
    fn from(
        engine::QueueSnapshot { usage, claims, overdue, roles }: engine::QueueSnapshot,
    ) -> Self {
        Self { usage: convert_values(usage), claims: convert_all(claims), overdue, roles }
    }
}

impl From<QueueSnapshot> for engine::QueueSnapshot {
    fn from(QueueSnapshot { usage, claims, overdue, roles }: QueueSnapshot) -> Self {
        Self { usage: convert_values(usage), claims: convert_all(claims), overdue, roles }
    }
}

impl From<engine::QueueUsage> for QueueUsage {
    fn from(usage: engine::QueueUsage) -> Self {
        Self { used: usage.used.into(), offered: usage.offered.into() }
    }
}

impl From<QueueUsage> for engine::QueueUsage {
    fn from(usage: QueueUsage) -> Self {
        Self { used: usage.used.into(), offered: usage.offered.into() }
    }
}

impl From<engine::PreemptionInput> for PreemptionInput {
    fn from(
        engine::PreemptionInput { agents, may_keep, kept_in_vain, max_searches }: engine::PreemptionInput,
    ) -> Self {
        let mut jobs = Vec::new();
        let mut indexes = HashMap::new();
        let mut record_task = |task: engine::RunningTask| RunningTask {
            job: *indexes.entry(Arc::as_ptr(&task.job)).or_insert_with(|| {
                jobs.push(task.job);
                jobs.len() - 1
            }),
            id: task.id.into(),
            is_in_queue: task.is_in_queue,
            amounts: task.amounts.into(),
            reuse: task.reuse.into(),
            ports: task.ports,
            queued: task.queued,
            preemptible: task.preemptible,
            is_leaving: task.is_leaving,
        };
        let record_agent = |load: engine::AgentLoad| AgentLoad {
            agent: load.agent.into(),
            free: convert_all(load.free),
            tasks: load.tasks.into_iter().map(&mut record_task).collect(),
        };
        let agents = agents.into_iter().map(record_agent).collect();
        Self { jobs: convert_all(jobs), agents, may_keep, kept_in_vain, max_searches }
    }
}

/// A task whose job is missing, as in a damaged recording, is left out.
impl From<PreemptionInput> for engine::PreemptionInput {
    fn from(
        PreemptionInput { jobs, agents, may_keep, kept_in_vain, max_searches }: PreemptionInput,
    ) -> Self {
        let jobs: Vec<Arc<haggle_model::JobSpec>> = convert_all(jobs);
        let restore_task = |task: RunningTask| {
            Some(engine::RunningTask {
                id: task.id.into(),
                job: jobs.get(task.job)?.clone(),
                is_in_queue: task.is_in_queue,
                amounts: task.amounts.into(),
                reuse: task.reuse.into(),
                ports: task.ports,
                queued: task.queued,
                preemptible: task.preemptible,
                is_leaving: task.is_leaving,
            })
        };
        let restore_agent = |load: AgentLoad| engine::AgentLoad {
            agent: load.agent.into(),
            free: convert_all(load.free),
            tasks: load.tasks.into_iter().filter_map(restore_task).collect(),
        };
        Self {
            agents: agents.into_iter().map(restore_agent).collect(),
            may_keep,
            kept_in_vain,
            max_searches,
        }
    }
}

impl From<engine::FreeResources> for FreeResources {
    fn from(engine::FreeResources { role, amounts, last_offer }: engine::FreeResources) -> Self {
        Self { role, amounts: amounts.into(), last_offer }
    }
}

impl From<FreeResources> for engine::FreeResources {
    fn from(FreeResources { role, amounts, last_offer }: FreeResources) -> Self {
        Self { role, amounts: amounts.into(), last_offer }
    }
}
