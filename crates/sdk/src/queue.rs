//! The queue stage, and the view of the queues that it shares with the preemption stage.
//!
//! Each list of amounts has one for each name in [`Cluster::resources`], in that order.

use crate::{Job, Policy};

/// The stage that decides whose task is placed next.
pub trait Queue: Policy {
    /// Orders the waiting tasks. Returns an index into `jobs` for each task, the first to be placed
    /// first. There must be `most` of them, or one for every task if there are fewer.
    ///
    /// `jobs` are listed by priority and then by arrival. Assume that every task is placed: if one is
    /// not, the host asks again. The host also enforces the queues' limits.
    fn order(
        &self,
        cluster: &Cluster,
        jobs: &[WaitingJob<'_, Self::Options>],
        most: usize,
    ) -> Vec<usize>;
}

/// The cluster, and how the queues share it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Cluster {
    /// The current time, in milliseconds since the Unix epoch.
    pub now: u64,
    /// The names of the scalar resources that each list of amounts is about.
    pub resources: Vec<String>,
    /// The sum of the totals of the agents that haggle knows.
    pub capacity: Vec<u64>,
    /// The queues. Jobs and tasks refer to them by index.
    pub queues: Vec<QueueState>,
}

/// A queue, and what it has at present.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QueueState {
    /// The queue's name.
    pub name: String,
    /// The queue's share of a busy cluster, relative to the other queues' weights.
    pub weight: f64,
    /// What the queue is guaranteed. It has no guarantee of a resource whose amount is 0.
    pub guarantee: Vec<u64>,
    /// The most that the queue may use.
    pub limit: Vec<Option<u64>>,
    /// What the queue's jobs and frameworks use, and the room that is kept for its tasks.
    pub used: Vec<u64>,
    /// How many of the queue's tasks wait.
    pub waiting: u32,
}

/// A job that has tasks waiting.
#[derive(Debug)]
#[non_exhaustive]
pub struct WaitingJob<'a, Options> {
    /// The job, as far as the manifest asks to see it.
    pub job: &'a Job<Options>,
    /// The index of the job's queue in [`Cluster::queues`].
    pub queue: usize,
    /// The job's priority.
    pub priority: f64,
    /// How many of the job's tasks wait.
    pub tasks: usize,
    /// The least that one of the tasks takes.
    pub size: &'a [u64],
    /// Since when the longest-waiting task has been ready to run, in milliseconds since the Unix epoch.
    pub since: u64,
}

impl Cluster {
    /// A queue's weighted dominant share: the largest fraction that it uses of any one resource,
    /// divided by its weight.
    pub fn share(&self, queue: &QueueState) -> f64 {
        self.weighted_share(&queue.used, queue.weight)
    }

    /// The largest fraction of any one resource that `amounts` are.
    pub fn fraction(&self, amounts: &[u64]) -> f64 {
        self.weighted_share(amounts, 1.0)
    }

    fn weighted_share(&self, amounts: &[u64], weight: f64) -> f64 {
        let known = amounts.iter().zip(&self.capacity).filter(|&(_, &all)| all > 0);
        // With only one division, shares that are equal as fractions are equal as floats.
        known.map(|(&part, &all)| part as f64 / (all as f64 * weight)).fold(0.0, f64::max)
    }
}

impl QueueState {
    /// Whether a task of this `size` needs a guaranteed resource, and the queue has less than its
    /// guarantee of each one that the task needs. A queue with no guarantee is never under it.
    pub fn is_under_guarantee(&self, size: &[u64]) -> bool {
        self.compares_to_guarantee(size, |used, guarantee| used < guarantee)
    }

    /// Like [`Self::is_under_guarantee`], but also true if the queue has exactly its guarantee.
    pub fn is_within_guarantee(&self, size: &[u64]) -> bool {
        self.compares_to_guarantee(size, |used, guarantee| used <= guarantee)
    }

    /// Counts one more task of this `size` in [`Self::used`].
    pub fn add(&mut self, size: &[u64]) {
        for (used, amount) in self.used.iter_mut().zip(size) {
            *used = used.saturating_add(*amount);
        }
    }

    /// Takes a task of this `size` out of [`Self::used`].
    pub fn remove(&mut self, size: &[u64]) {
        for (used, amount) in self.used.iter_mut().zip(size) {
            *used = used.saturating_sub(*amount);
        }
    }

    fn compares_to_guarantee(&self, size: &[u64], holds: fn(u64, u64) -> bool) -> bool {
        let mut is_guaranteed = false;
        for ((&guarantee, &used), &needed) in self.guarantee.iter().zip(&self.used).zip(size) {
            if guarantee > 0 && needed > 0 {
                if !holds(used, guarantee) {
                    return false;
                }
                is_guaranteed = true;
            }
        }
        is_guaranteed
    }
}

impl<'a, Options> WaitingJob<'a, Options> {
    /// Creates a job with one waiting task of this `size`, in the first queue, for tests.
    pub fn new(job: &'a Job<Options>, size: &'a [u64]) -> Self {
        Self { job, queue: 0, priority: 0.0, tasks: 1, size, since: 0 }
    }
}
