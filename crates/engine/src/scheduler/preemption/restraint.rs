//! What holds preemption back whatever the policy says: the operator's rate, and a back-off after room has been made
//! in vain.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use haggle_mesos::proto::AgentId;
use haggle_model::{JobId, QueueName, Timestamp, doubled};

use crate::claim::Claim;

/// The window in which preemptions count against the rate.
const RATE_WINDOW: Duration = Duration::from_secs(60);

/// For how long nothing is preempted for a job, after its task has not got the room that was made for it. Each further
/// failure makes that four times as long.
const FIRST_JOB_PAUSE: Duration = Duration::from_secs(120);

/// The same for the job's whole queue. It is shorter, so that the queue's other jobs get a try first.
const FIRST_QUEUE_PAUSE: Duration = Duration::from_secs(30);

const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

/// The limits on preemption at present.
#[derive(Default)]
pub(super) struct Restraint {
    /// When each recent preemption was decided, the oldest first.
    recent: VecDeque<Timestamp>,
    paused_jobs: BTreeMap<JobId, Pause>,
    paused_queues: BTreeMap<QueueName, Pause>,
    /// The agents that have been kept for a job in vain, each with until when it is not kept for that job again.
    kept_in_vain: BTreeMap<(JobId, AgentId), Timestamp>,
    /// Whether an agent has been kept in vain, and no task has been launched or has ended anywhere since. Keeping
    /// another would be as useless.
    pub(super) is_at_rest: bool,
}

#[derive(Default)]
struct Pause {
    failures: u32,
    until: Timestamp,
}

impl Restraint {
    /// A restraint that counts preemptions at these `times` against the rate.
    pub(super) fn after(times: impl Iterator<Item = Timestamp>) -> Self {
        let mut recent: Vec<Timestamp> = times.collect();
        recent.sort();
        Self { recent: recent.into(), ..Self::default() }
    }

    /// The time until which `count` more preemptions must wait to keep within `max_per_minute`. `None` if they
    /// need not wait.
    pub(super) fn wait_for_rate(
        &mut self,
        now: Timestamp,
        count: usize,
        max_per_minute: u32,
    ) -> Option<Timestamp> {
        while self.recent.pop_front_if(|time| *time + RATE_WINDOW <= now).is_some() {}
        let surplus = (self.recent.len() + count)
            .checked_sub(max_per_minute as usize + 1)
            .filter(|_| count > 0)?;
        Some(self.recent.get(surplus).copied().unwrap_or(now) + RATE_WINDOW)
    }

    pub(super) fn count_preemption(&mut self, now: Timestamp) {
        self.recent.push_back(now);
    }

    /// Until when no room is made for a job in `queue`, if that is after `now`.
    pub(super) fn paused_until(
        &self,
        now: Timestamp,
        job: JobId,
        queue: &QueueName,
    ) -> Option<Timestamp> {
        let pauses = self.paused_jobs.get(&job).into_iter().chain(self.paused_queues.get(queue));
        pauses.map(|pause| pause.until).max().filter(|&until| until > now)
    }

    /// The jobs and agents that are not to be kept for each other.
    pub(super) fn kept_in_vain(
        &mut self,
        now: Timestamp,
    ) -> impl Iterator<Item = &(JobId, AgentId)> {
        self.kept_in_vain.retain(|_, until| *until > now);
        self.kept_in_vain.keys()
    }

    /// Notes that a claim has expired before its task had the room. An agent that was only kept is then left alone for
    /// as long as `max_keep`.
    pub(super) fn handle_failure(&mut self, now: Timestamp, claim: &Claim, max_keep: Duration) {
        if claim.is_keep() {
            self.kept_in_vain.insert((claim.job, claim.agent.id.clone()), now + max_keep);
            self.is_at_rest = true;
        } else {
            self.paused_jobs.entry(claim.job).or_default().extend(now, FIRST_JOB_PAUSE);
            self.paused_queues
                .entry(claim.queue.clone())
                .or_default()
                .extend(now, FIRST_QUEUE_PAUSE);
        }
    }

    /// Notes that a task of `job`, in `queue`, has got the room that was made for it.
    pub(super) fn handle_success(&mut self, job: JobId, queue: &QueueName) {
        self.paused_jobs.remove(&job);
        self.paused_queues.remove(queue);
    }

    /// Forgets the failures of the jobs that no longer wait.
    pub(super) fn retain_jobs(&mut self, is_waiting: impl Fn(JobId) -> bool) {
        self.paused_jobs.retain(|&job, _| is_waiting(job));
    }

    /// Forgets every failure, since the operator may have mended its cause.
    pub(super) fn forget_failures(&mut self) {
        *self = Self { recent: std::mem::take(&mut self.recent), ..Self::default() };
    }
}

impl Pause {
    /// Starts the next, longer pause. Claims that fail during a pause were made before it, and do not count again.
    fn extend(&mut self, now: Timestamp, first: Duration) {
        if self.until <= now {
            self.until = now + doubled(first, self.failures.saturating_mul(2), LONGEST_PAUSE);
            self.failures = self.failures.saturating_add(1);
        }
    }
}
