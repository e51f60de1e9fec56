//! Asking the `queue` and `preemption` policies, and checking their answers.

use std::collections::BTreeSet;

use haggle_model::policy::{
    AgentHandle, CandidateView, Fault, JobHandle, PolicyMessage, RoomAnswer, RoomRequest,
    SharingView, TaskView, WaitingJob,
};
use haggle_model::{Amounts, QueueName, Timed};

use super::PolicyRunner;
use super::instance::References;

impl PolicyRunner {
    /// Asks for the order of the first `most` waiting tasks, as an index into `jobs` for each.
    pub(crate) fn order(
        &mut self,
        cluster: &SharingView<'_>,
        jobs: &[WaitingJob],
        most: u32,
    ) -> Result<Vec<u32>, PolicyMessage> {
        let handles = deduplicated(jobs.iter().map(|job| job.job));
        self.ask(References { jobs: &handles, ..References::default() }, |guest| {
            let order = guest.order(cluster, jobs, most)?;
            check_order(&order, cluster, jobs, most).map_err(Fault::InvalidAnswer)?;
            Ok(order)
        })
    }

    /// Counts it as a fault that the policy has gone on passing over `queue`.
    pub(crate) fn report_passed_over(&mut self, queue: &QueueName) {
        self.report(&Fault::InvalidAnswer(format!(
            "it has passed over the queue `{queue}` for a minute, so haggle has put that queue first"
        )));
    }

    /// Asks which of `jobs` to make room for, by their indexes.
    pub(crate) fn select(
        &mut self,
        cluster: &SharingView<'_>,
        jobs: &[WaitingJob],
    ) -> Result<Timed<Vec<u32>>, PolicyMessage> {
        let handles = deduplicated(jobs.iter().map(|job| job.job));
        self.ask(References { jobs: &handles, ..References::default() }, |guest| {
            let selection = guest.select(cluster, jobs)?;
            if !are_distinct_indexes(&selection.answer, jobs.len()) {
                let error = "it selects a job twice, or one that it was not shown";
                return Err(Fault::InvalidAnswer(error.to_owned()));
            }
            Ok(selection)
        })
    }

    /// Asks what to do for one waiting task. Every index in the answer is in range.
    pub(crate) fn make_room(
        &mut self,
        cluster: &SharingView<'_>,
        request: &RoomRequest,
    ) -> Result<RoomAnswer, PolicyMessage> {
        let tasks = request.candidates.iter().flat_map(|candidate| &candidate.tasks);
        let jobs = deduplicated(tasks.map(|task| task.job).chain([request.job.job]));
        let agents: Vec<AgentHandle> =
            request.candidates.iter().map(|candidate| candidate.agent).collect();
        self.ask(References { jobs: &jobs, agents: &agents, kinds: &[] }, |guest| {
            let answer = guest.make_room(cluster, request)?;
            check_room_answer(&answer, cluster, request)
                .map_err(|error| Fault::PlanRejected(error.to_owned()))?;
            Ok(answer)
        })
    }
}

/// Checks that `order` names only tasks that wait, and as many as were asked for.
fn check_order(
    order: &[u32],
    cluster: &SharingView<'_>,
    jobs: &[WaitingJob],
    most: u32,
) -> Result<(), String> {
    if order.len() > most as usize {
        return Err("it orders more tasks than it was asked for".to_owned());
    }
    let mut tasks_left: Vec<u32> = jobs.iter().map(|job| job.tasks).collect();
    for &index in order {
        let left =
            tasks_left.get_mut(index as usize).ok_or("it orders a job that it was not shown")?;
        *left = left.checked_sub(1).ok_or("it orders more tasks of a job than are waiting")?;
    }
    let left_out = jobs.iter().zip(tasks_left).find(|&(_, left)| left > 0);
    match left_out.and_then(|(job, _)| cluster.queues.get(job.queue as usize)) {
        Some(queue) if order.len() < most as usize => {
            Err(format!("its order leaves out tasks of the queue `{}`", queue.name))
        }
        _ => Ok(()),
    }
}

fn check_room_answer(
    answer: &RoomAnswer,
    cluster: &SharingView<'_>,
    request: &RoomRequest,
) -> Result<(), &'static str> {
    let candidate = |index: u32| {
        request.candidates.get(index as usize).ok_or("it names an agent that it was not shown")
    };
    match answer {
        RoomAnswer::Wait => Ok(()),
        RoomAnswer::Keep(index) if candidate(*index)?.may_keep => Ok(()),
        RoomAnswer::Keep(_) => Err("it keeps an agent that may not be kept"),
        RoomAnswer::Preempt { candidate: index, victims } => {
            check_victims(victims, candidate(*index)?, cluster, request)
        }
    }
}

/// Checks that `victims` are preemptible, and that all of them together, and no fewer, let the task fit.
fn check_victims(
    victims: &[u32],
    candidate: &CandidateView,
    cluster: &SharingView<'_>,
    request: &RoomRequest,
) -> Result<(), &'static str> {
    if victims.len() > request.most_victims as usize {
        return Err("it names more tasks than `max_per_minute` under [preemption] allows");
    }
    if !are_distinct_indexes(victims, candidate.tasks.len()) {
        return Err("it names a task twice, or one that it was not shown");
    }
    let victims: Vec<&TaskView> =
        victims.iter().filter_map(|&index| candidate.tasks.get(index as usize)).collect();
    if victims.iter().any(|task| !task.preemptible) {
        return Err("it names a task that is not preemptible");
    }

    let nothing = Amounts::default();
    let size_at = |row: u32| cluster.sizes.get(row as usize).unwrap_or(&nothing);
    let size_in_own_queue = |task: &TaskView| {
        if task.queue == Some(request.job.queue) { size_at(task.size) } else { &nothing }
    };
    let size = size_at(request.job.size);
    let fits = |freed: &Amounts, freed_in_own_queue: &Amounts| {
        let has_room = |name: &str| candidate.free.get(name) + freed.get(name) >= size.get(name);
        let is_within_limit = cluster.queues.get(request.job.queue as usize).is_some_and(|queue| {
            queue.spec.passed_limit(&queue.used.clone().less(freed_in_own_queue), size).is_none()
        });
        is_within_limit && cluster.resources.iter().all(|name| has_room(name))
    };
    let freed: Amounts = victims.iter().map(|task| size_at(task.size)).sum();
    let freed_in_own_queue: Amounts = victims.iter().map(|task| size_in_own_queue(task)).sum();
    if !fits(&freed, &freed_in_own_queue) {
        return Err("the waiting task would not fit once the tasks that it names had ended");
    }
    let is_needless = |task: &&TaskView| {
        fits(
            &freed.clone().less(size_at(task.size)),
            &freed_in_own_queue.clone().less(size_in_own_queue(task)),
        )
    };
    if victims.iter().any(is_needless) {
        return Err("it names more tasks than the waiting task needs");
    }
    Ok(())
}

fn are_distinct_indexes(indexes: &[u32], length: usize) -> bool {
    let mut seen = BTreeSet::new();
    indexes.iter().all(|&index| (index as usize) < length && seen.insert(index))
}

/// `handles` without those that repeat the one before. Most policies give all jobs one handle.
fn deduplicated(handles: impl Iterator<Item = JobHandle>) -> Vec<JobHandle> {
    let mut handles: Vec<JobHandle> = handles.collect();
    handles.dedup();
    handles
}
