//! A job on record: what was asked for, and what has become of its instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::AgentId;
use haggle_model::{
    AttemptState, Counts, JobId, JobSpec, JobState, RolloutState, Timestamp, Usage, doubled,
    earliest,
};

use super::attempt::Attempt;
use super::desired::{DesiredState, Stop};
use super::indexes::{IndexKeys, Rank};
use super::instance::Instance;
use crate::pending_reasons::PendingReasons;
use crate::round::{Executor, PendingJob};

/// A job avoids an agent after this many failures there, with no success there since.
const FAILURES_TO_AVOID: u32 = 3;
/// For how long an agent is avoided at first. That doubles with each further failure.
const FIRST_AVOIDANCE: Duration = Duration::from_secs(30);
/// The longest time for which an agent is avoided.
const LONGEST_AVOIDANCE: Duration = Duration::from_secs(300);
/// For how long a failure counts towards avoiding its agent.
const FAILURE_WINDOW: Duration = Duration::from_secs(1800);

/// A job, and all that has become of it.
#[derive(Clone, Debug)]
pub struct JobRecord {
    /// The job's id.
    pub id: JobId,
    /// The job's specification, and how many instances it is to have.
    pub desired: DesiredState,
    /// The instances that have been launched at least once, by number. Those beyond the job's
    /// number of instances were scaled away.
    pub instances: Vec<Instance>,
    /// Why the job was still waiting after its last round.
    pub pending_reasons: Option<Arc<PendingReasons>>,
    /// The keys under which the indexes have the job at present.
    pub(super) index_keys: IndexKeys,
    /// How many instances, from number 0 on, are known to have finished, with no failure before that. Only
    /// a restart changes them, so a pass over the instances skips them. Otherwise a large batch job would cost more with
    /// every task that it has run.
    pub(super) finished_prefix: u32,
    /// When the job's rollout must next be looked at, if nothing changes before then.
    pub(super) rollout_timer: Option<Timestamp>,
}

impl JobRecord {
    pub(super) fn new(id: JobId, desired: DesiredState, instances: Vec<Instance>) -> Self {
        Self {
            id,
            desired,
            instances,
            pending_reasons: None,
            index_keys: IndexKeys::default(),
            finished_prefix: 0,
            rollout_timer: None,
        }
    }

    /// The job's state in one word.
    pub fn state(&self, now: Timestamp) -> JobState {
        match (self.counts(now), self.desired.stop) {
            // The news that the last task has finished can come after the deadline.
            (Counts { running: 0, finished: finished @ 1.., .. }, Some(Stop::DeadlinePassed))
                if finished == self.desired.job.instances =>
            {
                JobState::Finished
            }
            (Counts { running: 0, .. }, Some(Stop::DeadlinePassed)) => JobState::Failed,
            (Counts { running: 0, .. }, Some(_)) => JobState::Killed,
            (_, Some(_)) => JobState::Killing,
            (Counts { running: 1.., .. }, _) => JobState::Running,
            (Counts { waiting: 1.., .. }, _) => JobState::Queued,
            (Counts { retrying: 1.., .. }, _) => JobState::Retrying,
            (Counts { failed: 1.., .. }, _) => JobState::Failed,
            (Counts { lost: 1.., .. }, _) => JobState::Lost,
            (Counts { finished: 1.., .. }, _) => JobState::Finished,
            _ => JobState::Idle,
        }
    }

    /// How many of the job's instances are in each state.
    pub fn counts(&self, now: Timestamp) -> Counts {
        let launchable = self.launchable_instances();
        let untried = launchable.saturating_sub(self.instances.len() as u32);
        let finished = self.finished_prefix.min(self.desired.job.instances);
        let mut counts = Counts { waiting: untried, finished, ..Counts::default() };
        for (number, instance) in self.later_instances() {
            match (instance.due, instance.attempts.last().map(|attempt| attempt.state)) {
                // An instance that was stopped or scaled away counts only while its task runs.
                (Some(_), _) if number >= launchable => {}
                (Some(due), _) if due <= now => counts.waiting += 1,
                (Some(_), _) => counts.retrying += 1,
                (None, Some(state)) if !state.has_ended() => counts.running += 1,
                (None, _) if number >= self.desired.job.instances => {}
                (None, Some(AttemptState::Finished)) => counts.finished += 1,
                (None, Some(AttemptState::Lost)) => counts.lost += 1,
                (None, _) => counts.failed += 1,
            }
        }
        counts
    }

    /// The job's attempts that have not ended.
    pub fn live(&self) -> impl Iterator<Item = &Attempt> {
        self.later_instances().filter_map(|(_, instance)| instance.live())
    }

    /// Whether the job has neither been stopped nor ended.
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.desired.stop.is_none() && !self.state(now).has_ended()
    }

    /// When the job ended, if it had at the last [`poll_output`](crate::Scheduler::poll_output).
    pub fn ended(&self) -> Option<Timestamp> {
        self.index_keys.finished
    }

    /// The version of the job that `attempt` runs, which must not have ended.
    #[inline]
    pub fn version_of(&self, attempt: &Attempt) -> &Arc<JobSpec> {
        self.desired.version(attempt.version)
    }

    /// What the job's tasks and executors use together.
    pub(crate) fn usage(&self) -> Usage {
        let mut used = Usage::default();
        let mut executors = BTreeSet::new();
        for attempt in self.live() {
            used += attempt.amounts.usage();
            if let Some(executor) = &attempt.executor
                && executors.insert(&executor.executor_id)
            {
                used += Usage::of(&executor.resources);
            }
        }
        used
    }

    /// Whether the job has a task that has not ended in the custom executor of `attempt`.
    pub(super) fn uses_executor_of(&self, attempt: &Attempt) -> bool {
        self.live().any(|other| other.executor_id() == attempt.executor_id())
    }

    /// When the first back-off after `now` ends, if an instance is backing off.
    pub fn next_retry(&self, now: Timestamp) -> Option<Timestamp> {
        let launchable =
            self.later_instances().take_while(|&(number, _)| number < self.launchable_instances());
        launchable.filter_map(|(_, instance)| instance.due).filter(|&due| due > now).min()
    }

    /// The instance with this number, if it has ever been launched.
    pub fn instance(&self, number: u32) -> Option<&Instance> {
        self.instances.get(number as usize)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.desired.stop == Some(Stop::Deleted)
    }

    /// How many instances, counted from number 0, may be launched. A stopped job has none.
    pub(crate) fn launchable_instances(&self) -> u32 {
        if self.desired.stop.is_some() { 0 } else { self.desired.job.instances }
    }

    /// Whether an instance is still to be launched, now or after a back-off.
    pub(crate) fn is_to_launch(&self, number: u32) -> bool {
        number < self.launchable_instances()
            && self.instance(number).is_none_or(|instance| instance.due.is_some())
    }

    /// Whether an instance can be launched now.
    pub(crate) fn is_ready(&self, number: u32, now: Timestamp) -> bool {
        number < self.launchable_instances()
            && self.instance(number).is_none_or(|instance| instance.is_ready(now))
    }

    /// The first instance, from number `first` on, that can be launched now.
    pub(crate) fn next_ready(&self, first: u32, now: Timestamp) -> Option<u32> {
        (first.max(self.finished_prefix)..self.launchable_instances())
            .find(|&number| self.is_ready(number, now))
    }

    /// Whether an instance can be launched now, and is to run the version with the number `version`.
    pub(crate) fn is_ready_for(&self, number: u32, version: u32, now: Timestamp) -> bool {
        self.is_ready(number, now) && self.next_version(number) == version
    }

    /// The number of the version that an instance's next task will run.
    fn next_version(&self, number: u32) -> u32 {
        match self.instance(number) {
            Some(instance) => self.desired.version(instance.version).version,
            None => self.desired.job.version,
        }
    }

    /// The first instance, from number `first` on, that [is ready](Self::is_ready_for) for `version`.
    pub(crate) fn next_ready_for(&self, first: u32, version: u32, now: Timestamp) -> Option<u32> {
        (first.max(self.finished_prefix)..self.launchable_instances())
            .find(|&number| self.is_ready_for(number, version, now))
    }

    /// The version whose instances the next round places. An instance that a rollout has not reached keeps its
    /// old version, so a bad version cannot spread through restarts. A round places one version of a job, and the
    /// present one goes first.
    pub(crate) fn version_to_place(&self, now: Timestamp) -> &Arc<JobSpec> {
        let present = &self.desired.job;
        if self.desired.outdated().is_empty() {
            return present;
        }
        let ready_version =
            |job: &&Arc<JobSpec>| self.next_ready_for(0, job.version, now).is_some();
        let mut ready = [present].into_iter().chain(self.desired.outdated()).filter(ready_version);
        // Once the rollout has stopped, the present version may never fit, and must not hold up the others.
        let state = self.desired.rollout.as_ref().map(|rollout| rollout.state);
        let is_stopped = state == Some(RolloutState::Stopped);
        let chosen = if is_stopped { ready.next_back() } else { ready.next() };
        chosen.unwrap_or(present)
    }

    /// The number that an instance's next attempt will have.
    pub(crate) fn next_attempt_number(&self, instance: u32) -> u32 {
        self.instance(instance).map_or(0, Instance::next_attempt_number)
    }

    /// The job as a round sees it, apart from its reservations and its region.
    pub(crate) fn pending_job(&self, now: Timestamp) -> PendingJob {
        let job = self.version_to_place(now);
        let mut live: Vec<&Attempt> = self.live().collect();
        live.sort_by_key(|attempt| attempt.launched);
        let mut executors = HashMap::default();
        for attempt in live.iter().filter(|attempt| attempt.version == job.version) {
            if let Some(executor) = &attempt.executor
                && !executors.contains_key(&attempt.agent.id)
            {
                let role = attempt.role.clone();
                let running =
                    Executor { role, resources: executor.resources.clone(), paid_by: None };
                executors.insert(attempt.agent.id.clone(), running);
            }
        }

        let mut retries = Vec::new();
        let mut first_ready = None;
        for (number, instance) in self.later_instances() {
            if self.is_ready_for(number, job.version, now) {
                retries.push(number);
                first_ready = earliest(first_ready, instance.due);
            }
        }
        let mut untried = self.instances.len() as u32..self.launchable_instances();
        if job.version != self.desired.job.version {
            untried.end = untried.start;
        }
        if !untried.is_empty() {
            first_ready = Some(self.desired.submitted);
        }
        PendingJob {
            waiting_since: first_ready.map(|time| self.desired.ready_since(Some(time))),
            id: self.id,
            job: job.clone(),
            waiting: (retries.len() + untried.len()) as u32,
            retries,
            untried,
            reserved_instances: Vec::new(),
            reserved_numbers: BTreeSet::new(),
            used: self.usage(),
            placements: live.iter().map(|attempt| attempt.agent.clone()).collect(),
            executors,
            avoided: self.avoided_agents(now, job.version).into_keys().cloned().collect(),
            region: None,
            queue_roles: None,
            is_new: self.pending_reasons.is_none(),
            demotions: 0,
            deferral: None,
        }
    }

    /// Adds the instances that have finished since the last call to the [finished prefix](Self::finished_prefix).
    pub(super) fn extend_finished_prefix(&mut self) {
        while let Some(Instance { due: None, attempts, .. }) = self.instance(self.finished_prefix)
            && let [earlier @ .., Attempt { state: AttemptState::Finished, .. }] =
                attempts.as_slice()
            && earlier.iter().all(|attempt| attempt.kill_requested)
        {
            self.finished_prefix += 1;
        }
    }

    /// The keys under which the indexes should have the job at `now`.
    pub(super) fn current_index_keys(&self, now: Timestamp) -> IndexKeys {
        let pending = self.pending_job(now);
        let is_waiting = pending.waiting > 0;
        let is_running_application =
            pending.job.placement.kind.is_application() && self.desired.stop.is_none();
        let next_change = self.next_change(now, pending.job.version);
        let next_check = self.live().filter_map(Attempt::next_check).min();
        let unfinished = !self.state(now).has_ended();
        let deadline =
            self.desired.deadline().filter(|_| unfinished && self.desired.stop.is_none());
        IndexKeys {
            rank: (is_waiting || is_running_application).then(|| Rank::of(&self.desired.job)),
            wants_offers: pending.wants_task(),
            role: pending.job.placement.role.clone(),
            version: pending.job.version,
            next_change,
            timer: [next_check, next_change, deadline, self.rollout_timer]
                .into_iter()
                .flatten()
                .min(),
            unfinished,
            finished: (!unfinished).then(|| self.last_state_change()),
        }
    }

    /// When the job was stopped or an attempt last changed its state, or else when the job was submitted.
    fn last_state_change(&self) -> Timestamp {
        let last_attempts = self.instances.iter().filter_map(|instance| instance.attempts.last());
        let changes = last_attempts.map(|attempt| attempt.since).chain(self.desired.stopped);
        changes.max().unwrap_or(self.desired.submitted)
    }

    /// When the first back-off ends, or the job first stops avoiding an agent.
    fn next_change(&self, now: Timestamp, version: u32) -> Option<Timestamp> {
        earliest(self.next_retry(now), self.avoided_agents(now, version).into_values().min())
    }

    /// The instances after the [finished prefix](Self::finished_prefix), with their numbers.
    pub(in crate::scheduler) fn later_instances(&self) -> impl Iterator<Item = (u32, &Instance)> {
        (self.finished_prefix..).zip(self.instances.iter().skip(self.finished_prefix as usize))
    }

    /// The agents on which one version of the job keeps failing, and until when it avoids each.
    fn avoided_agents(&self, now: Timestamp, version: u32) -> BTreeMap<&AgentId, Timestamp> {
        let mut later_attempts =
            self.later_instances().flat_map(|(_, instance)| &instance.attempts);
        if later_attempts.all(|attempt| attempt.state != AttemptState::Failed) {
            return BTreeMap::new();
        }
        let mut endings = Vec::new();
        for attempt in self.instances.iter().flat_map(|instance| &instance.attempts) {
            let ended_by_itself = attempt.version == version
                && !attempt.kill_requested
                && matches!(attempt.state, AttemptState::Failed | AttemptState::Finished);
            if ended_by_itself && now.since(attempt.since) < FAILURE_WINDOW {
                endings.push(attempt);
            }
        }
        endings.sort_by_key(|attempt| attempt.since);

        let mut failures_in_a_row = BTreeMap::<&AgentId, u32>::new();
        let mut avoided = BTreeMap::new();
        for attempt in endings {
            let failures = failures_in_a_row.entry(&attempt.agent.id).or_default();
            *failures = if attempt.state == AttemptState::Failed { *failures + 1 } else { 0 };
            match failures.checked_sub(FAILURES_TO_AVOID) {
                Some(further) => {
                    let avoidance = doubled(FIRST_AVOIDANCE, further, LONGEST_AVOIDANCE);
                    avoided.insert(&attempt.agent.id, attempt.since + avoidance);
                }
                None => {
                    avoided.remove(&attempt.agent.id);
                }
            }
        }
        avoided.retain(|_, until| *until > now);
        avoided
    }
}
