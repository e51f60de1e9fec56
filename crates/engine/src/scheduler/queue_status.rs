//! Describing the queues to operators: what each holds, who in it holds that, and what waits.

use std::collections::{BTreeMap, BTreeSet};

use haggle_model::{Amounts, JobId, JobName, JobSpec, QueueName, QueueSpec, Timestamp, earliest};

use super::{JobRecord, Scheduler};
use crate::claim::Claim;
use crate::round::QueueUsage;

/// One queue at present.
#[derive(Clone, Debug)]
pub struct QueueStatus {
    /// The queue's name.
    pub name: QueueName,
    /// The queue's weight, guarantee, limit and role.
    pub spec: QueueSpec,
    /// What the queue holds.
    pub usage: QueueUsage,
    /// The queue's jobs and frameworks that hold anything, in no order.
    pub holders: Vec<Holder>,
    /// How many tasks of the queue's jobs and frameworks have not ended.
    pub running: u64,
    /// How many tasks of the queue's jobs are ready, and wait.
    pub waiting: u64,
    /// Since when the longest-waiting of those has been ready.
    pub waiting_since: Option<Timestamp>,
    /// The least that the first of the waiting tasks takes, by priority and arrival.
    pub next_size: Option<Amounts>,
    /// The room that is kept for the queue's waiting tasks.
    pub claims: Vec<Claim>,
}

/// A job or a framework that holds resources.
#[derive(Clone, Debug)]
pub struct Holder {
    /// The name of the job or the framework.
    pub name: JobName,
    /// Whether it is a framework behind the gateway.
    pub is_framework: bool,
    /// Whether its tasks may be preempted.
    pub preemptible: bool,
    /// What its tasks use, and for a framework also its executors and its outstanding offers.
    pub amounts: Amounts,
}

impl Scheduler {
    /// Every queue by name, as of the last [`Self::poll_output`].
    pub fn queues(&self, now: Timestamp) -> Vec<QueueStatus> {
        let mut statuses = BTreeMap::new();
        for (name, spec) in self.policies.queues().iter() {
            let status = QueueStatus {
                name: name.clone(),
                spec: spec.clone(),
                usage: self.queue_usage(name),
                holders: Vec::new(),
                running: 0,
                waiting: 0,
                waiting_since: None,
                next_size: None,
                claims: self
                    .preemption
                    .claims
                    .iter()
                    .filter(|claim| claim.queue == *name)
                    .cloned()
                    .collect(),
            };
            statuses.insert(name, status);
        }
        for record in self.jobs.unfinished_jobs() {
            let pending = record.pending_job(now);
            if let Some(status) = statuses.get_mut(pending.job.queue()) {
                status.waiting += u64::from(pending.waiting);
                status.waiting_since = earliest(status.waiting_since, pending.waiting_since);
            }
            for queue in queues_of(record) {
                let Some(status) = statuses.get_mut(queue) else { continue };
                let tasks =
                    || record.live().filter(|task| record.version_of(task).queue() == queue);
                status.running += tasks().count() as u64;
                status.add_holder(
                    &record.desired.job,
                    false,
                    tasks().map(|task| &task.amounts).sum(),
                );
            }
        }
        for job in self.jobs.queued().map(|record| &record.desired.job) {
            if let Some(status) = statuses.get_mut(job.queue()).filter(|status| status.waiting > 0)
            {
                status.next_size.get_or_insert_with(|| Amounts::least(&job.placement.needs));
            }
        }
        for framework in self.cluster.frameworks.values() {
            if let Some(status) = framework.queue().and_then(|queue| statuses.get_mut(queue)) {
                status.running += framework.tasks().count() as u64;
                status.add_holder(
                    &framework.job,
                    true,
                    [framework.used(), &framework.offered].into_iter().sum(),
                );
            }
        }
        statuses.into_values().collect()
    }

    /// The queues that have a job which has not ended, or a framework with a task or an executor.
    pub fn busy_queues(&self) -> BTreeSet<QueueName> {
        let of_jobs = self.jobs.unfinished_jobs();
        let frameworks =
            self.cluster.frameworks.values().filter(|framework| !framework.used().is_empty());
        let of_frameworks = frameworks.filter_map(|framework| framework.queue());
        of_jobs.flat_map(queues_of).chain(of_frameworks).cloned().collect()
    }

    /// The queue of the job with this id, if the job is on record.
    pub fn queue_of(&self, job: JobId) -> Option<&QueueName> {
        self.jobs.get(job).map(|record| record.desired.job.queue())
    }
}

/// The queues that a job's tasks can be in. There are several only while a rollout moves it to another.
fn queues_of(record: &JobRecord) -> BTreeSet<&QueueName> {
    let versions = record.desired.outdated().iter().chain([&record.desired.job]);
    versions.map(|job| job.queue()).collect()
}

impl QueueStatus {
    fn add_holder(&mut self, job: &JobSpec, is_framework: bool, amounts: Amounts) {
        if !amounts.is_empty() {
            self.holders.push(Holder {
                name: job.name.clone(),
                is_framework,
                preemptible: job.preemptible,
                amounts,
            });
        }
    }
}
