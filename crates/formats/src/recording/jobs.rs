//! The jobs that waited in a recorded round.
//!
//! Each type is the recorded form of the engine's type of the same name. A `serde(rename)` keeps the key
//! that existing recordings use.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use haggle_engine as engine;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_model::{JobId, Timestamp};
use haggle_resources::Ranges;
use serde::{Deserialize, Serialize};

use super::holdings::ReservedInstance;
use crate::agent::Agent;
use crate::convert::{convert_all, convert_values};
use crate::job::JobSpec;
use crate::resources::Usage;

/// A job at the start of a round, with its live tasks and its waiting instances.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingJob {
    id: JobId,
    job: JobSpec,
    /// How many instances could be launched.
    waiting: u32,
    /// Since when the longest-waiting of those had been ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiting_since: Option<Timestamp>,
    /// What the job's tasks and executors used.
    used: Usage,
    /// The agent of each task that had not ended.
    placements: Vec<Agent>,
    executors: Vec<(AgentId, Executor)>,
    /// The agents on which the job kept failing.
    avoided: Vec<AgentId>,
    /// The master's region, if the job had to stay in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<Arc<str>>,
    /// The numbers of the waiting instances that had been tried before.
    retries: Vec<u32>,
    /// The numbers of the waiting instances that had never been tried.
    untried: Range<u32>,
    /// The instances that had holdings and no task.
    #[serde(rename = "seats")]
    reserved_instances: Vec<ReservedInstance>,
    /// The numbers of the instances that had holdings and no task.
    #[serde(rename = "seated")]
    reserved_numbers: BTreeSet<u32>,
    /// Where the round deferred the job, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deferral: Option<Deferral>,
}

/// Where a round stopped working on a job.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Deferral {
    AfterTasks(u32),
    Unexplained,
}

impl From<engine::PendingJob> for PendingJob {
    fn from(pending: engine::PendingJob) -> Self {
        Self {
            id: pending.id,
            job: pending.job.into(),
            waiting: pending.waiting,
            waiting_since: pending.waiting_since,
            used: pending.used.into(),
            placements: convert_all(pending.placements),
            executors: convert_values(pending.executors),
            avoided: pending.avoided,
            region: pending.region,
            retries: pending.retries,
            untried: pending.untried,
            reserved_instances: convert_all(pending.reserved_instances),
            reserved_numbers: pending.reserved_numbers,
            deferral: pending.deferral.map(Into::into),
        }
    }
}

impl From<PendingJob> for engine::PendingJob {
    fn from(pending: PendingJob) -> Self {
        Self {
            id: pending.id,
            job: pending.job.into(),
            waiting: pending.waiting,
            waiting_since: pending.waiting_since,
            used: pending.used.into(),
            placements: convert_all(pending.placements),
            executors: convert_values(pending.executors),
            avoided: pending.avoided,
            region: pending.region,
            queue_roles: None,
            retries: pending.retries,
            untried: pending.untried,
            reserved_instances: convert_all(pending.reserved_instances),
            reserved_numbers: pending.reserved_numbers,
            deferral: pending.deferral.map(Into::into),
            is_new: false,
            demotions: 0,
        }
    }
}

impl From<engine::Deferral> for Deferral {
    fn from(deferral: engine::Deferral) -> Self {
        match deferral {
            engine::Deferral::AfterTasks(tasks) => Self::AfterTasks(tasks),
            engine::Deferral::Unexplained => Self::Unexplained,
        }
    }
}

impl From<Deferral> for engine::Deferral {
    fn from(deferral: Deferral) -> Self {
        match deferral {
            Deferral::AfterTasks(tasks) => Self::AfterTasks(tasks),
            Deferral::Unexplained => Self::Unexplained,
        }
    }
}

/// A custom executor that is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Executor {
    role: Option<Arc<str>>,
    resources: Vec<Resource>,
    /// For an executor that the round starts, the position of the offer whose resources it takes.
    paid_by: Option<usize>,
}

impl From<engine::Executor> for Executor {
    fn from(executor: engine::Executor) -> Self {
        Self { role: executor.role, resources: executor.resources, paid_by: executor.paid_by }
    }
}

impl From<Executor> for engine::Executor {
    fn from(executor: Executor) -> Self {
        Self { role: executor.role, resources: executor.resources, paid_by: executor.paid_by }
    }
}

/// The ports that haggle's tasks have had on one agent.
#[derive(Serialize, Deserialize)]
pub(crate) struct PortHistory {
    /// The ports that tasks have had in the current cycle through the agent's ports.
    used: Ranges,
    /// The ports of the last launch, and of the tasks that had ended since.
    latest: Ranges,
}

impl From<engine::PortHistory> for PortHistory {
    fn from(history: engine::PortHistory) -> Self {
        Self { used: history.used, latest: history.latest }
    }
}

impl From<PortHistory> for engine::PortHistory {
    fn from(history: PortHistory) -> Self {
        Self { used: history.used, latest: history.latest }
    }
}
