//! Which running tasks a waiting task may preempt.
//!
//! Between queues, only a task that fits within its queue's guarantee may preempt. It is then protected by
//! that guarantee, so no two queues take the same room from each other in turn.

use haggle_sdk::{Cluster, NoOptions, QueueState, RoomRequest, RunningTask, WaitingJob};

/// The resources that nearly every task needs. Any other, such as `gpus`, is *scarce*.
const COMMON_RESOURCES: [&str; 3] = ["cpus", "mem", "disk"];

/// Why tasks are preempted. Each ground is tried only if the earlier ones make no room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ground {
    /// Other queues give back what they have borrowed, and none falls below its own guarantee.
    Guarantee,
    /// Tasks of a lower priority in the same queue give way too.
    Priority,
    /// A task gives way although only part of it is borrowed. Otherwise one huge task in a queue with a
    /// small guarantee could starve all the others.
    LastResort,
}

/// What one waiting task may take on one [`Ground`].
pub(crate) struct Rights<'a> {
    pub(crate) cluster: &'a Cluster,
    job: &'a WaitingJob<'a, NoOptions>,
    ground: Ground,
    is_guaranteed: bool,
}

/// Whether `queue` would still be within its guarantee with one more task of this `size`.
pub(crate) fn is_guaranteed(queue: &QueueState, size: &[u64]) -> bool {
    let mut queue = queue.clone();
    queue.add(size);
    queue.is_within_guarantee(size)
}

impl<'a> Rights<'a> {
    /// `None` if the task may take nothing on this ground.
    pub(crate) fn new(
        cluster: &'a Cluster,
        request: &'a RoomRequest<'a, NoOptions>,
        ground: Ground,
    ) -> Option<Self> {
        let job = &request.job;
        let is_guaranteed = is_guaranteed(&cluster.queues[job.queue], job.size);
        let rights = Self { cluster, job, ground, is_guaranteed };
        let mut tasks = request.candidates.iter().flat_map(|agent| &agent.tasks);
        let applies = match ground {
            Ground::Guarantee | Ground::LastResort => is_guaranteed,
            Ground::Priority => tasks.any(|task| task.preemptible && rights.outranks(task)),
        };
        applies.then_some(rights)
    }

    /// Whether `task` may be preempted, if its queue is as `queue` says and the agent lacks `shortfall`.
    pub(crate) fn may_preempt(
        &self,
        task: &RunningTask<'_, NoOptions>,
        queue: &mut QueueState,
        shortfall: &[u64],
    ) -> bool {
        if !task.preemptible {
            return false;
        }
        if task.queue == Some(self.job.queue) {
            return self.ground != Ground::Guarantee && self.outranks(task);
        }
        if !self.is_guaranteed {
            return false;
        }
        if queue.is_within_guarantee(task.size) {
            return self.ground == Ground::LastResort
                && self.borrows_scarce(task, queue, shortfall);
        }
        queue.remove(task.size);
        let falls_below_guarantee = queue.is_under_guarantee(task.size);
        queue.add(task.size);
        self.ground == Ground::LastResort || !falls_below_guarantee
    }

    /// Whether the waiting task's own queue may end up as `after`, once the victims have ended and the task
    /// runs. A higher priority must not take a queue beyond its guarantee while another could then preempt it.
    pub(crate) fn allows_result(&self, after: &QueueState) -> bool {
        let before = &self.cluster.queues[self.job.queue];
        let could_preempt = |other: &QueueState| {
            other.name != before.name
                && other.waiting > 0
                && other.used.iter().zip(&other.guarantee).any(|(used, guarantee)| used < guarantee)
        };
        !before.is_within_guarantee(self.job.size)
            || after.is_within_guarantee(self.job.size)
            || !self.cluster.queues.iter().any(could_preempt)
    }

    fn outranks(&self, task: &RunningTask<'_, NoOptions>) -> bool {
        task.queue == Some(self.job.queue) && task.priority < self.job.priority
    }

    /// Whether `task` holds a scarce resource that the waiting task lacks, with no guarantee of it. A guarantee
    /// of cpus alone does not protect a task on another queue's GPUs.
    fn borrows_scarce(
        &self,
        task: &RunningTask<'_, NoOptions>,
        queue: &QueueState,
        shortfall: &[u64],
    ) -> bool {
        let own = &self.cluster.queues[self.job.queue];
        let resources = self.cluster.resources.iter().enumerate();
        let mut needed_scarce = resources
            .filter(|(at, name)| {
                self.job.size[*at] > 0 && !COMMON_RESOURCES.contains(&name.as_str())
            })
            .map(|(at, _)| at);
        needed_scarce.clone().all(|at| own.guarantee[at] > 0)
            && needed_scarce
                .any(|at| shortfall[at] > 0 && task.size[at] > 0 && queue.guarantee[at] == 0)
    }
}
