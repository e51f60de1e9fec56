//! Tasks, and the updates that their agents hold until they are acknowledged.

use std::collections::VecDeque;

use haggle_mesos::Resources;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{AgentId, TaskId, TaskInfo, TaskState, TaskStatus};

pub(crate) const RESEND_AFTER: u64 = 10_000;

/// A task that an agent has started.
#[derive(Clone, Debug)]
pub struct Task {
    /// How it was launched.
    pub info: TaskInfo,
    /// What has become of it, whether or not the framework has heard.
    pub state: TaskState,
    fate: Option<(u64, TaskState)>,
    /// Only the first is sent, until it is acknowledged.
    unacknowledged: VecDeque<TaskState>,
    send_at: u64,
}

impl Task {
    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.state == TaskState::TaskRunning
    }

    pub(crate) fn start(now: u64, info: TaskInfo) -> Self {
        let command = info.command.as_ref().map_or("", |command| command.value());
        let sleep = command.strip_prefix("sleep ").and_then(|seconds| seconds.parse::<f64>().ok());
        let fate = sleep.map(|seconds| (now + (seconds * 1000.0) as u64, TaskState::TaskFinished));
        let fate = fate.or((command == "false").then_some((now, TaskState::TaskFailed)));
        let unacknowledged = [TaskState::TaskStarting, TaskState::TaskRunning].into();
        Self { info, state: TaskState::TaskRunning, fate, unacknowledged, send_at: now }
    }

    /// Ends it, and gives back its resources, unless it has ended already.
    pub(crate) fn end(&mut self, state: TaskState) -> Option<Resources> {
        if !self.is_running() {
            return None;
        }
        self.state = state;
        self.unacknowledged.push_back(state);
        Some(self.info.resources.iter().collect())
    }

    pub(crate) fn meet_fate(&mut self, now: u64) -> Option<Resources> {
        self.end(self.fate.filter(|fate| fate.0 <= now)?.1)
    }

    pub(crate) fn poll_update(&mut self, now: u64) -> Option<TaskStatus> {
        let state = *self.unacknowledged.front().filter(|_| self.send_at <= now)?;
        self.send_at = now + RESEND_AFTER;
        Some(TaskStatus {
            uuid: Some(uuid(state)),
            ..status(&self.info.task_id, &self.info.agent_id, state, None)
        })
    }

    pub(crate) fn acknowledge(&mut self, acknowledged: &[u8]) {
        if self.unacknowledged.pop_front_if(|state| uuid(*state) == acknowledged).is_some() {
            self.send_at = 0;
        }
    }

    /// What the master says when asked. It forgets a task once its end is acknowledged.
    pub(crate) fn known_state(&self) -> Option<TaskState> {
        self.unacknowledged.front().copied().or(self.is_running().then_some(self.state))
    }
}

pub(crate) fn status(
    task: &TaskId,
    agent: &AgentId,
    state: TaskState,
    reason: Option<Reason>,
) -> TaskStatus {
    TaskStatus {
        task_id: task.clone(),
        agent_id: Some(agent.clone()),
        state: state.into(),
        reason: reason.map(Into::into),
        ..TaskStatus::default()
    }
}

fn uuid(state: TaskState) -> Vec<u8> {
    state.as_str_name().into()
}
