//! Choosing an agent to keep for a task that smaller ones would otherwise go on passing.

use std::cmp::Reverse;

use haggle_sdk::{BusyAgent, Cluster, NoOptions, RoomRequest, RunningTask};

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
    let is_passed_on = |agent: &BusyAgent<'_, NoOptions>| {
        let shortfall = agent.shortfall(job.size);
        let is_smaller = |task: &RunningTask<'_, NoOptions>| {
            (0..shortfall.len())
                .any(|at| shortfall[at] > 0 && (1..job.size[at]).contains(&task.size[at]))
        };
        agent.tasks.iter().any(|task| is_smaller(task) && comes_before(task))
    };

    let agents = request.candidates.iter().enumerate();
    let useful = agents.filter(|(_, agent)| agent.may_keep && is_passed_on(agent));
    useful.min_by_key(|(_, agent)| Reverse(oldest_to_end(agent, job.size))).map(|(index, _)| index)
}

/// When the oldest task was launched that must end for a task of this `size` to fit, if the youngest end first.
/// A task that has run for long is likely to run for long yet, and a service never ends.
fn oldest_to_end(agent: &BusyAgent<'_, NoOptions>, size: &[u64]) -> u64 {
    let mut tasks: Vec<_> = agent.tasks.iter().collect();
    tasks.sort_by_key(|task| Reverse(task.launched));
    let mut shortfall = agent.shortfall(size);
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
