//! Converts the types of the `queue` and `preemption` stages to and from the WIT's. Each function is named
//! for what it returns.

use haggle_model::Amounts;
use haggle_model::policy::{
    CandidateView, QueueView, RoomAnswer, RoomRequest, SharingView, TaskView, WaitingJob,
};

use crate::bindings::{preemption, types as wit};

pub(crate) fn cluster(view: &SharingView<'_>) -> wit::Cluster {
    wit::Cluster {
        now: view.now.0,
        resources: view.resources.iter().map(String::from).collect(),
        capacity: row(view, view.capacity).collect(),
        queues: view.queues.iter().map(|queue| queue_state(view, queue)).collect(),
        sizes: view.sizes.iter().flat_map(|size| row(view, size)).collect(),
        extensions: Vec::new(),
    }
}

pub(crate) fn waiting_job(job: &WaitingJob) -> wit::WaitingJob {
    let &WaitingJob { job, queue, priority, tasks, size, since } = job;
    wit::WaitingJob { job: job.0, queue, priority, tasks, size, since: since.0 }
}

pub(crate) fn request(view: &SharingView<'_>, request: &RoomRequest) -> preemption::Request {
    let candidate = |candidate: &CandidateView| preemption::Candidate {
        agent: candidate.agent.0,
        free: row(view, &candidate.free).collect(),
        tasks: candidate.tasks.iter().map(running_task).collect(),
        may_keep: candidate.may_keep,
    };
    preemption::Request {
        job: waiting_job(&request.job),
        jobs_ahead: request.jobs_ahead,
        candidates: request.candidates.iter().map(candidate).collect(),
        most_victims: request.most_victims,
    }
}

pub(crate) fn room_answer(remedy: preemption::Remedy) -> RoomAnswer {
    match remedy {
        preemption::Remedy::Wait => RoomAnswer::Wait,
        preemption::Remedy::Preempt(preemption::Victims { candidate, tasks }) => {
            RoomAnswer::Preempt { candidate, victims: tasks }
        }
        preemption::Remedy::Keep(candidate) => RoomAnswer::Keep(candidate),
    }
}

fn queue_state(view: &SharingView<'_>, queue: &QueueView<'_>) -> wit::QueueState {
    let limit = |name: &str| queue.spec.limit.get(name).map(|limit| limit.get());
    wit::QueueState {
        name: queue.name.to_string(),
        weight: queue.spec.weight,
        guarantee: row(view, &queue.spec.guarantee).collect(),
        limit: view.resources.iter().map(|name| limit(name)).collect(),
        used: row(view, &queue.used).collect(),
        waiting: queue.waiting,
        extensions: Vec::new(),
    }
}

fn running_task(task: &TaskView) -> preemption::RunningTask {
    let &TaskView { job, queue, priority, size, queued, launched, preemptible } = task;
    preemption::RunningTask {
        job: job.0,
        queue,
        priority,
        size,
        queued: queued.0,
        launched: launched.0,
        preemptible,
    }
}

/// The thousandths of each resource that `view` shows.
fn row<'a>(view: &'a SharingView<'_>, amounts: &'a Amounts) -> impl Iterator<Item = u64> {
    view.resources.iter().map(|name| amounts.get(name).get())
}
