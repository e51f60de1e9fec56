//! A job as a round sees it, and the host's own checks of where it may run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_mesos::{Agent, Offer, Totals};
use haggle_model::{Caps, JobId, JobSpec, Need, Timestamp, Usage};

use super::ReservedInstance;
use super::budget::{Cutoff, Deferral};
use super::queue_roles::QueueRoles;
use crate::reason::Cause;
use crate::runner::JobTasks;

/// A job and its state at the start of a round. The round updates its own copy as it places tasks.
#[derive(Clone, Debug)]
pub struct PendingJob {
    /// The job's id.
    pub id: JobId,
    /// The job as it was submitted.
    pub job: Arc<JobSpec>,
    /// How many instances can be launched now.
    pub waiting: u32,
    /// Since when the longest-waiting of those instances has been ready.
    pub waiting_since: Option<Timestamp>,
    /// What the job's tasks and executors use.
    pub used: Usage,
    /// The agent of each task that has not ended, the oldest first.
    pub placements: Vec<Arc<Agent>>,
    /// The job's custom executor on each agent that has one.
    pub executors: HashMap<AgentId, Executor>,
    /// The agents on which the job keeps failing.
    pub avoided: Vec<AgentId>,
    /// The master's region, if there is one and the job must stay in it.
    pub region: Option<Arc<str>>,
    /// The roles that the job's queue lets it use, if it names none itself. The round fills this in.
    pub queue_roles: Option<QueueRoles>,
    /// The numbers of the waiting instances that have been tried before, in ascending order.
    pub retries: Vec<u32>,
    /// The numbers of the waiting instances that have never been tried.
    pub untried: Range<u32>,
    /// The instances that have holdings and no task.
    pub reserved_instances: Vec<ReservedInstance>,
    /// The numbers of `reserved_instances`, and of the instances that this round has reserved for.
    /// The round fills this in.
    pub reserved_numbers: BTreeSet<u32>,
    /// Whether this is the job's first round since it began to wait.
    pub is_new: bool,
    /// How many times in a row the job has used up its own fuel. With any, it is *demoted*: it comes after
    /// all the other jobs.
    pub demotions: u32,
    /// For a round that is run again: where the live round deferred the job, so that this one does too.
    pub deferral: Option<Deferral>,
}

/// A custom executor that is running, or that this round starts.
#[derive(Clone, Debug)]
pub struct Executor {
    /// The executor's role. Mesos requires all of its tasks to be in the same one.
    pub role: Option<Arc<str>>,
    /// The resources that the executor was started with.
    pub resources: Vec<Resource>,
    /// The position of the offer that the executor's resources come from, if this round starts it.
    pub paid_by: Option<usize>,
}

/// A job in the course of a round.
pub(super) struct JobProgress {
    pub(super) pending: PendingJob,
    /// The index of the job's equivalence class.
    pub(super) class: usize,
    /// The index of the account of the job's queue, if the round keeps accounts.
    pub(super) queue: usize,
    /// How many tasks and holdings the job has placed in its turns so far.
    pub(super) placed: usize,
    /// The position at which the search for the job's next task starts.
    pub(super) next_offer: usize,
    /// Whether the job gets no further turn.
    pub(super) is_finished: bool,
    /// Whether no instance was waiting when the round began.
    pub(super) was_idle: bool,
    /// Why the first instance that has a holding and was not launched still waits.
    pub(super) reservation_cause: Option<Cause>,
    /// For each position of an offer with an instance's holding, why the instance could not use it.
    pub(super) failures: HashMap<usize, Cause>,
    /// Why the round has not finished with the job, if it has not.
    pub(super) cutoff: Option<Cutoff>,
}

impl PendingJob {
    /// A job with no instance waiting. That is how a round sees a framework behind the gateway.
    pub fn idle(job: Arc<JobSpec>, used: Usage, placements: Vec<Arc<Agent>>) -> Self {
        Self {
            id: JobId::default(),
            job,
            waiting: 0,
            waiting_since: None,
            used,
            placements,
            executors: HashMap::default(),
            avoided: Vec::new(),
            region: None,
            queue_roles: None,
            retries: Vec::new(),
            untried: 0..0,
            reserved_instances: Vec::new(),
            reserved_numbers: BTreeSet::new(),
            is_new: false,
            demotions: 0,
            deferral: None,
        }
    }

    /// A job with nothing running, all of whose instances have waited `since` then.
    pub fn untried(id: JobId, job: Arc<JobSpec>, since: Timestamp) -> Self {
        let instances = job.instances;
        Self {
            id,
            waiting: instances,
            waiting_since: Some(since),
            untried: 0..instances,
            ..Self::idle(job, Usage::default(), Vec::new())
        }
    }

    /// The cap that one more task would pass, if any. `new_executor` says whether the task would also
    /// start the job's custom executor.
    pub(crate) fn cap_reached(&self, new_executor: bool) -> Option<Cause> {
        let JobSpec { caps, placement, .. } = &*self.job;
        if caps.is_unlimited() {
            return None;
        }
        let mut after = Need::floor(&placement.needs);
        after += self.used;
        if new_executor && let Some(executor) = &placement.executor {
            after += Need::floor(executor);
        }
        for (name, amount) in [("cpus", after.cpus), ("mem", after.mem), ("gpus", after.gpus)] {
            if let Some(cap) = caps.on(name)
                && amount > cap
            {
                return Some(Cause::Cap(name, cap));
            }
        }
        None
    }

    /// Whether an instance waits, and one more task would keep the job under its caps.
    pub(crate) fn wants_task(&self) -> bool {
        self.waiting > 0 && self.cap_reached(self.executors.is_empty()).is_none()
    }

    /// Takes one waiting task to be on `agent`, where it uses `usage`.
    pub(super) fn count_as_placed(&mut self, agent: &Arc<Agent>, usage: Usage) {
        self.waiting = self.waiting.saturating_sub(1);
        self.used += usage;
        self.placements.push(agent.clone());
    }

    pub(super) fn is_demoted(&self) -> bool {
        self.demotions > 0
    }

    /// How many of the waiting instances the job's caps leave room for, if each takes `least`.
    pub(super) fn tasks_within_caps(&self, least: &Totals) -> u64 {
        let remaining = self.remaining_caps();
        let within = |name| remaining.on(name)?.get().checked_div(least.get(name)?.get());
        ["cpus", "mem", "gpus"].into_iter().filter_map(within).fold(self.waiting.into(), u64::min)
    }

    /// Where the job's tasks are.
    pub(super) fn tasks(&self) -> JobTasks<'_> {
        JobTasks { job: self.id, agents: &self.placements }
    }

    /// What the job may still take under its caps.
    pub(super) fn remaining_caps(&self) -> Caps {
        self.job.caps.less(self.used)
    }

    /// The numbers of the instances that were waiting when the round began.
    pub(super) fn ready_instances(&self) -> impl Iterator<Item = u32> {
        self.retries.iter().copied().chain(self.untried.clone())
    }

    /// Whether `instance` was waiting when the round began.
    pub(super) fn is_ready(&self, instance: u32) -> bool {
        self.untried.contains(&instance) || self.retries.binary_search(&instance).is_ok()
    }

    /// The job's executor on the agent of `offer`.
    pub(super) fn executor_on(&self, offer: &Offer) -> Option<&Executor> {
        // Most jobs have none, and then the offer's agent need not be looked at.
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
        // The usual case is decided here, where it is inlined into the loop over the offers.
        let is_unrestricted = self.job.placement.role.is_none()
            && self.queue_roles.is_none()
            && self.executors.is_empty()
            && self.avoided.is_empty();
        if is_unrestricted { None } else { self.barred_by_role_or_failures(offer) }
    }

    /// Whether the job has state that sets it apart from other jobs with the same placement spec.
    pub(super) fn has_own_state(&self) -> bool {
        !self.job.caps.is_unlimited()
            || self.job.placement.executor.is_some()
            || !self.avoided.is_empty()
            || !self.reserved_instances.is_empty()
    }

    fn barred_by_role_or_failures(&self, offer: &Offer) -> Option<Cause> {
        let executor_role = self.executor_on(offer).and_then(|executor| executor.role.as_ref());
        if let Some(wanted) = executor_role.or(self.job.placement.role.as_ref())
            && offer.role().is_some_and(|offered| *offered != **wanted)
        {
            return Some(Cause::Role(wanted.clone()));
        }
        if executor_role.is_none()
            && let Some(cause) = self
                .queue_roles
                .as_ref()
                .zip(offer.role())
                .and_then(|(roles, role)| roles.bars(role))
        {
            return Some(cause);
        }
        self.avoided.iter().any(|id| *id == offer.agent().id).then_some(Cause::Avoided)
    }
}

impl JobProgress {
    pub(super) fn new(pending: PendingJob, class: usize, queue: usize) -> Self {
        Self {
            was_idle: pending.waiting == 0,
            pending,
            class,
            queue,
            placed: 0,
            next_offer: 0,
            is_finished: false,
            reservation_cause: None,
            failures: HashMap::default(),
            cutoff: None,
        }
    }

    /// Whether an instance still waits, either for any offer or for its own holding.
    pub(super) fn is_waiting(&self) -> bool {
        self.pending.waiting > 0 || self.reservation_cause.is_some()
    }
}
