//! The tasks of one run: choosing what each does, and noting when it starts and ends.

use std::mem;
use std::time::Duration;

use foldhash::HashMap;
use haggle_engine::{Activity, Placed};
use haggle_mesos::Offer;
use haggle_mesos::proto::TaskId;
use haggle_model::{AttemptState, Restart, impossible, sum_scalars};
use haggle_sim::Behaviour;

use super::TIME_ON_TIMERS;
use crate::experiment::Experiment;
use crate::forecast::{TaskRecord, seconds};
use crate::workload::Run;

/// How long after its launch a task is running, unless a flag or a recording says.
const DEFAULT_LAUNCH_DELAY_MILLIS: u64 = 200;

/// The tasks of one run. A job is known by its position in the workload.
pub(super) struct Tasks<'a> {
    experiment: &'a Experiment<'a>,
    /// How many of its recorded runs each instance has used, by its job and its number.
    used_runs: HashMap<(usize, u32), usize>,
    live: HashMap<TaskId, LiveTask>,
    /// The tasks that have started, in that order.
    pub(super) started: Vec<TaskRecord>,
    pub(super) waits: Vec<Duration>,
    /// When a task last started or ended.
    pub(super) last_time: u64,
    /// How many tasks of a recording's jobs have been launched beyond those that the recording has.
    pub(super) unrecorded: usize,
    /// Whether a task that would have been restarted for ever has been left running.
    pub(super) has_stopped_restarts: bool,
    /// How many of the live tasks are [finite](LiveTask::is_finite).
    finite_count: usize,
    /// When a finite task last ended.
    last_finite_end: u64,
    /// Whether a policy has said, in the last round, that it may decide otherwise later.
    pub(super) is_policy_timer_set: bool,
    /// How many tasks have been preempted since one last ended by itself, or the workload last changed.
    pub(super) preemptions_in_a_row: usize,
}

/// A task that has been launched and has not ended.
struct LiveTask {
    phase: Phase,
    was_running: bool,
    /// Whether the task ends by itself, and its job is not one that is restarted for ever.
    is_finite: bool,
    /// The task's job and instance, if the task has taken one of that instance's recorded runs.
    recorded_run_of: Option<(usize, u32)>,
    is_preempted: bool,
}

enum Phase {
    /// The task has yet to start, and the times in its record are not set.
    Launched(Box<TaskRecord>),
    /// The task's record is at this position in [`Tasks::started`].
    Started(usize),
}

impl<'a> Tasks<'a> {
    pub(super) fn new(experiment: &'a Experiment<'a>) -> Self {
        Self {
            experiment,
            used_runs: HashMap::default(),
            live: HashMap::default(),
            started: Vec::new(),
            waits: Vec::new(),
            last_time: 0,
            unrecorded: 0,
            has_stopped_restarts: false,
            finite_count: 0,
            last_finite_end: 0,
            is_policy_timer_set: false,
            preemptions_in_a_row: 0,
        }
    }

    /// How many tasks have been launched and have not ended.
    pub(super) fn live_count(&self) -> usize {
        self.live.len()
    }

    /// Notes that a task of `job` is being launched on `offer`, and returns what the task will do.
    pub(super) fn launch(
        &mut self,
        now: u64,
        job: usize,
        offer: &Offer,
        placed: &Placed,
    ) -> Option<Behaviour> {
        let Experiment { workload, settings, admitted, .. } = self.experiment;
        let spec = admitted.get(job)?.as_ref().ok()?;
        let recorded_run = self.next_recorded_run(now, job, placed.instance);
        let mut run = recorded_run.unwrap_or(workload.jobs.get(job)?.further_run);
        if recorded_run.is_none() && workload.recorded.is_some() {
            self.unrecorded += 1;
        }
        let restarts_for_ever = recorded_run.is_none() && spec.restart == Restart::Always;
        if restarts_for_ever
            && placed.attempt > 0
            && run.runtime.is_some_and(|runtime| self.is_other_work_over(now, runtime))
        {
            run.runtime = None;
            self.has_stopped_restarts = true;
        }

        let record = TaskRecord {
            job: spec.name.clone(),
            queue: spec.queue().clone(),
            hostname: offer.agent().hostname.clone(),
            start: 0.0,
            end: None,
            outcome: AttemptState::Running.name(),
            wait: None,
            resources: sum_scalars(&placed.slices.resources(offer)),
        };
        let is_finite = run.runtime.is_some() && !restarts_for_ever;
        self.finite_count += usize::from(is_finite);
        let task = LiveTask {
            phase: Phase::Launched(Box::new(record)),
            was_running: run.was_running,
            is_finite,
            recorded_run_of: recorded_run.map(|_| (job, placed.instance)),
            is_preempted: false,
        };
        self.live.insert(placed.task_id.clone(), task);

        let given_delay = settings.launch_delay.map(|delay| delay.as_millis() as u64);
        let launch_delay = given_delay.or(run.launch_delay).unwrap_or(DEFAULT_LAUNCH_DELAY_MILLIS);
        Some(Behaviour { launch_delay, runtime: run.runtime, end_state: run.end_state })
    }

    pub(super) fn handle_activity(&mut self, now: u64, activity: &Activity) {
        match activity {
            Activity::TaskStarted { task, wait, .. } => self.handle_start(now, &task.id, *wait),
            Activity::TaskEnded { task, state, .. } => self.handle_end(now, &task.id, *state),
            Activity::TaskPreempted(task) => {
                if let Some(task) = self.live.get_mut(&task.id) {
                    task.is_preempted = true;
                }
            }
            _ => {}
        }
    }

    fn handle_start(&mut self, now: u64, id: &TaskId, wait: Duration) {
        let Some(task) = self.live.get_mut(id) else { return };
        let Phase::Launched(record) =
            mem::replace(&mut task.phase, Phase::Started(self.started.len()))
        else {
            return impossible!("the task `{id}` has started twice");
        };
        let wait = (!task.was_running).then_some(wait);
        self.waits.extend(wait);
        let wait = wait.map(|wait| seconds(wait.as_millis() as u64));
        self.started.push(TaskRecord { start: seconds(now), wait, ..*record });
        self.last_time = now;
    }

    fn handle_end(&mut self, now: u64, id: &TaskId, state: AttemptState) {
        let Some(task) = self.live.remove(id) else { return };
        if task.is_finite {
            self.finite_count -= 1;
            self.last_finite_end = now;
        }
        let was_preempted = task.is_preempted && state != AttemptState::Finished;
        self.preemptions_in_a_row = if was_preempted { self.preemptions_in_a_row + 1 } else { 0 };
        // A preempted task starts again from its beginning.
        if was_preempted
            && let Some(used) = task.recorded_run_of.and_then(|key| self.used_runs.get_mut(&key))
        {
            *used = used.saturating_sub(1);
        }
        if let Phase::Started(position) = task.phase
            && let Some(record) = self.started.get_mut(position)
        {
            record.end = Some(seconds(now));
            record.outcome = if was_preempted { TaskRecord::PREEMPTED } else { state.name() };
            self.last_time = now;
        }
    }

    /// Takes the next of an instance's recorded runs, other than one that had been killed by `now`.
    fn next_recorded_run(&mut self, now: u64, job: usize, instance: u32) -> Option<Run> {
        let runs = self.experiment.workload.jobs.get(job)?.runs.get(instance as usize)?;
        let used = self.used_runs.entry((job, instance)).or_default();
        while let Some(run) = runs.get(*used) {
            *used += 1;
            if run.killed_at.is_none_or(|time| time > now) {
                return Some(*run);
            }
        }
        None
    }

    /// Whether nothing has happened but restarts for as long as `runtime`, and nothing else is to come. A job
    /// that waits for a policy's timer is given longer.
    fn is_other_work_over(&self, now: u64, runtime: u64) -> bool {
        let last_change = self.experiment.workload.changes.last().map_or(0, |&(time, _)| time);
        let patience = if self.is_policy_timer_set { runtime.max(TIME_ON_TIMERS) } else { runtime };
        self.finite_count == 0
            && last_change.max(self.last_finite_end).saturating_add(patience) <= now
    }
}
