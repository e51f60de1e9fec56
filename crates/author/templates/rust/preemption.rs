use haggle_sdk::{
    Cluster, Interest, Job, NoOptions, Policy, Preemption, Remedy, RoomRequest, Timed, WaitingJob,
};

/// The settings, as listed in policy.toml.
#[derive(serde::Deserialize)]
struct Mine {
    seconds: Option<u64>,
}

impl Policy for Mine {
    type Options = NoOptions;

    /// What the policy is shown of agents. The less it asks for, the cheaper a review is.
    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Preemption for Mine {
    /// The jobs that have waited for long enough, and when the next one will have.
    fn select(&self, cluster: &Cluster, jobs: &[WaitingJob<NoOptions>]) -> Timed<Vec<usize>> {
        let due = |job: usize| jobs[job].since + self.seconds.unwrap_or(30) * 1000;
        let (ready, later): (Vec<_>, Vec<_>) =
            (0..jobs.len()).partition(|&job| due(job) <= cluster.now);
        match later.into_iter().map(due).min() {
            Some(time) => Timed::until(ready, time),
            None => Timed::always(ready),
        }
    }

    /// One task of the same queue and a lower priority gives way, if its end is needed and enough.
    fn make_room(&self, _cluster: &Cluster, request: &RoomRequest<NoOptions>) -> Remedy {
        let job = &request.job;
        for (candidate, agent) in request.candidates.iter().enumerate() {
            let shortfall = agent.shortfall(job.size);
            let victim = agent.tasks.iter().position(|task| {
                let is_lesser = task.queue == Some(job.queue) && task.priority < job.priority;
                let is_enough = task.size.iter().zip(&shortfall).all(|(has, lack)| has >= lack);
                task.preemptible && is_lesser && is_enough
            });
            if let Some(victim) = victim.filter(|_| shortfall.iter().any(|&lack| lack > 0)) {
                return Remedy::Preempt { candidate, victims: vec![victim] };
            }
        }
        Remedy::Wait
    }
}

haggle_sdk::export!(Mine: preemption);
