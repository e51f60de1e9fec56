//! Converts the scheduler's state to the API's types.

use haggle_api::{
    AttemptView, JobDetails, JobSummary, PreemptedForView, ReservationView, ResourceView,
    RolloutView, Status, TenantView, VolumeView,
};
use haggle_client::http::Url;
use haggle_engine::{Attempt, ConnectionState, Holding, JobError, JobRecord, Scheduler};
use haggle_mesos::Agent;
use haggle_mesos::proto::{FrameworkId, Resource};
use haggle_model::{AttemptState, POLICY_LABEL, TENANT_LABEL, Timestamp, masked};
use haggle_util::clock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The most attempts that one job's details list.
const MAX_ATTEMPTS: usize = 10_000;

/// The daemon's status, as far as the scheduler knows it. [`Leader::status`](crate::Leader::status) adds
/// what concerns the policies and the gateway.
pub(super) fn status(scheduler: &Scheduler, master: Option<&Url>) -> Status {
    let connection = scheduler.connection();
    let subscribed = *connection == ConnectionState::Up;
    let meta = scheduler.meta();
    Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        subscribed,
        removed: meta.removed,
        reason: match connection {
            ConnectionState::Up => None,
            ConnectionState::Down(reason) => Some(reason.clone()),
            ConnectionState::Removed => Some(JobError::Removed.to_string()),
        },
        master: if subscribed { master.map(Url::origin) } else { None },
        framework_id: meta.id.map(|id| id.to_string()),
        roles: scheduler.config().roles.clone(),
        paused: meta.paused,
        config_errors: Vec::new(),
        warnings: [role_warnings(scheduler), super::queue_views::warnings(scheduler)].concat(),
        quarantined: Vec::new(),
    }
}

/// A job's summary. Its `why` is left empty, since filling that in runs policies.
pub(super) fn job_summary(record: &JobRecord, now: Timestamp) -> JobSummary {
    let job = &record.desired.job;
    let state = record.state(now);
    let rollout = record.desired.rollout.as_ref().map(|rollout| RolloutView {
        kind: rollout.kind,
        state: rollout.state,
        started: clock::rfc3339(rollout.started),
        updated: record.updated_instances(now),
        message: rollout.cause.clone(),
    });
    JobSummary {
        name: job.name.to_string(),
        owner: job.owner.as_deref().map(str::to_owned),
        task_name: job.template.name.to_string(),
        kind: job.placement.kind,
        state,
        queue: job.queue().to_string(),
        preemptible: job.preemptible,
        priority: job.priority,
        instances: record.desired.job.instances,
        counts: record.counts(now),
        tasks: record.task_counts(),
        is_service: record.is_service(),
        version: job.version,
        rollback_version: record.desired.rollback().map(|earlier| earlier.version),
        rollout,
        problem: record.problem(now),
        submitted: clock::rfc3339(record.desired.submitted),
        ended: state.has_ended().then(|| clock::rfc3339(record.ended().unwrap_or(now))),
        why: Vec::new(),
    }
}

/// A job with its needs, volumes and attempts. `master` is used for the links to sandboxes.
pub(super) fn job_details(
    scheduler: &Scheduler,
    record: &JobRecord,
    master: Option<&Url>,
    now: Timestamp,
) -> JobDetails {
    let framework_id = scheduler.meta().id;
    let mut attempts = Vec::new();
    for (number, instance) in (0..).zip(&record.instances) {
        for attempt in instance.attempts.iter().take(MAX_ATTEMPTS - attempts.len()) {
            let sandbox = sandbox_url(master, framework_id.as_ref(), attempt);
            attempts.push(attempt_view(number, attempt, sandbox));
        }
    }
    let job = &record.desired.job;
    JobDetails {
        summary: job_summary(record, now),
        needs: job.placement.needs.iter().map(ResourceView::needed).collect(),
        role: job.placement.role.as_deref().map(str::to_owned),
        any_region: job.placement.any_region,
        restart: job.restart,
        max_retries: job.max_retries,
        deadline: record.desired.deadline().map(clock::rfc3339),
        user: job.user().map(str::to_owned),
        image: job.image().map(str::to_owned),
        health_description: job.template.health.as_ref().map(ToString::to_string),
        policy: masked(&job.placement.options),
        volumes: volumes(scheduler.reservations().volumes(record.id)),
        attempts,
        attempts_on_record: record.instances.iter().map(|instance| instance.attempts.len()).sum(),
    }
}

/// The volumes that `holdings` have, including those whose creation is not confirmed.
pub(super) fn volumes<'a>(holdings: impl Iterator<Item = &'a Holding>) -> Vec<VolumeView> {
    holdings.filter_map(volume_view).collect()
}

/// Every reservation: first the holdings, and then the orphans, which have haggle's labels but are not in
/// its state.
pub(super) fn reservations(scheduler: &Scheduler) -> Vec<ReservationView> {
    let missing_roles = scheduler.missing_roles();
    let mut views = Vec::new();
    for holding in scheduler.reservations().holdings() {
        let missing_role =
            missing_roles.get(&*holding.role).map(|role| describe_missing_role(role));
        let tenant = holding
            .tenant
            .as_ref()
            .map(|tenant| TenantView { job: tenant.name.to_string(), instance: tenant.instance });
        views.push(ReservationView {
            role: holding.role.to_string(),
            policy: holding.policy.to_string(),
            tenant,
            error: holding.error.clone().or(missing_role),
            ..from_labels(&holding.key, holding.state().into(), &holding.agent, holding.resources())
        });
    }
    for (key, orphan) in scheduler.reservations().orphans() {
        views.push(from_labels(key, "orphaned", &orphan.agent, orphan.resources.resources()));
    }
    views
}

/// A reservation, as far as the labels on its `resources` describe it.
fn from_labels(key: &str, state: &str, agent: &Agent, resources: &[Resource]) -> ReservationView {
    let first = resources.first();
    let label = |key| first.and_then(|resource| resource.label(key));
    ReservationView {
        key: key.to_owned(),
        state: state.to_owned(),
        agent_id: agent.id.to_string(),
        hostname: agent.hostname.to_string(),
        role: first.map_or("", Resource::reserved_role).to_owned(),
        policy: label(POLICY_LABEL).unwrap_or_default().to_owned(),
        tenant: label(TENANT_LABEL).and_then(parse_tenant),
        resources: resources.iter().map(ResourceView::held).collect(),
        error: None,
    }
}

/// Reads the value of a tenant label, which is `JOB/INSTANCE`.
fn parse_tenant(label: &str) -> Option<TenantView> {
    let (job, instance) = label.rsplit_once('/')?;
    Some(TenantView { job: job.to_owned(), instance: instance.parse().ok()? })
}

fn volume_view(holding: &Holding) -> Option<VolumeView> {
    let volume = holding.possible_volume()?;
    let mount_point = volume.disk.as_ref().and_then(|disk| disk.volume.as_ref());
    Some(VolumeView {
        id: volume.volume_id()?.to_owned(),
        instance: holding.tenant.as_ref()?.instance,
        hostname: holding.agent.hostname.to_string(),
        size: volume.amount().ok()?.scalar(),
        path: mount_point.map(|point| point.container_path.to_string()).unwrap_or_default(),
    })
}

fn attempt_view(instance: u32, attempt: &Attempt, sandbox: Option<String>) -> AttemptView {
    AttemptView {
        instance,
        attempt: attempt.number,
        task_id: attempt.task_id.to_string(),
        state: attempt.state,
        mesos_state: attempt.reported.clone(),
        version: attempt.version,
        healthy: attempt.health.is_passing(),
        message: attempt.explanation(),
        preempted_for: attempt.preempted_for.as_ref().map(|preempted_for| PreemptedForView {
            job: preempted_for.job.to_string(),
            queue: preempted_for.queue.to_string(),
        }),
        agent_id: attempt.agent.id.to_string(),
        hostname: attempt.agent.hostname.to_string(),
        role: attempt.role.as_deref().map(str::to_owned),
        ports: attempt.ports.clone(),
        launched: clock::rfc3339(attempt.launched),
        ended: attempt.state.has_ended().then(|| clock::rfc3339(attempt.since)),
        sandbox,
    }
}

/// The page of the master's web interface that shows an attempt's sandbox. An attempt that never started
/// has none.
fn sandbox_url(
    master: Option<&Url>,
    framework: Option<&FrameworkId>,
    attempt: &Attempt,
) -> Option<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    if attempt.state == AttemptState::Dropped {
        return None;
    }
    let master = master?.origin();
    let framework = utf8_percent_encode(&framework?.value, ESCAPED);
    let agent = utf8_percent_encode(&attempt.agent.id.value, ESCAPED);
    let executor = utf8_percent_encode(attempt.executor_id(), ESCAPED);
    Some(format!("{master}/#/agents/{agent}/frameworks/{framework}/executors/{executor}/browse"))
}

/// A warning for each role that jobs, reservations or a queue need, and that haggle has not subscribed with.
fn role_warnings(scheduler: &Scheduler) -> Vec<String> {
    let mut warnings: Vec<String> =
        scheduler.missing_roles().into_iter().map(describe_missing_role).collect();
    for (name, spec) in scheduler.policies().queues().iter() {
        if let Some(role) =
            spec.role.as_deref().filter(|role| !scheduler.config().accepts_role(role))
        {
            warnings.push(format!(
                "no job can run in the queue `{name}`; restart haggle with its role too, as `--role {role}`"
            ));
        }
    }
    warnings
}

fn describe_missing_role(role: &str) -> String {
    format!(
        "jobs or reservations are stuck in the role `{role}`; restart haggle with that `--role` too"
    )
}
