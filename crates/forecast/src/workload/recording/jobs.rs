//! Putting a recording's activity together into jobs and their tasks.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_engine::{Activity, TaskRef};
use haggle_mesos::proto::TaskId;
use haggle_model::text::count;
use haggle_model::{AttemptState, JobId, JobSpec, Timestamp};

use super::job::{RecordedJob, RecordedTask, TaskEnd};
use crate::forecast::{Recorded, Waits, seconds};
use crate::workload::{Change, Workload};

/// The jobs that have been read so far.
#[derive(Default)]
pub(super) struct RecordedJobs {
    jobs: Vec<RecordedJob>,
    /// The position of the latest job with each id. A daemon on a new state uses the ids again.
    positions: HashMap<JobId, usize>,
    /// The tasks that have started and not ended so far. Each has its job's position in `jobs`, and its own
    /// position in that job's tasks.
    live_tasks: HashMap<TaskId, (usize, usize)>,
    /// What was done to the jobs after they were first seen.
    changes: Vec<(Timestamp, Change)>,
    /// The time of each checkpoint.
    checkpoints: Vec<Timestamp>,
    waits: Vec<Duration>,
    /// When a task last started or ended.
    last_task_time: Timestamp,
}

impl RecordedJobs {
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    /// When the simulation is to submit its first job.
    pub(super) fn start(&self) -> Option<Timestamp> {
        self.jobs.iter().map(RecordedJob::submission_time).min()
    }

    /// Takes one activity. That of a job which the recording has not described is ignored.
    pub(super) fn add(&mut self, time: Timestamp, activity: Activity) {
        match activity {
            Activity::Job { id, job, submitted, ended_instances } => {
                self.add_job(time, id, Arc::unwrap_or_clone(job), submitted, ended_instances);
            }
            Activity::JobKilled(id) => {
                self.changes.extend(self.positions.get(&id).map(|&job| (time, Change::Kill(job))));
            }
            Activity::JobDeleted { job, had_ended } => {
                let change = if had_ended { Change::DeleteOnceEnded } else { Change::Delete };
                self.changes.extend(self.positions.get(&job).map(|&job| (time, change(job))));
            }
            Activity::TaskStarted { task, launched, wait } => {
                if let Some(first_seen) = self.start_task(time, task, Some(launched)) {
                    // A forecast cannot know of the time for which a job waited before the recording began.
                    self.waits.push(wait.min(time.since(first_seen)));
                }
            }
            Activity::TaskRunning(task) => match self.live_task(&task.id) {
                Some(known) => known.end = None,
                None => _ = self.start_task(time, task, None),
            },
            Activity::TaskPreempted(task) => {
                if let Some(known) = self.live_task(&task.id) {
                    known.is_preempted = true;
                }
            }
            Activity::TaskEnded { task, launched, state, kill_requested } => {
                // A task that failed to start is simulated as one that ends as soon as it starts.
                let has_started = self.live_tasks.contains_key(&task.id);
                if !has_started && !kill_requested && state != AttemptState::Dropped {
                    self.start_task(time, task.clone(), Some(launched));
                }
                if let Some(known) = self.live_task(&task.id) {
                    known.end = Some(TaskEnd { time, state, kill_requested });
                    self.live_tasks.remove(&task.id);
                    self.last_task_time = self.last_task_time.max(time);
                }
            }
            Activity::GatewayUsage { .. } => {}
        }
    }

    /// Takes each live task to have finished at `time`, unless the checkpoint then restates it. A task's end
    /// is missing only after a crash, under another leader, or if the recorder fell behind.
    pub(super) fn add_checkpoint(&mut self, time: Timestamp) {
        self.checkpoints.push(time);
        for &(job, task) in self.live_tasks.values() {
            if let Some(task) = self.jobs.get_mut(job).and_then(|job| job.tasks.get_mut(task)) {
                task.end.get_or_insert(TaskEnd {
                    time,
                    state: AttemptState::Finished,
                    kill_requested: false,
                });
            }
        }
    }

    /// Adds the jobs to `workload`, with what happens to them and what really came of them.
    pub(super) fn add_to(mut self, workload: &mut Workload) {
        let tasks = || self.jobs.iter().flat_map(|job| &job.tasks);
        let were_running = tasks().filter(|task| task.launched.is_none()).count();
        if were_running > 0 {
            workload.notes.push(format!(
                "The recording begins with {} already running. Those are placed anew before any other work, and \
                 their waits do not count.",
                count(were_running, "task")
            ));
        }
        let still_running = tasks().filter(|task| task.end.is_none()).count();
        if still_running > 0 {
            workload.notes.push(format!(
                "The recording ends with {} still running. Those are taken never to end.",
                count(still_running, "task")
            ));
        }
        let first_seen = self.jobs.iter().map(|job| job.first_seen).min().unwrap_or_default();
        workload.recorded = Some(Recorded {
            tasks_started: tasks().count(),
            makespan_seconds: seconds(self.last_task_time.0.saturating_sub(first_seen.0)),
            wait_seconds: Waits::of(self.waits),
        });

        self.checkpoints.sort_unstable();
        for job in self.jobs {
            job.add_to(workload, &self.checkpoints);
        }
        for (time, change) in self.changes {
            workload.changes.push((workload.offset(time), change));
        }
    }

    /// Takes a job that has been submitted, scaled or restated.
    fn add_job(
        &mut self,
        time: Timestamp,
        id: JobId,
        mut job: JobSpec,
        submitted: Timestamp,
        ended_instances: u32,
    ) {
        if let Some(&position) = self.positions.get(&id)
            && let Some(known) = self.jobs.get_mut(position)
            && known.submitted == submitted
        {
            known.last_seen = time;
            let instances = job.instances.saturating_sub(known.skipped_instances);
            if instances != known.instances {
                known.instances = instances;
                self.changes.push((time, Change::Scale(position, instances)));
            }
            return;
        }
        job.instances = job.instances.saturating_sub(ended_instances);
        self.positions.insert(id, self.jobs.len());
        self.jobs.push(RecordedJob {
            instances: job.instances,
            job,
            first_seen: time,
            last_seen: time,
            submitted,
            skipped_instances: ended_instances,
            tasks: Vec::new(),
        });
    }

    /// Adds a task to its job, if that is known, and returns when the job was first seen.
    fn start_task(
        &mut self,
        time: Timestamp,
        task: TaskRef,
        launched: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let position = *self.positions.get(&task.job)?;
        let job = self.jobs.get_mut(position)?;
        self.live_tasks.insert(task.id, (position, job.tasks.len()));
        job.tasks.push(RecordedTask {
            instance: task.instance,
            launched,
            started: time,
            is_preempted: false,
            end: None,
        });
        self.last_task_time = self.last_task_time.max(time);
        Some(job.first_seen)
    }

    fn live_task(&mut self, id: &TaskId) -> Option<&mut RecordedTask> {
        let &(job, task) = self.live_tasks.get(id)?;
        self.jobs.get_mut(job)?.tasks.get_mut(task)
    }
}
