//! What status updates do to attempts.
//!
//! Only an update ends an attempt. A timer never does: it asks the master, and the answer decides.
//! That is why no crash or failover can start a second attempt beside a first.

use std::time::Duration;

use haggle_mesos::call;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{TaskState, TaskStatus};

use super::task::EXECUTOR_SUFFIX;
use super::{Attempt, AttemptState, FIRST_IMPLICIT_RECONCILIATION, Instance, JobRecord, Scheduler};
use crate::time::doubled;
use crate::{JobId, JobSpec, Restart, Timestamp, text};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);

/// An attempt that lasts this long starts its instance's back-off afresh.
const STEADY: Duration = Duration::from_secs(600);

impl Scheduler {
    pub(super) fn handle_update(&mut self, now: Timestamp, status: &TaskStatus) {
        // It goes out after what follows is stored.
        self.output.calls.extend(call::acknowledge(status));
        let Ok(state) = TaskState::try_from(status.state) else { return };
        if state == TaskState::TaskGoneByOperator {
            self.ask_about_holdings(|holding| Some(&holding.agent.id) == status.agent_id.as_ref());
        }
        let Some(&(id, number)) = self.tasks.get(&status.task_id) else {
            // An attempt that was given up on, or one that haggle has no record of.
            if matches!(
                state,
                TaskState::TaskStaging | TaskState::TaskStarting | TaskState::TaskRunning
            ) {
                self.output.calls.push(call::kill(status.task_id.clone(), status.agent_id.clone()));
                self.implicit_reconciliation =
                    (self.implicit_reconciliation.0.min(now + FIRST_IMPLICIT_RECONCILIATION), 0);
            } else if let Some((executor, agent)) =
                status.executor_id.clone().zip(status.agent_id.clone())
                && executor.value.ends_with(EXECUTOR_SUFFIX)
                && self
                    .jobs
                    .values()
                    .flat_map(JobRecord::live)
                    .all(|it| it.executor_id() != executor.value)
            {
                self.output.calls.push(call::shutdown(executor, agent));
            }
            return;
        };
        let grace = self.config.unreachable_grace;
        let Some(attempt) = self.instance_mut(id, number).and_then(Instance::live_mut) else {
            return;
        };
        let before = attempt.clone();
        let reason = status.reason.and_then(|reason| Reason::try_from(reason).ok());
        // Only the master says TASK_STAGING, and the agent may yet never hear of the task.
        attempt.confirmed |= matches!(
            state,
            TaskState::TaskStarting | TaskState::TaskRunning | TaskState::TaskKilling
        );
        attempt.reported = Some(state.as_str_name().to_owned());
        let state = interpret(attempt, state, reason);

        // An answer to a question says nothing new, and would bury the executor's own words.
        if reason != Some(Reason::Reconciliation) || state != attempt.state {
            let message = status.message.as_deref().map(|message| text::one_line(message, 1024));
            attempt.message = message.filter(|message| !message.is_empty());
        }
        if state != attempt.state {
            (attempt.state, attempt.since) = (state, now);
        }

        if state == AttemptState::Unreachable && now.since(attempt.since) >= grace {
            (attempt.state, attempt.since) = (AttemptState::Lost, now);
            attempt.message =
                Some(format!("its agent was unreachable for over {} s", grace.as_secs()));
        } else if !attempt.kill_requested {
            attempt.check =
                (state == AttemptState::Unreachable).then_some((attempt.since + grace, 0));
        }

        let ended = attempt.state.has_ended();
        if *attempt != (Attempt { check: attempt.check, ..before }) {
            self.unsaved.instances.insert((id, number));
        }
        self.dirty.insert(id);
        if ended {
            self.conclude(now, id, number, reason);
        }
    }

    /// The master has removed the framework, and killed its tasks without a word.
    pub(super) fn lose_all_tasks(&mut self, now: Timestamp) {
        for (id, number) in Vec::from_iter(self.tasks.values().copied()) {
            let Some(attempt) = self.instance_mut(id, number).and_then(Instance::live_mut) else {
                continue;
            };
            attempt.state =
                if attempt.kill_requested { AttemptState::Killed } else { AttemptState::Lost };
            (attempt.since, attempt.message) = (now, Some("the framework was removed".to_owned()));
            self.unsaved.instances.insert((id, number));
            self.dirty.insert(id);
            self.conclude(now, id, number, None);
        }
        self.output.calls.clear();
    }

    /// An instance's last attempt has just ended.
    fn conclude(&mut self, now: Timestamp, id: JobId, number: u32, reason: Option<Reason>) {
        let Some(record) = self.jobs.get_mut(&id) else { return };
        let Some(instance) = record.instances.get_mut(number as usize) else { return };
        plan_retry(now, &record.desired.job, instance, reason);
        let Some(attempt) = record.instances.get(number as usize).and_then(|it| it.attempts.last())
        else {
            return;
        };
        self.tasks.remove(&attempt.task_id);
        self.recent_ports.record_end(attempt);
        self.revive.request_revive();
        if let Some(executor) = &attempt.executor
            && record.live().all(|other| other.executor_id() != attempt.executor_id())
        {
            self.output
                .calls
                .push(call::shutdown(executor.executor_id.clone(), attempt.agent.id.clone()));
        }
    }

    fn instance_mut(&mut self, id: JobId, number: u32) -> Option<&mut Instance> {
        self.jobs.get_mut(&id)?.instances.get_mut(number as usize)
    }
}

fn interpret(attempt: &Attempt, state: TaskState, reason: Option<Reason>) -> AttemptState {
    match state {
        TaskState::TaskStaging | TaskState::TaskStarting => AttemptState::Starting,
        TaskState::TaskRunning => AttemptState::Running,
        TaskState::TaskKilling => AttemptState::Killing,
        TaskState::TaskUnreachable => AttemptState::Unreachable,
        TaskState::TaskFinished => AttemptState::Finished,
        TaskState::TaskFailed | TaskState::TaskError => AttemptState::Failed,
        TaskState::TaskKilled => AttemptState::Killed,
        TaskState::TaskDropped => AttemptState::Dropped,
        TaskState::TaskLost if reason == Some(Reason::InvalidOffers) => AttemptState::Dropped,
        // Its agent is registered and has never heard of it. Had it run, the agent would hold its
        // first update until that was acknowledged, and an acknowledged update is on record.
        TaskState::TaskGone if reason == Some(Reason::Reconciliation) && !attempt.confirmed => {
            AttemptState::Dropped
        }
        TaskState::TaskLost
        | TaskState::TaskGone
        | TaskState::TaskGoneByOperator
        | TaskState::TaskUnknown => AttemptState::Lost,
    }
}

fn plan_retry(now: Timestamp, job: &JobSpec, instance: &mut Instance, reason: Option<Reason>) {
    let Some(attempt) = instance.attempts.last() else { return };
    let finished = attempt.state == AttemptState::Finished;
    let never_arrived = attempt.state == AttemptState::Dropped
        && matches!(reason, Some(Reason::InvalidOffers | Reason::Reconciliation));
    // One that was killed on request waits for its job to have room for it again.
    if never_arrived || (attempt.kill_requested && !(finished && job.restart != Restart::Always)) {
        instance.due = Some(now);
        return;
    }
    let again = match job.restart {
        Restart::Never => attempt.state == AttemptState::Dropped,
        Restart::OnFailure => !finished,
        Restart::Always => true,
    };
    if now.since(attempt.launched) >= STEADY {
        instance.consecutive_failures = 0;
    }
    instance.due =
        again.then(|| now + doubled(FIRST_BACKOFF, instance.consecutive_failures, job.max_backoff));
    instance.consecutive_failures = instance.consecutive_failures.saturating_add(1);
}
