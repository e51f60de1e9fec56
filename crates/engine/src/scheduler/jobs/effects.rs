//! What changes to jobs leave for the rest of the scheduler to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_mesos::proto::{AgentId, TaskId};
use haggle_model::{Amounts, JobId, JobSpec, Reuse};

use super::{Attempt, InstanceId};
use crate::claim::Victim;

/// What has changed since the jobs were last stored.
#[derive(Default)]
pub(in crate::scheduler) struct Unsaved {
    /// The jobs whose desired states have changed.
    pub(in crate::scheduler) desired: BTreeSet<JobId>,
    pub(in crate::scheduler) instances: BTreeSet<InstanceId>,
    /// The jobs whose records have gone, and how many instances each had.
    pub(in crate::scheduler) forgotten: Vec<(JobId, u32)>,
}

/// What changes to jobs mean for the rest of the scheduler.
#[derive(Default)]
pub(in crate::scheduler) struct Effects {
    /// Whether offers that were refused earlier may be of use now.
    pub(in crate::scheduler) needs_revive: bool,
    /// The jobs that have been changed, stopped or restarted, or have ended.
    pub(in crate::scheduler) changed: Vec<JobId>,
    /// The tasks that have been launched.
    pub(in crate::scheduler) started: Vec<TaskChange>,
    /// The tasks that have ended, each with how a claim would name it.
    pub(in crate::scheduler) ended: Vec<(TaskChange, Victim)>,
    /// What an operator should know of, in words.
    pub(in crate::scheduler) warnings: Vec<String>,
}

/// A task that has been launched, or has ended.
pub(in crate::scheduler) struct TaskChange {
    pub(in crate::scheduler) agent: Arc<Agent>,
    pub(in crate::scheduler) job: Arc<JobSpec>,
    pub(in crate::scheduler) amounts: Amounts,
    pub(in crate::scheduler) reuse: Reuse,
}

/// The tasks whose checks are due, each with its agent.
#[derive(Default)]
pub(in crate::scheduler) struct DueChecks {
    pub(in crate::scheduler) to_kill: Vec<(TaskId, AgentId)>,
    pub(in crate::scheduler) to_reconcile: Vec<(TaskId, AgentId)>,
}

impl TaskChange {
    pub(super) fn of(attempt: &Attempt, job: &Arc<JobSpec>) -> Self {
        let Attempt { agent, amounts, reuse, .. } = attempt;
        Self {
            agent: agent.clone(),
            job: job.clone(),
            amounts: amounts.clone(),
            reuse: reuse.clone(),
        }
    }
}
