//! Choosing an agent to keep for a task that smaller ones would otherwise go on passing.

use std::cmp::Reverse;

use haggle_sdk::{BusyAgent, Cluster, NoOptions, QueueState, RoomRequest, RunningTask};

use crate::rights::is_guaranteed;

/// The index of the agent that is likely to have room soonest, among those on which smaller tasks run that
/// the waiting task should have come before.
pub(crate) fn best_agent(cluster: &Cluster, request: &RoomRequest<'_, NoOptions>) -> Option<usize> {
    let job = &request.job;
    let own = &cluster.queues[job.queue];
    let is_first = request.jobs_ahead == 0;
    let is_guaranteed = is_guaranteed(own, job.size);
    let comes_before = |task: &RunningTask<'_, NoOptions>| match task.queue {
        Some(queue) if queue == job.queue => {
            let came_later = is_first || task.queued >= job.since;
            task.priority < job.priority || (task.priority == job.priority && came_later)
        }
        Some(queue) => {
            is_first
                && (is_guaranteed || cluster.share(&cluster.queues[queue]) >= cluster.share(own))
        }
        None => is_first,
    };
    let has_passed = |task: &RunningTask<'_, NoOptions>, lacking: &[u64]| {
        let is_smaller = |at: usize| lacking[at] > 0 && (1..job.size[at]).contains(&task.size[at]);
        (0..lacking.len()).any(is_smaller) && comes_before(task)
    };

    // At its queue's limit, the task is passed by that queue's tasks on any agent. Room that is kept counts against
    // the limit, so keeping any agent stops them.
    let over_limit = over_limit(own, job.size);
    let is_at_limit = over_limit.iter().any(|&amount| amount > 0);
    let mut all_tasks = request.candidates.iter().flat_map(|agent| &agent.tasks);
    if is_at_limit
        && !all_tasks.any(|task| task.queue == Some(job.queue) && has_passed(task, &over_limit))
    {
        return None;
    }
    let is_passed_on = |agent: &BusyAgent<'_, NoOptions>| {
        let shortfall = agent.shortfall(job.size);
        is_at_limit || agent.tasks.iter().any(|task| has_passed(task, &shortfall))
    };

    let agents = request.candidates.iter().enumerate();
    let useful = agents.filter(|(_, agent)| agent.may_keep && is_passed_on(agent));
    useful.min_by_key(|(_, agent)| Reverse(oldest_to_end(agent, job.size))).map(|(index, _)| index)
}

/// By how much of each resource a task of this `size` would take `queue` over its limit.
fn over_limit(queue: &QueueState, size: &[u64]) -> Vec<u64> {
    let excess =
        |at: usize| Some(queue.used[at].saturating_add(size[at]).saturating_sub(queue.limit[at]?));
    (0..size.len()).map(|at| excess(at).unwrap_or(0).min(size[at])).collect()
}

/// When the oldest task was launched that must end for a task of this `size` to fit, if the youngest end first.
/// A task that has run for long is likely to run for long yet, and a service never ends.
fn oldest_to_end(agent: &BusyAgent<'_, NoOptions>, size: &[u64]) -> u64 {
    let mut tasks: Vec<_> = agent.tasks.iter().collect();
    tasks.sort_by_key(|task| Reverse(task.launched));
    let mut shortfall = agent.shortfall(size);
    if shortfall.iter().all(|&lacking| lacking == 0) {
        return u64::MAX;
    }
    for task in tasks {
        for (lacking, held) in shortfall.iter_mut().zip(task.size) {
            *lacking = lacking.saturating_sub(*held);
        }
        if shortfall.iter().all(|&lacking| lacking == 0) {
            return task.launched;
        }
    }
    0
}
