//! What preemption has decided.

use haggle_engine as engine;
use haggle_mesos::proto::{FrameworkId, TaskId};
use haggle_model::{JobId, JobName, QueueName, Timestamp};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::convert::convert_all;
use crate::resources::Amounts;

/// Room on an agent that is kept for a waiting task. The value of the `claims` key is a list of these.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    job: JobId,
    name: JobName,
    queue: QueueName,
    priority: f64,
    agent: Agent,
    size: Amounts,
    kind: ClaimKind,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClaimKind {
    Preempt(Vec<Victim>),
    Keep,
}

/// Says which task is meant.
#[derive(Serialize, Deserialize)]
pub(crate) struct Victim {
    task: TaskId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    framework: Option<FrameworkId>,
    launched: Timestamp,
}

/// For whom a task has given way.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreemptedFor {
    job: JobName,
    queue: QueueName,
    time: Timestamp,
}

impl From<engine::Claim> for Claim {
    fn from(
        engine::Claim { job, name, queue, priority, agent, size, kind }: engine::Claim,
    ) -> Self {
        let kind = match kind {
            engine::ClaimKind::Preempt(victims) => ClaimKind::Preempt(convert_all(victims)),
            engine::ClaimKind::Keep => ClaimKind::Keep,
        };
        Self { job, name, queue, priority, agent: agent.into(), size: size.into(), kind }
    }
}

impl From<Claim> for engine::Claim {
    fn from(Claim { job, name, queue, priority, agent, size, kind }: Claim) -> Self {
        let kind = match kind {
            ClaimKind::Preempt(victims) => engine::ClaimKind::Preempt(convert_all(victims)),
            ClaimKind::Keep => engine::ClaimKind::Keep,
        };
        Self { job, name, queue, priority, agent: agent.into(), size: size.into(), kind }
    }
}

impl From<engine::Victim> for Victim {
    fn from(engine::Victim { task, framework, launched }: engine::Victim) -> Self {
        Self { task, framework, launched }
    }
}

impl From<Victim> for engine::Victim {
    fn from(Victim { task, framework, launched }: Victim) -> Self {
        Self { task, framework, launched }
    }
}

impl From<Box<engine::PreemptedFor>> for PreemptedFor {
    fn from(preempted_for: Box<engine::PreemptedFor>) -> Self {
        let engine::PreemptedFor { job, queue, time } = *preempted_for;
        Self { job, queue, time }
    }
}

impl From<PreemptedFor> for Box<engine::PreemptedFor> {
    fn from(PreemptedFor { job, queue, time }: PreemptedFor) -> Self {
        Self::new(engine::PreemptedFor { job, queue, time })
    }
}
