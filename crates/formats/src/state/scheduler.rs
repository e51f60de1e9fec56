//! The scheduler's part of the state: its framework, its jobs and their tasks.

use std::sync::Arc;

use haggle_engine as engine;
use haggle_mesos::proto::{ExecutorInfo, FrameworkId, TaskId};
use haggle_model as model;
use haggle_model::{HoldingId, JobId, Timestamp};
use serde::{Deserialize, Serialize};

use super::rollout::{Health, Replacement, Rollout};
use crate::agent::Agent;
use crate::claim::PreemptedFor;
use crate::convert::convert_all;
use crate::job::{JobSpec, Version};
use crate::resources::{Amounts, Reuse};

/// The value of the `framework` key: haggle's own framework.
#[derive(Serialize, Deserialize)]
pub struct SchedulerMeta {
    id: Option<FrameworkId>,
    paused: bool,
    next_job: JobId,
    next_holding: HoldingId,
    removed: bool,
    restored: Option<u64>,
    /// Whether the state has been restored from a backup, and no daemon has checked its policies since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unchecked: bool,
}

impl From<engine::SchedulerMeta> for SchedulerMeta {
    fn from(framework: engine::SchedulerMeta) -> Self {
        Self {
            id: framework.id,
            paused: framework.paused,
            next_job: framework.next_job,
            next_holding: framework.next_holding,
            removed: framework.removed,
            restored: framework.restored,
            is_unchecked: false,
        }
    }
}

impl From<SchedulerMeta> for engine::SchedulerMeta {
    fn from(framework: SchedulerMeta) -> Self {
        Self {
            id: framework.id,
            paused: framework.paused,
            next_job: framework.next_job,
            next_holding: framework.next_holding,
            removed: framework.removed,
            restored: framework.restored,
        }
    }
}

/// The value of a `job/ID` key: a job, and how many instances it is to have.
#[derive(Serialize, Deserialize)]
pub struct DesiredState {
    job: JobSpec,
    submitted: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scaled_up: Option<Timestamp>,
    wanted: u32,
    stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stopped: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deadline_from: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rollout: Option<Rollout>,
}

impl From<engine::DesiredState> for DesiredState {
    fn from(desired: engine::DesiredState) -> Self {
        Self {
            wanted: desired.job.instances,
            job: desired.job.into(),
            submitted: desired.submitted,
            scaled_up: desired.scaled_up,
            stop: desired.stop.map(Into::into),
            stopped: desired.stopped,
            deadline_from: desired.deadline_from,
            rollout: desired.rollout.map(|rollout| (*rollout).into()),
        }
    }
}

impl From<DesiredState> for engine::DesiredState {
    fn from(desired: DesiredState) -> Self {
        let mut job: Arc<haggle_model::JobSpec> = desired.job.into();
        // The first release left the job's own number of instances as it was submitted.
        Arc::make_mut(&mut job).instances = desired.wanted;
        Self {
            job,
            submitted: desired.submitted,
            scaled_up: desired.scaled_up,
            stop: desired.stop.map(Into::into),
            stopped: desired.stopped,
            deadline_from: desired.deadline_from,
            rollout: desired.rollout.map(|rollout| Box::new(rollout.into())),
        }
    }
}

/// How a job was stopped.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stop {
    Killed,
    DeadlinePassed,
    Deleted,
}

impl From<engine::Stop> for Stop {
    fn from(stop: engine::Stop) -> Self {
        match stop {
            engine::Stop::Killed => Self::Killed,
            engine::Stop::DeadlinePassed => Self::DeadlinePassed,
            engine::Stop::Deleted => Self::Deleted,
        }
    }
}

impl From<Stop> for engine::Stop {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Killed => Self::Killed,
            Stop::DeadlinePassed => Self::DeadlinePassed,
            Stop::Deleted => Self::Deleted,
        }
    }
}

/// The value of a `job/ID/NUMBER` key: one of a job's instances.
#[derive(Serialize, Deserialize)]
pub struct Instance {
    due: Option<Timestamp>,
    #[serde(rename = "setbacks")]
    consecutive_failures: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    failures: u32,
    #[serde(default, skip_serializing_if = "Version::is_first")]
    version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moving_from: Option<Arc<str>>,
    attempts: Vec<Attempt>,
}

impl From<engine::Instance> for Instance {
    fn from(instance: engine::Instance) -> Self {
        Self {
            failures: instance.failures,
            version: Version(instance.version),
            moving_from: instance.moving_from,
            due: instance.due,
            consecutive_failures: instance.consecutive_failures,
            attempts: convert_all(instance.attempts),
        }
    }
}

impl From<Instance> for engine::Instance {
    fn from(instance: Instance) -> Self {
        Self {
            failures: instance.failures,
            version: instance.version.0,
            moving_from: instance.moving_from,
            due: instance.due,
            consecutive_failures: instance.consecutive_failures,
            attempts: convert_all(instance.attempts),
        }
    }
}

/// One Mesos task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    number: u32,
    #[serde(default, skip_serializing_if = "Version::is_first")]
    version: Version,
    task_id: TaskId,
    agent: Agent,
    role: Option<Arc<str>>,
    #[serde(rename = "usage")]
    amounts: Amounts,
    #[serde(default)]
    reuse: Reuse,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    preempted_for: Option<PreemptedFor>,
    ports: Vec<u64>,
    executor: Option<Arc<ExecutorInfo>>,
    launched: Timestamp,
    state: AttemptState,
    since: Timestamp,
    reported: Option<String>,
    message: Option<String>,
    confirmed: bool,
    #[serde(rename = "unwanted")]
    kill_requested: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced_for: Option<Replacement>,
    #[serde(default, skip_serializing_if = "Health::is_unchecked")]
    health: Health,
}

impl From<engine::Attempt> for Attempt {
    fn from(attempt: engine::Attempt) -> Self {
        Self {
            number: attempt.number,
            task_id: attempt.task_id,
            agent: attempt.agent.into(),
            role: attempt.role,
            amounts: attempt.amounts.into(),
            reuse: attempt.reuse.into(),
            preempted_for: attempt.preempted_for.map(Into::into),
            ports: attempt.ports,
            executor: attempt.executor,
            launched: attempt.launched,
            state: attempt.state.into(),
            since: attempt.since,
            reported: attempt.reported,
            message: attempt.message,
            confirmed: attempt.confirmed,
            kill_requested: attempt.kill_requested,
            replaced_for: attempt.replaced_for.map(Into::into),
            health: attempt.health.into(),
            version: Version(attempt.version),
        }
    }
}

impl From<Attempt> for engine::Attempt {
    fn from(attempt: Attempt) -> Self {
        Self {
            number: attempt.number,
            task_id: attempt.task_id,
            agent: attempt.agent.into(),
            role: attempt.role,
            amounts: attempt.amounts.into(),
            reuse: attempt.reuse.into(),
            preempted_for: attempt.preempted_for.map(Into::into),
            ports: attempt.ports,
            executor: attempt.executor,
            launched: attempt.launched,
            state: attempt.state.into(),
            since: attempt.since,
            reported: attempt.reported,
            message: attempt.message,
            confirmed: attempt.confirmed,
            kill_requested: attempt.kill_requested,
            replaced_for: attempt.replaced_for.map(Into::into),
            health: attempt.health.into(),
            version: attempt.version.0,
            check: None,
        }
    }
}

/// What is known of an attempt.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AttemptState {
    Starting,
    Running,
    Killing,
    Unreachable,
    Finished,
    Failed,
    Killed,
    Lost,
    Dropped,
}

impl From<model::AttemptState> for AttemptState {
    fn from(state: model::AttemptState) -> Self {
        match state {
            model::AttemptState::Starting => Self::Starting,
            model::AttemptState::Running => Self::Running,
            model::AttemptState::Killing => Self::Killing,
            model::AttemptState::Unreachable => Self::Unreachable,
            model::AttemptState::Finished => Self::Finished,
            model::AttemptState::Failed => Self::Failed,
            model::AttemptState::Killed => Self::Killed,
            model::AttemptState::Lost => Self::Lost,
            model::AttemptState::Dropped => Self::Dropped,
        }
    }
}

impl From<AttemptState> for model::AttemptState {
    fn from(state: AttemptState) -> Self {
        match state {
            AttemptState::Starting => Self::Starting,
            AttemptState::Running => Self::Running,
            AttemptState::Killing => Self::Killing,
            AttemptState::Unreachable => Self::Unreachable,
            AttemptState::Finished => Self::Finished,
            AttemptState::Failed => Self::Failed,
            AttemptState::Killed => Self::Killed,
            AttemptState::Lost => Self::Lost,
            AttemptState::Dropped => Self::Dropped,
        }
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}
