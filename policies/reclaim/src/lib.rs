//! Makes room for a task that has waited for `after`: by preempting tasks, for a queue's guarantee or for a
//! higher priority in the same queue, or else by keeping an agent for it.

#![expect(clippy::indexing_slicing, reason = "the host sends only indexes that are in range")]

mod keep;
mod rights;
mod victims;

use std::time::Duration;

use haggle_sdk::{
    Cluster, Interest, Job, NoOptions, Policy, Preemption, Remedy, RoomRequest, Timed, WaitingJob,
};
use serde::Deserialize;

use crate::rights::{Ground, Rights, is_guaranteed};

/// For how many kinds of job at the front of each queue room is sought, besides the guaranteed ones. Jobs
/// of one kind have the same priority and size.
const KINDS_PER_QUEUE: usize = 8;

#[derive(Deserialize)]
#[serde(default)]
struct Reclaim {
    #[serde(with = "humantime_serde")]
    after: Duration,
}

impl Default for Reclaim {
    fn default() -> Self {
        Self { after: Duration::from_secs(30) }
    }
}

impl Policy for Reclaim {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Preemption for Reclaim {
    fn select(&self, cluster: &Cluster, jobs: &[WaitingJob<'_, NoOptions>]) -> Timed<Vec<usize>> {
        let after = u64::try_from(self.after.as_millis()).unwrap_or(u64::MAX);
        let due = |job: &WaitingJob<'_, NoOptions>| job.since.saturating_add(after);
        let mut guaranteed = Vec::new();
        let mut others = Vec::new();
        let mut kinds_by_queue = vec![Vec::new(); cluster.queues.len()];
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| due(job) <= cluster.now) {
            if is_guaranteed(&cluster.queues[job.queue], job.size) {
                guaranteed.push(index);
                continue;
            }
            let (kinds, kind) = (&mut kinds_by_queue[job.queue], (job.priority, job.size));
            if kinds.len() < KINDS_PER_QUEUE && !kinds.contains(&kind) {
                kinds.push(kind);
            }
            if kinds.contains(&kind) {
                others.push(index);
            }
        }
        let shares: Vec<f64> = cluster.queues.iter().map(|queue| cluster.share(queue)).collect();
        guaranteed
            .sort_by(|&one, &other| shares[jobs[one].queue].total_cmp(&shares[jobs[other].queue]));

        let selected = [guaranteed, others].concat();
        match jobs.iter().map(due).filter(|&due| due > cluster.now).min() {
            Some(next) => Timed::until(selected, next),
            None => Timed::always(selected),
        }
    }

    fn make_room(&self, cluster: &Cluster, request: &RoomRequest<'_, NoOptions>) -> Remedy {
        for ground in [Ground::Guarantee, Ground::Priority, Ground::LastResort] {
            if let Some(rights) = Rights::new(cluster, request, ground)
                && let Some(remedy) = victims::cheapest(&rights, request)
            {
                return remedy;
            }
        }
        keep::best_agent(cluster, request).map_or(Remedy::Wait, Remedy::Keep)
    }
}

haggle_sdk::export!(Reclaim: preemption);
