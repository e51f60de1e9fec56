//! Cordoning and draining a host, and describing what is on one.

use haggle_api::{AgentTask, MovingInstance, ReservationView};
use haggle_engine::{Cordon, Drain, DrainStep, HostTask, JobRecord, Scheduler};
use haggle_model::{Amounts, AttemptState, Quantities, Timestamp, text};
use haggle_util::clock;

use super::{SchedulerActor, views};
use crate::audit::Action;
use crate::requester::Requester;

/// The most characters in an operator's note on a cordon.
const MAX_REASON: usize = 200;

/// What an operator asks to be done about a host. Each order replaces the last.
pub enum CordonChange {
    /// Start nothing new there.
    Cordon {
        /// The operator's note on why. Without one, an earlier note stays.
        reason: Option<String>,
        /// Set if the host's tasks are also to be moved elsewhere.
        drain: Option<Drain>,
    },
    /// Use the host again.
    Lift,
}

/// What is on one host.
pub struct HostContents {
    /// The tasks of haggle's jobs, and then those of the gateway's frameworks.
    pub tasks: Vec<AgentTask>,
    /// The instances that a drain has stopped there, and that are not in service elsewhere yet.
    pub moving: Vec<MovingInstance>,
    /// The holdings and the orphans.
    pub reservations: Vec<ReservationView>,
}

impl SchedulerActor {
    pub(super) fn change_cordon(
        &mut self,
        now: Timestamp,
        requester: &Requester,
        hostname: &str,
        change: CordonChange,
    ) {
        let earlier = self.scheduler.cordons().get(hostname);
        let (action, cordon) = match change {
            CordonChange::Lift if earlier.is_none() => return,
            CordonChange::Lift => (Action::AgentUncordon, None),
            CordonChange::Cordon { reason, drain } => {
                let reason = reason.map(|reason| text::one_line(&reason, MAX_REASON));
                let action = if drain.is_some() { Action::AgentDrain } else { Action::AgentCordon };
                let cordon = Cordon {
                    since: earlier.map_or(now, |earlier| earlier.since),
                    by: requester.name.as_deref().map(str::to_owned),
                    reason: reason.or_else(|| earlier?.reason.clone()),
                    drain,
                };
                (action, Some(cordon))
            }
        };
        let reason = cordon.as_ref().and_then(|cordon| cordon.reason.clone()).unwrap_or_default();
        self.scheduler.set_cordon(hostname, cordon);
        tracing::info!(agent = hostname, "{action}");
        self.audit(requester, action, hostname, &reason);
    }
}

/// What is on the host with this name.
pub(super) fn host_contents(scheduler: &Scheduler, hostname: &str, now: Timestamp) -> HostContents {
    let report = scheduler.host_report(now, hostname);
    let mut tasks: Vec<AgentTask> = report.tasks.into_iter().map(job_task).collect();
    for (name, task) in report.framework_tasks {
        tasks.push(AgentTask {
            name: name.to_string(),
            kind: "framework".to_owned(),
            instance: None,
            task_id: task.task.as_ref().map(ToString::to_string).unwrap_or_default(),
            state: if task.unreachable_since.is_some() { "unreachable" } else { "launched" }
                .to_owned(),
            healthy: None,
            ports: Vec::new(),
            resources: quantities(&task.amounts),
            launched: clock::rfc3339(task.launched),
            stays_because: Some("only its framework can move it".to_owned()),
            waits_because: None,
        });
    }
    let moving = report.moving.into_iter().map(|(record, instance)| MovingInstance {
        job: record.desired.job.name.to_string(),
        instance,
        message: describe_move(record, instance),
    });
    let mut reservations = views::reservations(scheduler);
    reservations.retain(|reservation| reservation.hostname == hostname);
    HostContents { tasks, moving: moving.collect(), reservations }
}

fn job_task(HostTask { job, instance, attempt, step }: HostTask<'_>) -> AgentTask {
    let is_stopping = step == DrainStep::Stopping && attempt.state != AttemptState::Unreachable;
    let (stays_because, waits_because) = match step {
        DrainStep::Stay(why) => (Some(why.to_string()), None),
        DrainStep::Wait(why) => (None, Some(why)),
        DrainStep::Move | DrainStep::Stopping => (None, None),
    };
    AgentTask {
        name: job.desired.job.name.to_string(),
        kind: "job".to_owned(),
        instance: Some(instance),
        task_id: attempt.task_id.to_string(),
        state: if is_stopping { AttemptState::Killing } else { attempt.state }.name().to_owned(),
        healthy: attempt.health.is_passing(),
        ports: attempt.ports.clone(),
        resources: quantities(&attempt.amounts),
        launched: clock::rfc3339(attempt.launched),
        stays_because,
        waits_because,
    }
}

/// How far an instance's move has got.
fn describe_move(record: &JobRecord, instance: u32) -> String {
    match record.instance(instance).and_then(|instance| instance.live()) {
        Some(attempt) if attempt.kill_requested => "stopping".to_owned(),
        Some(attempt) => format!("starting on {}", attempt.agent.hostname),
        None => "waiting to be launched".to_owned(),
    }
}

fn quantities(amounts: &Amounts) -> Quantities {
    amounts.iter().map(|(name, amount)| (name.to_owned(), amount)).collect()
}
