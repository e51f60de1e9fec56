//! The jobs on record, with their indexes.
//!
//! Every change to a job goes through [`Jobs`], which notes what must be stored and what the rest
//! of the scheduler must hear of. Code outside this module only ever gets a `&JobRecord`.

mod activity;
mod attempt;
mod availability;
mod changes;
mod desired;
mod effects;
mod indexes;
mod instance;
mod problem;
mod recent_ports;
mod record;
mod rollout;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{TaskId, TaskState, TaskStatus};
use haggle_mesos::{Offer, call};
use haggle_model::{
    Amounts, AttemptState, JobId, JobKind, JobName, JobSpec, Timestamp, earliest, impossible,
};

pub use self::attempt::{Attempt, Check, Health, Replacement};
pub(super) use self::availability::Availability;
pub use self::desired::{DesiredState, Rollout, Stop};
pub(super) use self::effects::{DueChecks, Effects};
use self::effects::{TaskChange, Unsaved};
use self::indexes::{IndexKeys, JobIndexes};
pub use self::instance::Instance;
use self::recent_ports::RecentPorts;
pub use self::record::JobRecord;
use self::rollout::IsTrapped;
use self::usage::UsageByQueue;
use crate::activity::{Activity, TaskRef};
use crate::claim::PreemptedFor;
use crate::pending_reasons::PendingReasons;
use crate::round::{PendingJob, PortHistories};

/// All the jobs on record.
#[derive(Default)]
pub(super) struct Jobs {
    records: BTreeMap<JobId, JobRecord>,
    next_id: JobId,
    /// The ids of the jobs that have not been deleted.
    by_name: HashMap<JobName, JobId>,
    /// Every attempt that has not ended.
    by_task: HashMap<TaskId, LiveTask>,
    indexes: JobIndexes,
    /// The jobs that have changed since they were last put in their places in `indexes`.
    dirty: BTreeSet<JobId>,
    /// Since when haggle has been subscribed and not paused, if it is.
    launching_since: Option<Timestamp>,
    recent_ports: RecentPorts,
    /// What the live tasks and their executors use.
    pub(super) usage: UsageByQueue,
    unsaved: Unsaved,
    effects: Effects,
    /// What has happened since the last [`Self::take_activity`].
    activity: Vec<Activity>,
}

/// What is known of an attempt that has not ended, besides what is stored.
struct LiveTask {
    instance: InstanceId,
    /// Since when the instance has been ready to run. `None` once the task has started.
    waiting_since: Option<Timestamp>,
}

/// One instance of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InstanceId {
    pub(super) job: JobId,
    pub(super) number: u32,
}

impl Jobs {
    pub(super) fn restore(
        next_id: JobId,
        stored: BTreeMap<JobId, (DesiredState, Vec<Instance>)>,
    ) -> Self {
        let mut jobs = Self { next_id, ..Self::default() };
        for (id, (desired, mut instances)) in stored {
            // Checks are not stored: every task is checked once there is a subscription.
            for attempt in instances.iter_mut().flat_map(|instance| &mut instance.attempts) {
                attempt.check = None;
                // The first release stored only a task's cpus, memory and GPUs.
                if desired.rollout.is_none() && attempt.amounts.others().next().is_none() {
                    attempt.amounts +=
                        &Amounts::least(&desired.job.placement.needs).others().collect();
                }
            }
            jobs.index(JobRecord::new(id, desired, instances));
        }
        jobs.recent_ports = RecentPorts::of(jobs.records.values());
        jobs
    }

    /// The id that the next job will get.
    pub(super) fn next_id(&self) -> JobId {
        self.next_id
    }

    pub(super) fn get(&self, id: JobId) -> Option<&JobRecord> {
        self.records.get(&id)
    }

    /// The job with this name. A deleted job has no name.
    pub(super) fn find(&self, name: &str) -> Option<&JobRecord> {
        self.get(*self.by_name.get(name)?)
    }

    /// All jobs in their order of arrival, including deleted ones whose tasks have yet to end.
    pub(super) fn iter(&self) -> impl Iterator<Item = &JobRecord> {
        self.records.values()
    }

    /// The jobs that had not ended at the last [`Self::reconcile`], in their order of arrival.
    pub(super) fn unfinished_jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.indexes.unfinished_jobs().filter_map(|id| self.get(id))
    }

    /// The attempts of all jobs that have not ended.
    pub(super) fn live_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.iter().flat_map(JobRecord::live)
    }

    /// The instance whose live attempt is this task.
    pub(super) fn instance_of(&self, task: &TaskId) -> Option<InstanceId> {
        self.by_task.get(task).map(|task| task.instance)
    }

    /// The jobs that rounds see, in the order in which they are placed.
    pub(super) fn queued(&self) -> impl Iterator<Item = &JobRecord> {
        self.indexes.in_order().filter_map(|id| self.get(id))
    }

    /// Whether some job wants offers for `role`.
    pub(super) fn wants(&self, role: &str) -> bool {
        self.indexes.wants(role)
    }

    /// The roles that waiting jobs insist on.
    pub(super) fn required_roles(&self) -> impl Iterator<Item = &str> {
        self.indexes.required_roles()
    }

    /// How many jobs of one kind have not ended.
    pub(super) fn unfinished(&self, kind: JobKind) -> usize {
        self.indexes.unfinished(kind)
    }

    /// The jobs of one kind that have ended, each after the time when it did, the earliest first.
    pub(super) fn finished(&self, kind: JobKind) -> &BTreeSet<(Timestamp, JobId)> {
        self.indexes.finished(kind)
    }

    /// The port histories that a round over `offers` for `pending_jobs` can need.
    pub(super) fn port_histories(
        &self,
        offers: &[Offer],
        pending_jobs: &[PendingJob],
    ) -> PortHistories {
        self.recent_ports.for_round(offers, pending_jobs)
    }

    /// When [`Self::reconcile`] will have something to do, if no job changes before then.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.indexes.timeout()
    }

    /// Whether some job has changed since the last [`Self::reconcile`].
    pub(super) fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Adds a job whose name is free.
    pub(super) fn add(&mut self, now: Timestamp, job: JobSpec) -> JobId {
        let id = self.next_id;
        self.next_id = JobId(id.0 + 1);
        self.index(JobRecord::new(id, DesiredState::new(now, job), Vec::new()));
        self.unsaved.desired.insert(id);
        self.report_job(now, id);
        id
    }

    /// Notes whether tasks can be launched from `now` on, and returns whether that has changed. While they
    /// cannot, rollouts wait.
    pub(super) fn set_launching(&mut self, now: Timestamp, is_launching: bool) -> bool {
        let has_changed = is_launching != self.launching_since.is_some();
        if has_changed {
            self.launching_since = is_launching.then_some(now);
            self.review_rollouts();
        }
        has_changed
    }

    /// Has the next [`Self::reconcile`] look at every rollout that is not complete.
    pub(super) fn review_rollouts(&mut self) {
        for id in self.indexes.unfinished_jobs() {
            if self.records.get(&id).is_some_and(|record| record.desired.open_rollout().is_some()) {
                self.dirty.insert(id);
            }
        }
    }

    /// Notes why a job still waits.
    pub(super) fn set_pending_reasons(&mut self, id: JobId, reasons: Arc<PendingReasons>) {
        if let Some(record) = self.records.get_mut(&id) {
            record.pending_reasons = Some(reasons);
        }
    }

    /// Allocates room in the indexes for `count` more tasks.
    pub(super) fn expect_launches(&mut self, count: usize) {
        self.by_task.reserve(count);
    }

    /// Records that an instance is being launched, and whether that starts the task's custom executor.
    pub(super) fn begin_attempt(
        &mut self,
        id: InstanceId,
        mut attempt: Attempt,
        starts_executor: bool,
    ) {
        let Some(record) = self.records.get_mut(&id.job) else {
            return impossible!("job {} is launched, and is not on record", id.job.0);
        };
        // Instances with reservations start in any order, so some with lower numbers may be new.
        for number in record.instances.len() as u32..=id.number {
            let (due, version) = (Some(attempt.launched), record.desired.job.version);
            record.instances.push(Instance { due, version, ..Instance::default() });
            if number < id.number {
                self.unsaved.instances.insert(InstanceId { number, ..id });
            }
        }
        if let Some(instance) = record.instances.get_mut(id.number as usize) {
            attempt.expect_first_update();
            let job = record.desired.version(attempt.version);
            self.recent_ports.record_launch(job, &attempt, instance.attempts.last());
            let retry_due = instance.due.filter(|_| attempt.number > 0);
            let waiting_since = Some(record.desired.ready_since(retry_due));
            self.by_task.insert(attempt.task_id.clone(), LiveTask { instance: id, waiting_since });
            self.usage.add(job, &attempt, starts_executor);
            self.effects.started.push(TaskChange::of(&attempt, job));
            instance.begin(attempt);
        }
        self.unsaved.instances.insert(id);
        self.dirty.insert(id.job);
    }

    /// Takes a status update for an instance's live attempt. `reported` is the update's state, and
    /// `grace` is for how long a task may be unreachable. If the update ends the last task of a
    /// custom executor, this gives the call that shuts the executor down.
    pub(super) fn handle_update(
        &mut self,
        now: Timestamp,
        id: InstanceId,
        status: &TaskStatus,
        reported: TaskState,
        grace: Duration,
    ) -> Option<Call> {
        self.edit_live_attempt(now, id, attempt::reason_of(status), |attempt| {
            attempt.apply_update(now, status, reported, grace);
        });
        let record = self.records.get(&id.job)?;
        let attempt = record.instance(id.number)?.attempts.last()?;
        let executor = attempt.executor.as_ref()?;
        let is_idle = !record.uses_executor_of(attempt);
        is_idle.then(|| call::shutdown(executor.executor_id.clone(), attempt.agent.id.clone()))
    }

    /// The job and the attempt of a task that has not ended.
    pub(super) fn live_task(&self, task: &TaskId) -> Option<(&JobRecord, &Attempt)> {
        let id = self.instance_of(task)?;
        let record = self.get(id.job)?;
        Some((record, record.instance(id.number)?.live()?))
    }

    /// Has a live task killed, so that another gets its room. Its instance is queued again when it has ended.
    pub(super) fn preempt(&mut self, now: Timestamp, task: &TaskId, preempted_for: PreemptedFor) {
        let Some(id) = self.instance_of(task) else {
            return impossible!("the task `{task}` is preempted, and is not live");
        };
        self.edit_live_attempt(now, id, None, |attempt| {
            attempt.request_kill();
            attempt.preempted_for = Some(Box::new(preempted_for));
        });
        self.activity.push(Activity::TaskPreempted(TaskRef {
            id: task.clone(),
            job: id.job,
            instance: id.number,
        }));
    }

    /// Ends every attempt, because the master has removed the framework.
    pub(super) fn end_all_attempts(&mut self, now: Timestamp) {
        let instances: Vec<InstanceId> = self.by_task.values().map(|task| task.instance).collect();
        for id in instances {
            self.edit_live_attempt(now, id, None, |attempt| attempt.end_with_framework(now));
        }
    }

    /// Schedules a check of every live task at once: a reconciliation, or the kill if one is
    /// requested.
    pub(super) fn check_all_attempts(&mut self, now: Timestamp) {
        for record in self.records.values_mut() {
            for attempt in record.instances.iter_mut().filter_map(Instance::live_mut) {
                attempt.check_from(now);
                self.dirty.insert(record.id);
            }
        }
    }

    /// Brings each job that has changed, or whose timer is due, up to date in the indexes, and adds
    /// its due checks to `checks`. Without a subscription, checks are dropped instead.
    pub(super) fn reconcile(
        &mut self,
        now: Timestamp,
        is_subscribed: bool,
        is_trapped: IsTrapped<'_>,
        checks: &mut DueChecks,
    ) {
        self.dirty.extend(self.indexes.due(now));
        while let Some(id) = self.dirty.pop_first() {
            self.enforce_deadline(now, id);
            self.advance_rollout(now, id, is_trapped);
            // What those two have changed is dealt with below.
            self.dirty.remove(&id);
            let Some(record) = self.records.get_mut(&id) else {
                impossible!("{id:?} is to be reconciled, and is not on record");
                continue;
            };
            record.extend_finished_prefix();
            let instances = record.instances.iter_mut().skip(record.finished_prefix as usize);
            for attempt in instances.filter_map(Instance::live_mut) {
                if !attempt.take_due_check(now) {
                    continue;
                }
                let task = (attempt.task_id.clone(), attempt.agent.id.clone());
                if !is_subscribed {
                    attempt.check = None;
                } else if attempt.kill_requested {
                    checks.to_kill.push(task);
                } else {
                    checks.to_reconcile.push(task);
                }
            }
            self.reindex(id, now);
        }
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        mem::take(&mut self.effects)
    }

    pub(super) fn take_unsaved(&mut self) -> Unsaved {
        mem::take(&mut self.unsaved)
    }

    /// Puts a job on record. It gets its place in the order of the jobs at the next
    /// [`Self::reconcile`].
    fn index(&mut self, record: JobRecord) {
        if !record.is_deleted() {
            self.by_name.insert(record.desired.job.name.clone(), record.id);
        }
        let mut executors = BTreeSet::new();
        for (number, instance) in (0..).zip(&record.instances) {
            if let Some(attempt) = instance.live() {
                let starts_executor =
                    attempt.executor.is_some() && executors.insert(attempt.executor_id());
                self.usage.add(record.version_of(attempt), attempt, starts_executor);
                // When a retry fell due is not stored, so its launch stands in for that.
                let retry_due = (attempt.number > 0).then_some(attempt.launched);
                let is_starting = attempt.state == AttemptState::Starting;
                let task = LiveTask {
                    instance: InstanceId { job: record.id, number },
                    waiting_since: is_starting.then(|| record.desired.ready_since(retry_due)),
                };
                self.by_task.insert(attempt.task_id.clone(), task);
                self.effects.started.push(TaskChange::of(attempt, record.version_of(attempt)));
            }
        }
        self.dirty.insert(record.id);
        self.records.insert(record.id, record);
    }

    /// Moves a job in the indexes, or forgets it if it has been deleted and its last task has ended.
    fn reindex(&mut self, id: JobId, now: Timestamp) {
        let Some(record) = self.records.get_mut(&id) else { return };
        let old = mem::take(&mut record.index_keys);
        let mut new = record.current_index_keys(now);
        let is_forgotten = record.is_deleted() && !new.unfinished;
        if is_forgotten {
            new = IndexKeys::default();
        }
        self.indexes.update(id, record.desired.job.placement.kind, &old, &new);

        let has_delay_ended = old.next_change.is_some_and(|time| time <= now);
        if new.wants_offers && (!old.wants_offers || has_delay_ended || old.version != new.version)
        {
            self.effects.needs_revive = true;
        }
        if old.unfinished != new.unfinished {
            self.effects.changed.push(id);
        }
        if new.rank.is_none() {
            record.pending_reasons = None;
        }
        record.index_keys = new;
        if is_forgotten {
            self.unsaved.forgotten.push((id, record.instances.len() as u32));
            self.records.remove(&id);
        }
    }

    /// Changes an instance's live attempt. If the change ends the attempt, the instance's restart
    /// is planned, for which `reason` is the reason in Mesos' update.
    fn edit_live_attempt(
        &mut self,
        now: Timestamp,
        id: InstanceId,
        reason: Option<Reason>,
        change: impl FnOnce(&mut Attempt),
    ) {
        let Some(record) = self.records.get_mut(&id.job) else {
            return impossible!("a live task's job, {}, is not on record", id.job.0);
        };
        let has_rollout = record.desired.open_rollout().is_some();
        let was_in_service = record.instance(id.number).is_some_and(|instance| {
            matches!(record.availability(instance, now), Availability::InService(_))
        });
        let Some(instance) = record.instances.get_mut(id.number as usize) else {
            return impossible!("a live task's instance, {id:?}, is not on record");
        };
        if was_in_service && instance.moving_from.take().is_some() {
            self.unsaved.instances.insert(id);
        }
        let Some(attempt) = instance.live_mut() else {
            return impossible!("a live task's instance, {id:?}, has no live attempt");
        };
        let before = attempt.clone();
        change(attempt);
        // Checks are not stored, so a change to one alone needs no write.
        if *attempt != (Attempt { check: attempt.check, ..before }) {
            self.unsaved.instances.insert(id);
        }
        // Updating the indexes takes a pass over the job's instances. While the attempt goes on and
        // there is no rollout, only the job's timer can be wrong, and one that is too early does no harm.
        let timer = record.index_keys.timer;
        if attempt.state.has_ended()
            || has_rollout
            || earliest(timer, attempt.next_check()) != timer
        {
            self.dirty.insert(id.job);
        }

        if let Some(task) = self.by_task.get_mut(&attempt.task_id) {
            self.activity.extend(task.activity_after_change(now, attempt));
        }
        if attempt.state.has_ended() {
            self.by_task.remove(&attempt.task_id);
            let job = record.desired.version(attempt.version);
            self.effects.ended.push((TaskChange::of(attempt, job), attempt.as_victim()));
            self.recent_ports.record_end(attempt);
            instance.plan_restart(now, &record.desired.job, reason);
            self.effects.needs_revive = true;
            if let Some(attempt) =
                record.instance(id.number).and_then(|instance| instance.attempts.last())
            {
                let ends_executor = attempt.executor.is_some() && !record.uses_executor_of(attempt);
                self.usage.remove(job, attempt, ends_executor);
            }
            self.judge_ended_attempt(id, was_in_service);
        }
    }
}
