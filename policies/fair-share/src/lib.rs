//! Weighted dominant resource fairness, task by task. The next task comes from a queue that is under its
//! guarantee if there is one, and then from the queue with the lowest weighted dominant share. Within a
//! queue, tasks keep their order of priority and arrival.

#![expect(clippy::indexing_slicing, reason = "the host sends only indexes that are in range")]

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use haggle_sdk::{Cluster, Interest, Job, NoOptions, Policy, Queue, QueueState, WaitingJob};
use serde::Deserialize;

#[derive(Deserialize)]
struct FairShare {}

/// A queue's place in the order. The least goes next, and the fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_its_guarantee: bool,
    /// The bits of the weighted dominant share. For floats that are not negative, they sort alike.
    share: u64,
    /// The index of the queue's next job, so that priority and arrival break a tie.
    job: usize,
}

impl Policy for FairShare {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Queue for FairShare {
    fn order(
        &self,
        cluster: &Cluster,
        jobs: &[WaitingJob<'_, NoOptions>],
        most: usize,
    ) -> Vec<usize> {
        let rank = |queue: &QueueState, job: usize| {
            let has_its_guarantee = !queue.is_under_guarantee(jobs[job].size);
            Reverse(Rank { has_its_guarantee, share: cluster.share(queue).to_bits(), job })
        };
        let mut queues = cluster.queues.clone();
        let mut tasks_left: Vec<usize> = jobs.iter().map(|job| job.tasks).collect();
        let mut jobs_by_queue = vec![VecDeque::new(); queues.len()];
        for (index, job) in jobs.iter().enumerate() {
            jobs_by_queue[job.queue].push_back(index);
        }
        let first_jobs = queues.iter().zip(&jobs_by_queue);
        let mut ranks: BinaryHeap<_> =
            first_jobs.filter_map(|(queue, own)| Some(rank(queue, *own.front()?))).collect();

        let mut order = Vec::new();
        while order.len() < most
            && let Some(Reverse(Rank { job, .. })) = ranks.pop()
        {
            order.push(job);
            let WaitingJob { queue, size, .. } = jobs[job];
            queues[queue].add(size);
            tasks_left[job] -= 1;
            if tasks_left[job] == 0 {
                jobs_by_queue[queue].pop_front();
            }
            if let Some(&next) = jobs_by_queue[queue].front() {
                ranks.push(rank(&queues[queue], next));
            }
        }
        order
    }
}

haggle_sdk::export!(FairShare: queue);
