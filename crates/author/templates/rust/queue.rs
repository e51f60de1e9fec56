use std::iter;

use haggle_sdk::{Cluster, Interest, Job, NoOptions, Policy, Queue, WaitingJob};

/// The settings, as listed in policy.toml.
#[derive(serde::Deserialize)]
struct Mine {
    first: Option<String>,
}

impl Policy for Mine {
    type Options = NoOptions;

    /// What the policy is shown of agents. This stage needs nothing of them.
    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Queue for Mine {
    /// An index into `jobs` for each of the first `most` tasks. `jobs` come by priority and arrival.
    fn order(&self, cluster: &Cluster, jobs: &[WaitingJob<NoOptions>], most: usize) -> Vec<usize> {
        let is_first =
            |job: usize| self.first.as_ref() == Some(&cluster.queues[jobs[job].queue].name);
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        order.sort_by_key(|&job| !is_first(job));
        order.into_iter().flat_map(|job| iter::repeat_n(job, jobs[job].tasks)).take(most).collect()
    }
}

haggle_sdk::export!(Mine: queue);
