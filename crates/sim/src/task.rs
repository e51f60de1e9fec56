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
    exit: Option<Exit>,
    /// The updates that the framework has yet to acknowledge. Only the first is sent.
    unacknowledged: VecDeque<TaskState>,
    /// When the first of those updates is next sent.
    send_at: u64,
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

    pub(crate) fn start(now: u64, framework: FrameworkId, info: TaskInfo) -> Self {
        let command = info.command.as_ref().map_or("", |command| command.value());
        Self {
            framework,
            state: TaskState::TaskRunning,
            exit: Exit::of(now, command),
            unacknowledged: [TaskState::TaskStarting, TaskState::TaskRunning].into(),
            send_at: now,
            info,
        }
    }

    /// Ends the task and frees its resources, unless it has ended already.
    pub(crate) fn end(&mut self, state: TaskState, allocator: &mut Allocator) {
        if self.is_running() {
            self.state = state;
            self.unacknowledged.push_back(state);
            allocator.recover(&self.info.agent_id, &self.info.resources);
        }
    }

    /// Ends the task if its command has exited by `now`.
    pub(crate) fn advance(&mut self, now: u64, allocator: &mut Allocator) {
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
        Some(TaskStatus { uuid: Some(update_uuid(state).into()), ..status })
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
            None => self.is_running().then_some(self.state),
        }
    }
}

impl Exit {
    /// How `command` ends if it starts `now`. Most commands run until they are killed.
    fn of(now: u64, command: &str) -> Option<Self> {
        if command == "false" {
            return Some(Self { time: now, state: TaskState::TaskFailed });
        }
        let seconds: f64 = command.strip_prefix("sleep ")?.parse().ok()?;
        let time = now.saturating_add((seconds * 1000.0) as u64);
        Some(Self { time, state: TaskState::TaskFinished })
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
