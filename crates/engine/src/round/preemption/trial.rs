//! Reviews of preemption that are made up, to try a policy on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_model::{Amounts, JobId, JobName, JobSpec, Reuse, Timestamp};

use super::{AgentLoad, FreeResources, PreemptionInput, RunningTask};
use crate::claim::Victim;
use crate::round::{PendingJob, QueueSnapshot, QueueUsage, RoundInput, RoundKind};

/// For how long the job of [`RoundInput::of_full_agent`] has waited.
const LONG_WAIT: Duration = Duration::from_secs(86_400);

impl RoundInput {
    /// A review in which every instance of `jobs` has waited `since` then, and `agents` have all that runs.
    pub fn of_preemption(
        time: Timestamp,
        agents: Vec<AgentLoad>,
        jobs: &[Arc<JobSpec>],
        since: Timestamp,
    ) -> Self {
        let kind = RoundKind::Preemption {
            pending_jobs: (0..)
                .zip(jobs)
                .map(|(id, job)| PendingJob::untried(JobId(id), job.clone(), since))
                .collect(),
            queues: QueueSnapshot::of_tasks(agents.iter().flat_map(|load| &load.tasks)),
            input: PreemptionInput { agents, may_keep: true, ..PreemptionInput::default() },
        };
        Self::new(time, Vec::new(), kind)
    }

    /// A review in which `job` has waited for a day, and `agent` is full with three tasks of its size and of a lower
    /// priority. The first of those is not preemptible.
    pub fn of_full_agent(time: Timestamp, agent: &Arc<Agent>, job: JobSpec) -> Self {
        let since = Timestamp(time.0.saturating_sub(LONG_WAIT.as_millis() as u64));
        let task = |(name, preemptible)| {
            let name = JobName::nearest(name);
            let other = JobSpec { name, preemptible, priority: job.priority - 1.0, ..job.clone() };
            RunningTask::of(Arc::new(other), 0, since)
        };
        let tasks = [("protected", false), ("first", true), ("second", true)].map(task).into();
        let role = job.placement.role.clone().unwrap_or_else(|| "*".into());
        let free = vec![FreeResources { role, amounts: Amounts::default(), last_offer: None }];
        Self::of_preemption(
            time,
            vec![AgentLoad { agent: agent.clone(), free, tasks }],
            &[Arc::new(job)],
            since,
        )
    }
}

impl QueueSnapshot {
    /// The state in which the queues hold nothing but `tasks`.
    pub fn of_tasks<'a>(tasks: impl IntoIterator<Item = &'a RunningTask>) -> Self {
        let mut usage = BTreeMap::<_, QueueUsage>::new();
        for task in tasks.into_iter().filter(|task| task.is_in_queue) {
            usage.entry(task.job.queue().clone()).or_default().used += &task.amounts;
        }
        Self { usage, ..Self::default() }
    }
}

impl RunningTask {
    /// A task of `job` on unreserved resources, whose id is the job's name and `number`.
    pub fn of(job: Arc<JobSpec>, number: usize, launched: Timestamp) -> Self {
        Self {
            id: Victim { task: format!("{}.{number}", job.name).into(), framework: None, launched },
            is_in_queue: true,
            amounts: Amounts::least(&job.placement.needs),
            reuse: Reuse::AnyRole,
            ports: Vec::new(),
            queued: launched,
            preemptible: job.preemptible,
            is_leaving: false,
            job,
        }
    }
}
