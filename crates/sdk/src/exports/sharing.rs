//! Implements the WIT's `queue` and `preemption` interfaces by calling the SDK's traits.

use super::{Exports, State};
use crate::bindings::preemption::exports::haggle::policy::preemption;
use crate::bindings::queue::exports::haggle::policy::queue;
use crate::bindings::setup::haggle::policy::types;
use crate::{
    BusyAgent, Cluster, Policy, Preemption, Queue, QueueState, Remedy, RoomRequest, RunningTask,
    Timed, WaitingJob,
};

impl<P: Queue> queue::Guest for Exports<P> {
    fn order(cluster: types::Cluster, jobs: Vec<types::WaitingJob>, most: u32) -> Vec<u32> {
        let (cluster, sizes) = split(cluster);
        State::<P>::with(|state| {
            let jobs: Vec<_> = jobs.iter().map(|job| state.waiting_job(job, &sizes)).collect();
            indexes(state.policy.order(&cluster, &jobs, most as usize))
        })
    }
}

impl<P: Preemption> preemption::Guest for Exports<P> {
    fn select(cluster: types::Cluster, jobs: Vec<types::WaitingJob>) -> preemption::Selection {
        let (cluster, sizes) = split(cluster);
        let Timed { answer, valid_until } = State::<P>::with(|state| {
            let jobs: Vec<_> = jobs.iter().map(|job| state.waiting_job(job, &sizes)).collect();
            state.policy.select(&cluster, &jobs)
        });
        preemption::Selection { jobs: indexes(answer), valid_until }
    }

    fn make_room(cluster: types::Cluster, request: preemption::Request) -> preemption::Remedy {
        let (cluster, sizes) = split(cluster);
        let remedy = State::<P>::with(|state| {
            let candidates = request.candidates.into_iter();
            let request = RoomRequest {
                job: state.waiting_job(&request.job, &sizes),
                jobs_ahead: request.jobs_ahead as usize,
                candidates: candidates.map(|agent| state.busy_agent(agent, &sizes)).collect(),
                most_victims: request.most_victims as usize,
            };
            state.policy.make_room(&cluster, &request)
        });
        match remedy {
            Remedy::Wait => preemption::Remedy::Wait,
            Remedy::Preempt { candidate, victims } => {
                let tasks = indexes(victims);
                preemption::Remedy::Preempt(preemption::Victims {
                    candidate: candidate as u32,
                    tasks,
                })
            }
            Remedy::Keep(candidate) => preemption::Remedy::Keep(candidate as u32),
        }
    }
}

/// The WIT's flattened table of the sizes of tasks.
struct Sizes {
    cells: Vec<u64>,
    columns: usize,
}

impl Sizes {
    fn row(&self, index: u32) -> &[u64] {
        let start = index as usize * self.columns;
        self.cells.get(start..start + self.columns).expect("a size is in the table")
    }
}

impl<P: Policy> State<P> {
    fn waiting_job<'a>(
        &'a self,
        job: &types::WaitingJob,
        sizes: &'a Sizes,
    ) -> WaitingJob<'a, P::Options> {
        WaitingJob {
            job: self.job(job.job),
            queue: job.queue as usize,
            priority: job.priority,
            tasks: job.tasks as usize,
            size: sizes.row(job.size),
            since: job.since,
        }
    }

    fn busy_agent<'a>(
        &'a self,
        candidate: preemption::Candidate,
        sizes: &'a Sizes,
    ) -> BusyAgent<'a, P::Options> {
        let tasks = candidate.tasks.iter().map(|task| RunningTask {
            job: self.job(task.job),
            queue: task.queue.map(|queue| queue as usize),
            priority: task.priority,
            size: sizes.row(task.size),
            queued: task.queued,
            launched: task.launched,
            preemptible: task.preemptible,
        });
        BusyAgent {
            agent: self.agents.get(candidate.agent),
            tasks: tasks.collect(),
            free: candidate.free,
            may_keep: candidate.may_keep,
        }
    }
}

/// Separates the table of sizes, which a policy reaches through its jobs and tasks, from the rest.
fn split(cluster: types::Cluster) -> (Cluster, Sizes) {
    let types::Cluster { now, resources, capacity, queues, sizes, .. } = cluster;
    let queues = queues.into_iter().map(|queue| {
        let types::QueueState { name, weight, guarantee, limit, used, waiting, .. } = queue;
        QueueState { name, weight, guarantee, limit, used, waiting }
    });
    let sizes = Sizes { cells: sizes, columns: resources.len() };
    (Cluster { now, resources, capacity, queues: queues.collect() }, sizes)
}

fn indexes(indexes: Vec<usize>) -> Vec<u32> {
    indexes.into_iter().map(|index| index as u32).collect()
}
