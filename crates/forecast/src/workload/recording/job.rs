//! One recorded job, and how it becomes a job of a workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_input::job::draft_of;
use haggle_mesos::proto::TaskState;
use haggle_model::{AttemptState, JobSpec, Restart, Timestamp};

use crate::workload::{Change, Job, Run, Workload};

/// How many milliseconds early the tasks that were already running are submitted, so that they have their
/// places before any waiting job can take them.
const HEAD_START: u64 = 10_000;

/// What a recording says of one job.
pub(super) struct RecordedJob {
    /// The job as it was first seen, without the instances that had ended by then.
    pub(super) job: JobSpec,
    pub(super) first_seen: Timestamp,
    /// When the job was last submitted, scaled or restated.
    pub(super) last_seen: Timestamp,
    pub(super) submitted: Timestamp,
    /// How many instances had ended when the job was first seen.
    pub(super) skipped_instances: u32,
    /// How many instances the job has at present, less the skipped ones.
    pub(super) instances: u32,
    /// The job's tasks, in the order in which they started.
    pub(super) tasks: Vec<RecordedTask>,
}

/// What a recording says of one task.
pub(super) struct RecordedTask {
    pub(super) instance: u32,
    /// When the task was launched. `None` if it was already running when it was first seen.
    pub(super) launched: Option<Timestamp>,
    /// When the task started, or was first seen.
    pub(super) started: Timestamp,
    /// Whether haggle decided to preempt the task.
    pub(super) is_preempted: bool,
    pub(super) end: Option<TaskEnd>,
}

/// When and how a task ended.
#[derive(Clone, Copy)]
pub(super) struct TaskEnd {
    pub(super) time: Timestamp,
    pub(super) state: AttemptState,
    pub(super) kill_requested: bool,
}

impl RecordedTask {
    /// Such a task says nothing of its instance's run time, and a simulation does its own preempting.
    fn was_cut_short_by_preemption(&self) -> bool {
        self.is_preempted && self.end.is_none_or(|end| end.state != AttemptState::Finished)
    }
}

impl RecordedJob {
    /// When the simulation submits the job.
    pub(super) fn submission_time(&self) -> Timestamp {
        if self.running_at_first() > 0 { self.head_start_time() } else { self.first_seen }
    }

    /// Adds the job and its submission to `workload`. `checkpoints` are the sorted times of all checkpoints.
    pub(super) fn add_to(self, workload: &mut Workload, checkpoints: &[Timestamp]) {
        let position = workload.jobs.len();
        let submitted = workload.offset(self.submission_time());
        let first_seen = workload.offset(self.first_seen);
        workload.changes.push((submitted, Change::Submit(position)));
        if let running @ 1.. = self.running_at_first() {
            workload.changes.push((submitted, Change::Scale(position, running)));
            workload.changes.push((first_seen, Change::Scale(position, self.job.instances)));
        }
        // A job that cannot have ended by itself, and that a checkpoint leaves out, was killed unrecorded.
        let next_checkpoint =
            checkpoints.get(checkpoints.partition_point(|&time| time <= self.last_seen));
        if let Some(&time) = next_checkpoint
            && (self.job.restart == Restart::Always || self.tasks.is_empty())
        {
            workload.changes.push((workload.offset(time), Change::Kill(position)));
        }

        let runs = self.runs_by_instance(workload);
        workload.jobs.push(Job {
            further_run: self.typical_run(&runs),
            draft: draft_of(Arc::new(self.job), None),
            place: None,
            submit_at: first_seen,
            runs,
        });
    }

    /// How many of the job's tasks were already running when the job was first seen.
    fn running_at_first(&self) -> u32 {
        self.tasks.iter().filter(|task| self.has_head_start(task)).count() as u32
    }

    /// When the simulation submits the job, if some of its tasks were already running.
    fn head_start_time(&self) -> Timestamp {
        Timestamp(self.first_seen.0.saturating_sub(HEAD_START))
    }

    fn has_head_start(&self, task: &RecordedTask) -> bool {
        task.launched.is_none() && task.started == self.first_seen
    }

    /// The runs of each instance that has any. The instances are numbered anew, with those that were already
    /// running first, since those that had ended are left out.
    fn runs_by_instance(&self, workload: &Workload) -> Vec<Vec<Run>> {
        let mut by_instance = BTreeMap::<u32, Vec<&RecordedTask>>::new();
        for task in &self.tasks {
            by_instance.entry(task.instance).or_default().push(task);
        }
        let mut instances: Vec<Vec<&RecordedTask>> = by_instance.into_values().collect();
        instances.sort_by_key(|tasks| !tasks.iter().any(|task| self.has_head_start(task)));
        let runs_of = |tasks: &Vec<&RecordedTask>| {
            let whole = tasks.iter().filter(|task| !task.was_cut_short_by_preemption());
            whole.map(|task| self.run_of(task, workload)).collect()
        };
        instances.iter().map(runs_of).collect()
    }

    fn run_of(&self, task: &RecordedTask, workload: &Workload) -> Run {
        let millis_between =
            |earlier: Timestamp, later: Timestamp| later.0.saturating_sub(earlier.0);
        let mut run = Run {
            launch_delay: Some(
                task.launched.map_or(0, |launched| millis_between(launched, task.started)),
            ),
            was_running: task.launched.is_none(),
            ..Run::ENDLESS
        };
        let Some(end) = task.end else { return run };
        if end.kill_requested && end.state != AttemptState::Finished {
            // The simulated haggle does its own killing, when the job is killed or scaled down.
            run.killed_at = Some(workload.offset(end.time));
            return run;
        }
        let start = if self.has_head_start(task) { self.head_start_time() } else { task.started };
        run.runtime = Some(millis_between(start, end.time));
        run.end_state = match end.state {
            AttemptState::Finished => TaskState::TaskFinished,
            AttemptState::Killed => TaskState::TaskKilled,
            AttemptState::Lost => TaskState::TaskLost,
            _ => TaskState::TaskFailed,
        };
        run
    }

    /// What a task does that never started in the recording: what the median of those that finished did. If
    /// none finished, or the job is a service, the task never ends.
    fn typical_run(&self, runs: &[Vec<Run>]) -> Run {
        let has_finished = |run: &&Run| {
            run.runtime.is_some() && run.end_state == TaskState::TaskFinished && !run.was_running
        };
        let mut finished: Vec<&Run> = runs.iter().flatten().filter(has_finished).collect();
        finished.sort_by_key(|run| run.runtime);
        match finished.get(finished.len() / 2) {
            Some(&&median) if self.job.restart != Restart::Always => median,
            _ => Run::ENDLESS,
        }
    }
}
