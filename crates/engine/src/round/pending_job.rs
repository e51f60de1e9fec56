use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_mesos::{Agent, Offer};
use haggle_model::{Caps, JobId, JobSpec, Need, Usage};

use super::ReservedInstance;
use crate::reason::Cause;

/// A job as a round finds it.
#[derive(Clone, Debug)]
pub struct PendingJob {
    /// The job's id.
    pub id: JobId,
    /// The job as it was submitted.
    pub job: Arc<JobSpec>,
    /// How many instances can be launched now.
    pub waiting: u32,
    /// What its tasks and executors hold.
    pub used: Usage,
    /// The agent of each task that has not ended, the oldest first.
    pub placements: Vec<Arc<Agent>>,
    /// Its custom executor on each agent that has one.
    pub executors: HashMap<AgentId, Executor>,
    /// Agents on which it keeps failing.
    pub avoided: Vec<AgentId>,
    /// The master's region, if there is one and the job must stay in it.
    pub region: Option<Arc<str>>,
    /// The numbers of the waiting instances: those that have been tried, and those that have not.
    pub retries: Vec<u32>,
    /// The numbers of the waiting instances that have never been tried.
    pub untried: Range<u32>,
    /// What its instances that have no task hold.
    pub reserved_instances: Vec<ReservedInstance>,
    /// Those instances, and those that the round has reserved for.
    pub reserved_numbers: BTreeSet<u32>,
}

/// A custom executor that is running, or that this round starts.
#[derive(Clone, Debug)]
pub struct Executor {
    /// Mesos wants all of an executor's tasks in its own role.
    pub role: Option<Arc<str>>,
    /// The resources that it was started with.
    pub resources: Vec<Resource>,
    /// The position of the offer that pays for it, if that is this round's.
    pub paid_by: Option<usize>,
}

/// A job in a round: its demand, which shrinks as it is met, and the group that it belongs to.
pub(super) struct JobProgress {
    pub(super) pending: PendingJob,
    pub(super) class: usize,
    pub(super) was_idle: bool,
    /// Why an instance that has a holding waits, and why for each of its own agent's offers.
    pub(super) reservation_cause: Option<Cause>,
    pub(super) failures: HashMap<usize, Cause>,
}

impl JobProgress {
    pub(super) fn new(pending: PendingJob, class: usize) -> Self {
        Self {
            was_idle: pending.waiting == 0,
            pending,
            class,
            reservation_cause: None,
            failures: HashMap::default(),
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.pending.waiting > 0 || self.reservation_cause.is_some()
    }
}

impl PendingJob {
    /// A framework behind the gateway, which has no instances.
    pub(super) fn open(job: Arc<JobSpec>, used: Usage, placements: Vec<Arc<Agent>>) -> Self {
        Self {
            id: JobId::default(),
            job,
            waiting: 0,
            used,
            placements,
            executors: HashMap::default(),
            avoided: Vec::new(),
            region: None,
            retries: Vec::new(),
            untried: 0..0,
            reserved_instances: Vec::new(),
            reserved_numbers: BTreeSet::new(),
        }
    }

    /// The instances that were waiting when the round began.
    pub(super) fn ready(&self) -> impl Iterator<Item = u32> {
        self.retries.iter().copied().chain(self.untried.clone())
    }

    pub(super) fn is_ready(&self, instance: u32) -> bool {
        self.untried.contains(&instance) || self.retries.binary_search(&instance).is_ok()
    }

    /// What the job may still take.
    pub(super) fn remaining_caps(&self) -> Caps {
        self.job.caps.less(self.used)
    }

    /// The cap that one more task would pass, with a new executor or without.
    pub(crate) fn cap_reached(&self, new_executor: bool) -> Option<Cause> {
        let JobSpec { caps, placement, .. } = &*self.job;
        if *caps == Caps::default() {
            return None;
        }
        let mut after = Need::floor(&placement.needs);
        after += self.used;
        if let Some(executor) = placement.executor.as_ref().filter(|_| new_executor) {
            after += Need::floor(executor);
        }
        let over = |(name, amount)| {
            caps.on(name).filter(|&cap| amount > cap).map(|cap| Cause::Cap(name, cap))
        };
        [("cpus", after.cpus), ("mem", after.mem), ("gpus", after.gpus)].into_iter().find_map(over)
    }

    /// The job's executor on the agent of `offer`.
    pub(super) fn executor_on(&self, offer: &Offer) -> Option<&Executor> {
        if self.executors.is_empty() { None } else { self.executors.get(&offer.agent().id) }
    }

    /// Why the job cannot use `offer`, whatever is in it and whatever the policies say.
    #[inline]
    pub(super) fn barred_from(&self, offer: &Offer) -> Option<Cause> {
        if let Some(region) = &self.region
            && offer.agent().is_outside(region)
        {
            return Some(Cause::Region(region.clone(), self.job.placement.kind));
        }
        let is_free = self.job.placement.role.is_none()
            && self.executors.is_empty()
            && self.avoided.is_empty();
        if is_free { None } else { self.bar(offer) }
    }

    fn bar(&self, offer: &Offer) -> Option<Cause> {
        let running = self.executor_on(offer).and_then(|executor| executor.role.as_ref());
        match running.or(self.job.placement.role.as_ref()) {
            Some(wanted) if offer.role().is_some_and(|offered| **wanted != *offered) => {
                Some(Cause::Role(wanted.clone()))
            }
            _ => self.avoided.iter().any(|id| *id == offer.agent().id).then_some(Cause::Avoided),
        }
    }

    /// Whether it has state that sets it apart from other jobs of its shape.
    pub(super) fn is_singular(&self) -> bool {
        self.job.caps != Caps::default()
            || self.job.placement.executor.is_some()
            || !self.avoided.is_empty()
            || !self.reserved_instances.is_empty()
    }
}
