//! A job on record, with its instances and their attempts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::AgentId;
use serde::{Deserialize, Serialize};

use super::queue::IndexKeys;
use super::{Attempt, AttemptState};
use crate::round::{Executor, PendingJob};
use crate::time::{doubled, earliest};
use crate::{JobId, JobSpec, PendingReasons, Timestamp, Usage};

/// How many of an instance's attempts stay on record.
const KEPT_ATTEMPTS: usize = 10;

/// After this many failures on one agent, with no success there since, a job avoids it: at first
/// for `FIRST_AVOIDANCE`, and twice as long after each further failure.
const FAILURES_TO_AVOID: u32 = 3;
const FIRST_AVOIDANCE: Duration = Duration::from_secs(30);
const LONGEST_AVOIDANCE: Duration = Duration::from_secs(300);
const FAILURE_MEMORY: Duration = Duration::from_secs(1800);

/// A job, and all that has become of it.
#[derive(Clone, Debug)]
pub struct JobRecord {
    /// What was asked for.
    pub desired: DesiredState,
    /// The instances that have been tried, by number. Those past `wanted` were scaled away.
    pub instances: Vec<Instance>,
    /// Why it was still waiting after its last round.
    pub pending_reasons: Option<Arc<PendingReasons>>,
    pub(super) index_keys: IndexKeys,
}

/// What was asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    /// The job as it was submitted.
    pub job: Arc<JobSpec>,
    /// When.
    pub submitted: Timestamp,
    /// How many instances it is to have now.
    pub wanted: u32,
    /// Whether it has been stopped.
    pub stop: Option<Stop>,
}

/// How a job was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Its record stays.
    Killed,
    /// Its name is free at once, and its record goes with its last task.
    Deleted,
}

/// One of a job's instances. At most its last attempt has not ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// When it may be launched again, if it is to be.
    pub due: Option<Timestamp>,
    /// Its attempts in a row that ended soon after they began.
    pub consecutive_failures: u32,
    /// Its latest attempts, the oldest first.
    pub attempts: Vec<Attempt>,
}

/// A job's state in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    /// Waiting for an offer, with nothing running.
    Queued,
    /// At least one task has been launched and has not ended.
    Running,
    /// Waiting out a back-off, with nothing running.
    Retrying,
    /// Scaled to nothing.
    Idle,
    /// Stopped, with tasks that have yet to end.
    Killing,
    /// Stopped.
    Killed,
    /// Every instance finished.
    Finished,
    /// An instance failed, and none is left to run.
    Failed,
    /// An instance was lost, none failed, and none is left to run.
    Lost,
}

/// How many of a job's instances are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Waiting for an offer.
    pub waiting: u32,
    /// Waiting out a back-off.
    pub retrying: u32,
    /// Launched, and not ended.
    pub running: u32,
    /// Ended well.
    pub finished: u32,
    /// Ended badly, or killed by someone else.
    pub failed: u32,
    /// Lost with their agents.
    pub lost: u32,
}

impl JobState {
    /// Whether nothing more will run unless the job is scaled up.
    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Killed | Self::Finished | Self::Failed | Self::Lost)
    }

    /// Its name in listings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Idle => "idle",
            Self::Killing => "killing",
            Self::Killed => "killed",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Lost => "lost",
        }
    }
}

impl JobRecord {
    /// Its state.
    pub fn state(&self, now: Timestamp) -> JobState {
        match (self.counts(now), self.desired.stop) {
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

    /// Its instances' states.
    pub fn counts(&self, now: Timestamp) -> Counts {
        let wanted = self.wanted() as usize;
        let mut counts = Counts {
            waiting: wanted.saturating_sub(self.instances.len()) as u32,
            ..Counts::default()
        };
        for (number, instance) in self.instances.iter().enumerate() {
            match (instance.due, instance.attempts.last().map(|attempt| attempt.state)) {
                (Some(_), _) if number >= wanted => {}
                (Some(due), _) if due <= now => counts.waiting += 1,
                (Some(_), _) => counts.retrying += 1,
                (None, Some(state)) if !state.has_ended() => counts.running += 1,
                (None, _) if number >= self.desired.wanted as usize => {}
                (None, Some(AttemptState::Finished)) => counts.finished += 1,
                (None, Some(AttemptState::Lost)) => counts.lost += 1,
                (None, _) => counts.failed += 1,
            }
        }
        counts
    }

    /// Its attempts that have not ended.
    pub fn live(&self) -> impl Iterator<Item = &Attempt> {
        self.instances.iter().filter_map(Instance::live)
    }

    pub(super) fn new(desired: DesiredState, instances: Vec<Instance>) -> Self {
        Self { desired, instances, pending_reasons: None, index_keys: IndexKeys::default() }
    }

    /// How many instances may be launched, ever.
    pub(super) fn wanted(&self) -> u32 {
        if self.desired.stop.is_some() { 0 } else { self.desired.wanted }
    }

    /// The first instance from `number` on that can be launched now.
    pub(super) fn next_ready(&self, number: u32, now: Timestamp) -> Option<u32> {
        let is_ready = |it: &Instance| it.due.is_some_and(|due| due <= now);
        (number..self.wanted())
            .find(|&number| self.instances.get(number as usize).is_none_or(is_ready))
    }

    pub(super) fn pending(&self, id: JobId, now: Timestamp) -> PendingJob {
        let mut live: Vec<&Attempt> = self.live().collect();
        live.sort_by_key(|attempt| attempt.launched);
        let (mut used, mut executors) = (Usage::default(), HashMap::default());
        for attempt in &live {
            used += attempt.usage;
            let Some(info) = attempt.executor.as_ref() else { continue };
            executors.entry(attempt.agent.id.clone()).or_insert_with(|| {
                used += Usage::of(&info.resources);
                Executor {
                    role: attempt.role.clone(),
                    resources: info.resources.clone(),
                    paid_by: None,
                }
            });
        }
        let tried = (0..self.wanted()).zip(&self.instances);
        let retries = Vec::from_iter(
            tried.filter(|(_, it)| it.due.is_some_and(|due| due <= now)).map(|it| it.0),
        );
        let untried = self.instances.len() as u32..self.wanted();
        PendingJob {
            id,
            job: self.desired.job.clone(),
            waiting: (retries.len() + untried.len()) as u32,
            retries,
            untried,
            reserved_instances: Vec::new(),
            reserved_numbers: Default::default(),
            used,
            placements: live.iter().map(|attempt| attempt.agent.clone()).collect(),
            executors,
            avoided: self.avoided(now).map(|(agent, _)| agent.clone()).collect(),
            region: None,
        }
    }

    /// When a back-off or an avoidance ends, whichever is first.
    pub(super) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let instances = self.instances.iter().take(self.wanted() as usize);
        let retry = instances.filter_map(|instance| instance.due).filter(|&due| due > now).min();
        earliest(retry, self.avoided(now).map(|(_, until)| until).min())
    }

    /// The agents that it avoids, and until when.
    fn avoided(&self, now: Timestamp) -> impl Iterator<Item = (&AgentId, Timestamp)> {
        let attempts = self.instances.iter().flat_map(|instance| &instance.attempts);
        let recent = attempts
            .filter(|attempt| !attempt.kill_requested && now.since(attempt.since) < FAILURE_MEMORY);
        let mut endings: Vec<&Attempt> = recent
            .filter(|a| matches!(a.state, AttemptState::Failed | AttemptState::Finished))
            .collect();
        endings.sort_by_key(|attempt| attempt.since);
        let mut failures = BTreeMap::<&AgentId, (u32, Timestamp)>::new();
        for attempt in endings {
            let (count, last) = failures.entry(&attempt.agent.id).or_default();
            *count = if attempt.state == AttemptState::Failed { *count + 1 } else { 0 };
            *last = attempt.since;
        }
        failures.into_iter().filter_map(move |(agent, (count, last))| {
            let until = last
                + doubled(
                    FIRST_AVOIDANCE,
                    count.checked_sub(FAILURES_TO_AVOID)?,
                    LONGEST_AVOIDANCE,
                );
            (until > now).then_some((agent, until))
        })
    }
}

impl Instance {
    pub(super) fn live(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| !attempt.state.has_ended())
    }

    pub(super) fn live_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| !attempt.state.has_ended())
    }

    pub(super) fn next_number(&self) -> u32 {
        self.attempts.last().map_or(0, |attempt| attempt.number.saturating_add(1))
    }

    pub(super) fn begin(&mut self, attempt: Attempt) {
        self.due = None;
        self.attempts.drain(..self.attempts.len().saturating_sub(KEPT_ATTEMPTS - 1));
        self.attempts.reserve_exact(1);
        self.attempts.push(attempt);
    }
}
