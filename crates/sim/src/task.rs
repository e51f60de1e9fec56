//! Tasks, and the status updates that their agents repeat until they are acknowledged.

use std::collections::VecDeque;

use haggle_mesos::proto::{AgentId, FrameworkId, TaskId, TaskInfo, TaskState, TaskStatus};

use crate::allocator::Allocator;

/// After how many milliseconds an agent repeats an update that has not been acknowledged.
pub(crate) const RESEND_INTERVAL: u64 = 10_000;

/// A task that an agent has started.
#[derive(Clone, Debug)]
pub struct Task {
    /// The framework that launched the task.
    pub framework: FrameworkId,
    /// How the task was launched.
    pub info: TaskInfo,
    /// The task's true state, whether or not its framework has heard of it.
    pub state: TaskState,
    /// When the task's command starts, until it has.
    start: Option<u64>,
    exit: Option<Exit>,
    /// The updates that the framework has yet to acknowledge. Only the first is sent.
    unacknowledged: VecDeque<TaskState>,
    /// When the first of those updates is next sent.
    send_at: u64,
}

/// What a task does once it is launched. Times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Behaviour {
    /// How long after its launch the task is running.
    pub launch_delay: u64,
    /// For how long the task runs. With `None`, it runs until it is killed.
    pub runtime: Option<u64>,
    /// The state in which the task ends after its `runtime`.
    pub end_state: TaskState,
}

/// When and how a task's command ends by itself.
#[derive(Clone, Copy, Debug)]
struct Exit {
    time: u64,
    state: TaskState,
}

impl Task {
    /// Whether the task has not ended.
    pub fn is_running(&self) -> bool {
        self.state == TaskState::TaskRunning
    }

    /// A task that is launched `now`. Without a `behaviour`, its command says what it does.
    pub(crate) fn launch(
        now: u64,
        framework: FrameworkId,
        info: TaskInfo,
        behaviour: Option<Behaviour>,
    ) -> Self {
        let command = info.command.as_ref().map_or("", |command| command.value());
        let Behaviour { launch_delay, runtime, end_state } =
            behaviour.unwrap_or_else(|| Behaviour::of_command(command));
        let start = now.saturating_add(launch_delay);
        let mut task = Self {
            framework,
            state: TaskState::TaskRunning,
            start: Some(start),
            exit: runtime
                .map(|runtime| Exit { time: start.saturating_add(runtime), state: end_state }),
            unacknowledged: [TaskState::TaskStarting].into(),
            send_at: now,
            info,
        };
        task.start_if_due(now);
        task
    }

    /// When [`Self::advance`] or [`Self::poll_update`] will have something to do.
    pub(crate) fn timeout(&self) -> Option<u64> {
        let update = self.unacknowledged.front().map(|_| self.send_at);
        [self.start, self.exit.map(|exit| exit.time), update].into_iter().flatten().min()
    }

    /// Ends the task and frees its resources, unless it has ended already.
    pub(crate) fn end(&mut self, state: TaskState, allocator: &mut Allocator) {
        if self.is_running() {
            self.state = state;
            self.start = None;
            self.exit = None;
            self.unacknowledged.push_back(state);
            allocator.recover(&self.info.agent_id, &self.info.resources);
        }
    }

    /// Starts the task's command, and ends the task, if their times have come by `now`.
    pub(crate) fn advance(&mut self, now: u64, allocator: &mut Allocator) {
        self.start_if_due(now);
        if let Some(exit) = self.exit
            && exit.time <= now
        {
            self.end(exit.state, allocator);
        }
    }

    /// The status update that is due to be sent, if one is.
    pub(crate) fn poll_update(&mut self, now: u64) -> Option<TaskStatus> {
        if now < self.send_at {
            return None;
        }
        let state = *self.unacknowledged.front()?;
        self.send_at = now + RESEND_INTERVAL;
        let status = status(&self.info.task_id, &self.info.agent_id, state);
        let healthy = self.health().filter(|_| state == TaskState::TaskRunning);
        Some(TaskStatus { uuid: Some(update_uuid(state).into()), healthy, ..status })
    }

    /// Takes the acknowledgement of the update with this `uuid`, which lets the next update go.
    pub(crate) fn acknowledge(&mut self, uuid: &[u8]) {
        if self.unacknowledged.pop_front_if(|state| update_uuid(*state) == uuid).is_some() {
            self.send_at = 0;
        }
    }

    /// The state that reconciliation reports. A master forgets a task once its end has been
    /// acknowledged, and then this is `None`.
    pub(crate) fn known_state(&self) -> Option<TaskState> {
        match self.unacknowledged.front() {
            Some(&state) => Some(state),
            None if self.start.is_some() => Some(TaskState::TaskStarting),
            None => self.is_running().then_some(self.state),
        }
    }

    /// What the task's health check says, if it has one. Every check passes at once, except the command `false`, which
    /// fails once and is not repeated.
    fn health(&self) -> Option<bool> {
        let command = self.info.health_check.as_ref()?.command.as_ref();
        Some(command.is_none_or(|command| command.value() != "false"))
    }

    fn start_if_due(&mut self, now: u64) {
        if self.start.take_if(|start| *start <= now).is_some() {
            self.unacknowledged.push_back(TaskState::TaskRunning);
        }
    }
}

impl Behaviour {
    /// What a task does whose command is `command`. Most commands run until they are killed.
    fn of_command(command: &str) -> Self {
        if command == "false" {
            return Self { launch_delay: 0, runtime: Some(0), end_state: TaskState::TaskFailed };
        }
        let seconds =
            command.strip_prefix("sleep ").and_then(|seconds| seconds.parse::<f64>().ok());
        let runtime = seconds.map(|seconds| (seconds * 1000.0) as u64);
        Self { launch_delay: 0, runtime, end_state: TaskState::TaskFinished }
    }
}

/// A status that has no reason, and needs no acknowledgement.
pub(crate) fn status(task: &TaskId, agent: &AgentId, state: TaskState) -> TaskStatus {
    TaskStatus {
        task_id: task.clone(),
        agent_id: Some(agent.clone()),
        state: state.into(),
        ..TaskStatus::default()
    }
}

/// A task enters each state at most once, so the state's name can serve as its update's uuid.
fn update_uuid(state: TaskState) -> &'static [u8] {
    state.as_str_name().as_bytes()
}
