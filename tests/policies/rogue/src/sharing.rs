//! The rogue's acts in the `queue` and `preemption` stages. Without an act, it keeps the order of the jobs
//! and preempts nothing.

use std::iter;

use haggle_sdk::{Agent, Cluster, Preemption, Queue, Remedy, RoomRequest, Timed, WaitingJob};

use crate::Rogue;

impl Queue for Rogue {
    fn order(&self, cluster: &Cluster, jobs: &[WaitingJob<'_, Self>], most: usize) -> Vec<usize> {
        let is_in_b = |job: &WaitingJob<'_, Self>| {
            cluster.queues.get(job.queue).is_some_and(|queue| queue.name == "b")
        };
        let mut jobs: Vec<_> = jobs.iter().enumerate().collect();
        match self.perform(None, &Agent::new("")).as_str() {
            // Answers that the host must reject.
            "rubbish" => return vec![usize::MAX; most],
            "repeat" => return vec![0; most],
            "omit-b" => jobs.retain(|(_, job)| !is_in_b(job)),
            // A valid answer, under which the queue `b` gets nothing while others wait.
            "b-last" => jobs.sort_by_key(|(_, job)| is_in_b(job)),
            _ => {}
        }
        jobs.iter().flat_map(|&(index, job)| iter::repeat_n(index, job.tasks)).take(most).collect()
    }
}

impl Preemption for Rogue {
    fn select(&self, _cluster: &Cluster, jobs: &[WaitingJob<'_, Self>]) -> Timed<Vec<usize>> {
        match self.perform(None, &Agent::new("")).as_str() {
            "select-rubbish" => Timed::always(vec![jobs.len()]),
            _ => Timed::always((0..jobs.len()).collect()),
        }
    }

    fn make_room(&self, _cluster: &Cluster, request: &RoomRequest<'_, Self>) -> Remedy {
        let first = |preemptible: bool, count: usize| {
            for (candidate, agent) in request.candidates.iter().enumerate() {
                let tasks = agent.tasks.iter().enumerate();
                let tasks = tasks.filter(|(_, task)| task.preemptible == preemptible);
                let victims: Vec<usize> = tasks.map(|(index, _)| index).take(count).collect();
                if !victims.is_empty() {
                    return Remedy::Preempt { candidate, victims };
                }
            }
            Remedy::Wait
        };
        match self.perform(None, &Agent::new("")).as_str() {
            // Answers that the host must reject.
            "protected" => first(false, 1),
            "too-many" => first(true, usize::MAX),
            "too-few" => Remedy::Preempt { candidate: 0, victims: Vec::new() },
            "twice" => Remedy::Preempt { candidate: 0, victims: vec![0, 0] },
            "rubbish" => Remedy::Preempt { candidate: usize::MAX, victims: vec![usize::MAX] },
            // Valid answers, if one task is as large as another, that respect no guarantee.
            "anyone" => first(true, 1),
            "keep" => {
                let agent = request.candidates.iter().position(|agent| agent.may_keep);
                agent.map_or(Remedy::Wait, Remedy::Keep)
            }
            _ => Remedy::Wait,
        }
    }
}
