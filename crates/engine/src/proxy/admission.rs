//! Putting the tasks of a framework's ACCEPT to the admission policies, and taking the refused ones out.
//!
//! A master fails an invalid task and launches the others of the same ACCEPT, and so does the gateway.
//! A task group is refused as a whole.

use std::sync::Arc;

use haggle_mesos::proto::offer::operation;
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Resource, TaskState};
use haggle_mesos::raw::field;
use haggle_mesos::{DecodeError, Raw};
use haggle_model::{JobKind, JobName, JobSpec, Need, PlacementSpec, TaskTemplate, Timestamp};
use haggle_resources::{Amount, Scalar};
use indexmap::IndexMap;

use super::FrameworkProxy;
use super::calls::QueuedCall;
use super::validate_accept::{LaunchedTask, launched_tasks};
use crate::reason::Cause;

impl FrameworkProxy {
    /// Fails the tasks of an ACCEPT that are `refused`, each given by its position among all the tasks,
    /// and returns the call without them.
    pub(super) fn without_refused(
        &mut self,
        now: Timestamp,
        queued: &QueuedCall,
        refused: &[(usize, Cause)],
    ) -> Result<QueuedCall, DecodeError> {
        let cause_at = |position: usize| {
            let index = refused.binary_search_by_key(&position, |&(position, _)| position).ok()?;
            refused.get(index).map(|(_, cause)| cause)
        };
        let operations = queued.call.accept.iter().flat_map(|accept| &accept.operations);
        let body = queued.raw.get(field::CALL_ACCEPT)?;
        let mut kept = Vec::new();
        let mut next_position = 0;
        for (operation, raw) in operations.zip(body.list(field::ACCEPT_OPERATIONS)?) {
            let tasks = launched_tasks(operation);
            let causes: Vec<Option<&Cause>> =
                (next_position..).take(tasks.len()).map(cause_at).collect();
            next_position += tasks.len();
            let Some(&first_cause) = causes.iter().flatten().next() else {
                kept.push(raw);
                continue;
            };
            if operation.r#type() == operation::Type::LaunchGroup {
                self.report_failure(now, operation, first_cause);
                continue;
            }
            for (launched, cause) in tasks.iter().zip(&causes) {
                if let Some(cause) = cause {
                    let message = format!("haggle refused the task: {cause}");
                    self.fail_task(
                        now,
                        launched.task,
                        TaskState::TaskError,
                        Reason::TaskInvalid,
                        &message,
                    );
                }
            }
            if causes.contains(&None) {
                kept.push(keep_admitted(&raw, &causes)?);
            }
        }
        let raw = queued
            .raw
            .with(field::CALL_ACCEPT, &body.with_list(field::ACCEPT_OPERATIONS, &kept)?)?;
        Ok(QueuedCall { call: raw.decode()?, raw, call_id: queued.call_id })
    }
}

/// What the admission policies must approve for `framework` to launch a task in `role`. That is the task. A
/// custom executor is a program of its own, so it is approved too if it has another user or image.
pub(super) fn jobs_to_approve(
    framework: &JobSpec,
    role: Option<&str>,
    launched: &LaunchedTask<'_>,
) -> Vec<Arc<JobSpec>> {
    let LaunchedTask { task, executor } = *launched;
    let of_framework = RunsAs { user: framework.user(), image: None };
    let executor_command = executor.and_then(|executor| executor.command.as_ref());
    let of_executor = of_framework
        .overridden(executor_command, executor.and_then(|executor| executor.container.as_ref()));
    let of_task = of_executor.overridden(task.command.as_ref(), task.container.as_deref());

    let mut jobs = vec![task_as_job(framework, role, launched, of_task)];
    if executor_command.is_some() && of_executor != of_task {
        jobs.push(task_as_job(framework, role, launched, of_executor));
    }
    jobs
}

/// As which user, and in which image, a task or an executor runs.
#[derive(Clone, Copy, PartialEq)]
struct RunsAs<'a> {
    user: Option<&'a str>,
    image: Option<&'a str>,
}

impl<'a> RunsAs<'a> {
    /// A copy with the user and the image that `command` and `container` name, where they do.
    fn overridden(
        self,
        command: Option<&'a CommandInfo>,
        container: Option<&'a ContainerInfo>,
    ) -> Self {
        let command_user = command.and_then(|command| command.user.as_deref());
        Self {
            user: container.and_then(ContainerInfo::user).or(command_user).or(self.user),
            image: container.and_then(ContainerInfo::image).or(self.image),
        }
    }
}

/// A task as the admission policies see it: a job of one instance.
fn task_as_job(
    framework: &JobSpec,
    role: Option<&str>,
    &LaunchedTask { task, executor }: &LaunchedTask<'_>,
    RunsAs { user, image }: RunsAs<'_>,
) -> Arc<JobSpec> {
    let placement = PlacementSpec {
        kind: JobKind::Framework,
        role: role.map(Into::into),
        needs: scalar_needs(&task.resources),
        executor: executor.map(|executor| scalar_needs(&executor.resources)),
        options: framework.placement.options.clone(),
        ..PlacementSpec::default()
    };
    let template = TaskTemplate::without_command(user, image, task.labels.clone());
    Arc::new(JobSpec {
        named_queue: framework.named_queue.clone(),
        preemptible: framework.preemptible,
        ..JobSpec::new(JobName::nearest(&task.name), placement, template)
    })
}

/// One need for the sum of each scalar among `resources`.
fn scalar_needs(resources: &[Resource]) -> Vec<Need> {
    let mut sums = IndexMap::<&str, Scalar>::new();
    for resource in resources {
        if let Ok(Amount::Scalar(amount)) = resource.amount() {
            *sums.entry(&resource.name).or_default() += amount;
        }
    }
    sums.into_iter().map(|(name, amount)| Need::exactly(name, amount)).collect()
}

/// An encoded LAUNCH with only those of its tasks that have no cause in `causes`.
fn keep_admitted(launch: &Raw, causes: &[Option<&Cause>]) -> Result<Raw, DecodeError> {
    launch.edit(field::OPERATION_LAUNCH, |body| {
        let tasks = body.list(field::LAUNCH_TASK_INFOS)?.into_iter().zip(causes);
        let admitted: Vec<Raw> =
            tasks.filter(|(_, cause)| cause.is_none()).map(|(task, _)| task).collect();
        body.with_list(field::LAUNCH_TASK_INFOS, &admitted)
    })
}
