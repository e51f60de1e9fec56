use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_mesos::{Agent, Offer};

use crate::{Caps, Cause, Job, JobId, Need, Usage};

/// A job as a round finds it.
#[derive(Clone, Debug)]
pub(crate) struct Demand {
    pub(crate) id: JobId,
    pub(crate) job: Arc<Job>,
    /// How many instances can be launched now.
    pub(crate) waiting: u32,
    /// What its tasks and executors hold.
    pub(crate) used: Usage,
    /// The agent of each task that has not ended, the oldest first.
    pub(crate) placements: Vec<Arc<Agent>>,
    pub(crate) executors: HashMap<AgentId, Executor>,
    /// Agents on which it keeps failing.
    pub(crate) avoided: Vec<AgentId>,
}

/// A custom executor that is running, or that this round starts.
#[derive(Clone, Debug)]
pub(crate) struct Executor {
    /// Mesos wants all of an executor's tasks in its own role.
    pub(crate) role: Option<Arc<str>>,
    pub(crate) resources: Vec<Resource>,
}

/// A job in a round: its demand, which shrinks as it is met, and the group that it belongs to.
pub(super) struct Seeker {
    pub(super) demand: Demand,
    pub(super) group: usize,
    pub(super) was_idle: bool,
}

impl Demand {
    /// What the job may still take.
    pub(super) fn allowance(&self) -> Caps {
        self.job.caps.less(self.used)
    }

    /// The cap that one more task would pass, with a new executor or without.
    pub(crate) fn cap_reached(&self, new_executor: bool) -> Option<Cause> {
        let Job { caps, shape, .. } = &*self.job;
        if *caps == Caps::default() {
            return None;
        }
        let mut after = Need::floor(&shape.needs);
        after += self.used;
        if let Some(executor) = shape.executor.as_ref().filter(|_| new_executor) {
            after += Need::floor(executor);
        }
        let over = |(name, amount)| {
            caps.on(name).filter(|&cap| amount > cap).map(|cap| Cause::Cap(name, cap))
        };
        [("cpus", after.cpus), ("mem", after.mem), ("gpus", after.gpus)].into_iter().find_map(over)
    }

    /// The job's executor on the agent of `offer`.
    pub(super) fn executor_on(&self, offer: &Offer) -> Option<&Executor> {
        self.executors.get(&offer.agent().id)
    }

    /// Why the job cannot use `offer`, whatever is in it and whatever the policies say.
    pub(super) fn barred_from(&self, offer: &Offer) -> Option<Cause> {
        let running = self.executor_on(offer).and_then(|executor| executor.role.as_ref());
        match (running.or(self.job.shape.role.as_ref()), offer.role()) {
            (Some(wanted), Some(offered)) if **wanted != *offered => {
                Some(Cause::Role(wanted.clone()))
            }
            _ => self.avoided.contains(&offer.agent().id).then_some(Cause::Avoided),
        }
    }

    /// Whether it has state that sets it apart from other jobs of its shape.
    pub(super) fn is_singular(&self) -> bool {
        self.job.caps != Caps::default()
            || self.job.shape.executor.is_some()
            || !self.avoided.is_empty()
    }
}
