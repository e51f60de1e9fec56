//! Adding up what the jobs of each queue use.

use std::collections::BTreeMap;

use haggle_model::{Amounts, JobSpec, QueueName};

use super::Attempt;

/// What the live tasks of each queue's jobs use, with their custom executors.
#[derive(Default)]
pub(in crate::scheduler) struct UsageByQueue(BTreeMap<QueueName, Amounts>);

impl UsageByQueue {
    /// Each queue that uses anything.
    pub(in crate::scheduler) fn iter(&self) -> impl Iterator<Item = (&QueueName, &Amounts)> {
        self.0.iter().filter(|(_, used)| !used.is_empty())
    }

    pub(in crate::scheduler) fn of(&self, queue: &QueueName) -> Option<&Amounts> {
        self.0.get(queue)
    }

    /// Counts a task of `job`, `with_executor` or without.
    pub(super) fn add(&mut self, job: &JobSpec, attempt: &Attempt, with_executor: bool) {
        *self.0.entry(job.queue().clone()).or_default() += &attempt.held(with_executor);
    }

    /// Undoes [`Self::add`].
    pub(super) fn remove(&mut self, job: &JobSpec, attempt: &Attempt, with_executor: bool) {
        if let Some(used) = self.0.get_mut(job.queue()) {
            *used -= &attempt.held(with_executor);
        }
    }
}
