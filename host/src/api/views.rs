//! The API's JSON, which `--json` prints as well. Commands and environments are never in it, since
//! they may hold secrets.

mod volumes;

use std::sync::Arc;

use haggle_engine::policy::{ConfiguredPolicy, Limits, Options, Policies, Stage, masked};
use haggle_engine::proxy::FrameworkProxy;
use haggle_engine::{
    Attempt, AttemptState, ConnectionState, Counts, JobKind, JobRecord, JobState, ReasonCount,
    Restart, Timestamp,
};
use haggle_engine::{Caps, Need, POLICY_LABEL, Scheduler, Span, TENANT_LABEL, Usage, Want};
use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_resources::Scalar;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::volumes::{DeleteOptions, Deletion, Submitted, VolumeView};
use crate::catalog::stock_name;
use crate::daemon::actor::SchedulerActor;
use crate::daemon::audit_log::Quarantine;
use crate::daemon::policy_manager::PolicyManager;
use crate::daemon::shadow::Report;
use crate::daemon::{Leader, PolicyStats};
use crate::{clock, output};

/// The most attempts that one job's details list.
const MAX_ATTEMPTS: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) error: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) subscribed: bool,
    /// Whether the master has removed the framework.
    pub(crate) removed: bool,
    /// Why it is not subscribed.
    pub(crate) reason: Option<String>,
    pub(crate) master: Option<String>,
    pub(crate) framework_id: Option<String>,
    pub(crate) roles: Vec<String>,
    pub(crate) paused: bool,
    pub(crate) config_errors: Vec<String>,
    /// Whatever else an operator should put right.
    pub(crate) warnings: Vec<String>,
    pub(crate) quarantined: Vec<Quarantine>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JobSummary {
    pub(crate) name: String,
    /// Its tasks' name in Mesos.
    pub(crate) task_name: String,
    pub(crate) kind: JobKind,
    pub(crate) state: JobState,
    pub(crate) priority: f64,
    pub(crate) instances: u32,
    pub(crate) counts: Counts,
    pub(crate) submitted: String,
    /// Why it waits, agent by agent.
    pub(crate) why: Vec<ReasonCount>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JobDetails {
    #[serde(flatten)]
    pub(crate) summary: JobSummary,
    pub(crate) needs: Vec<ResourceView>,
    pub(crate) role: Option<String>,
    #[serde(default)]
    pub(crate) any_region: bool,
    pub(crate) restart: Restart,
    pub(crate) policy: Options,
    /// What a delete would destroy.
    #[serde(default)]
    pub(crate) volumes: Vec<VolumeView>,
    pub(crate) attempts: Vec<AttemptView>,
    /// More than are listed, if that would be too many.
    pub(crate) attempts_on_record: usize,
}

/// What a task needs, or a reservation holds, of one resource.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResourceView {
    name: String,
    /// A need's is as in a job file.
    amount: Value,
    /// The id of the persistent volume that it is.
    volume: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptView {
    pub(crate) instance: u32,
    pub(crate) attempt: u32,
    pub(crate) task_id: String,
    pub(crate) state: AttemptState,
    pub(crate) mesos_state: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) agent_id: String,
    pub(crate) hostname: String,
    pub(crate) role: Option<String>,
    pub(crate) ports: Vec<u64>,
    pub(crate) launched: String,
    pub(crate) ended: Option<String>,
    pub(crate) sandbox: Option<String>,
}

/// A framework behind the gateway.
#[derive(Serialize, Deserialize)]
pub(crate) struct FrameworkView {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) roles: Vec<String>,
    pub(crate) principal: Option<String>,
    /// `v0` or `v1`.
    pub(crate) protocol: String,
    pub(crate) connected: bool,
    /// If it has gone: when it is to be torn down, unless another scheduler has it by then.
    pub(crate) teardown: Option<String>,
    /// Why haggle is not subscribed for it.
    pub(crate) trouble: Option<String>,
    /// The number of its rule, from 1. Without one it is passed through.
    pub(crate) rule: Option<usize>,
    pub(crate) caps: Caps,
    pub(crate) tasks: usize,
    pub(crate) used: Usage,
    pub(crate) offers: usize,
    pub(crate) offered: Usage,
    pub(crate) suppressed: Vec<String>,
}

impl FrameworkView {
    pub(crate) fn of(proxy: &FrameworkProxy, connected: bool, trouble: Option<String>) -> Self {
        let (info, registration) = (proxy.info(), proxy.registration());
        let ((tasks, used), (offers, offered)) = (proxy.running(), proxy.outstanding());
        Self {
            id: proxy.id().to_string(),
            name: info.name.to_string(),
            roles: info.all_roles(),
            principal: info.principal.as_ref().map(Into::into),
            protocol: if registration.driver.is_some() { "v0" } else { "v1" }.to_owned(),
            connected,
            teardown: registration.deadline.map(clock::rfc3339),
            trouble,
            rule: proxy.effective_rule().map(|effective_rule| effective_rule.number),
            caps: proxy
                .effective_rule()
                .map(|effective_rule| effective_rule.job.caps)
                .unwrap_or_default(),
            tasks,
            used,
            offers,
            offered,
            suppressed: registration.suppressed.iter().cloned().collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PolicyList {
    /// Every stage, including those that have no policy.
    #[serde(default)]
    pub(crate) stages: Vec<Stage>,
    pub(crate) policies: Vec<PolicyView>,
    /// What of the config file is not in force, and why.
    pub(crate) config_errors: Vec<String>,
    pub(crate) shadows: Vec<ShadowView>,
    /// The stages that have something to go back to.
    pub(crate) rollbacks: Vec<Stage>,
    pub(crate) quarantined: Vec<Quarantine>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ShadowView {
    pub(crate) stage: Stage,
    pub(crate) policies: Vec<PolicyView>,
    #[serde(flatten)]
    pub(crate) report: Report,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PolicyView {
    pub(crate) stage: Stage,
    pub(crate) name: String,
    /// The name in its manifest.
    pub(crate) component: String,
    pub(crate) version: String,
    pub(crate) stock: bool,
    pub(crate) digest: String,
    pub(crate) settings: Options,
    pub(crate) weight: f64,
    pub(crate) soft: bool,
    pub(crate) limits: Limits,
    pub(crate) quarantined: bool,
    /// Since it was mounted, or the daemon started.
    pub(crate) cost: PolicyStats,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReservationView {
    pub(crate) key: String,
    /// `reserving`, `held`, `releasing`, `failed`, `unreachable` or `orphaned`.
    pub(crate) state: String,
    pub(crate) agent_id: String,
    pub(crate) hostname: String,
    pub(crate) role: String,
    pub(crate) policy: String,
    pub(crate) tenant: Option<TenantView>,
    pub(crate) resources: Vec<ResourceView>,
    pub(crate) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TenantView {
    pub(crate) job: String,
    pub(crate) instance: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Release {
    pub(crate) destroy_volume: bool,
    pub(crate) forget: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scale {
    #[serde(deserialize_with = "crate::input::whole::whole_number")]
    pub(crate) instances: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Swap {
    pub(crate) policies: Vec<PolicyChoice>,
    #[serde(default)]
    pub(crate) settings: Options,
    #[serde(default)]
    pub(crate) limits: Options,
    #[serde(default)]
    pub(crate) force: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name, or an object with `file` and `base64`")]
pub(crate) enum PolicyChoice {
    Named(String),
    Uploaded { file: String, base64: String },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Force {
    pub(crate) force: bool,
}

impl Status {
    pub(super) fn of(actor: &SchedulerActor, leader: &Leader) -> Self {
        let policy_manager = &leader.policy_manager;
        let mut warnings = Vec::from_iter(policy_manager.waiting_edit());
        warnings.extend(actor.scheduler.missing_roles().into_iter().map(missing_role));
        warnings.extend(leader.gateway.iter().flat_map(|gateway| gateway.warnings()));
        let (link, framework) = (actor.scheduler.connection(), actor.scheduler.meta());
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            subscribed: *link == ConnectionState::Up,
            removed: *link == ConnectionState::Removed,
            reason: match link {
                ConnectionState::Up => None,
                ConnectionState::Down(reason) => Some(reason.clone()),
                ConnectionState::Removed => Some(haggle_engine::JobError::Removed.to_string()),
            },
            master: actor
                .master
                .as_ref()
                .filter(|_| *link == ConnectionState::Up)
                .map(|master| master.origin()),
            framework_id: framework.id.as_ref().map(ToString::to_string),
            roles: actor.scheduler.config().roles.clone(),
            paused: framework.paused,
            config_errors: policy_manager.errors(),
            warnings,
            quarantined: policy_manager.audit_log().quarantined,
        }
    }
}

impl JobSummary {
    /// With the causes of its last round. That is the whole cluster only in `eval`.
    pub(crate) fn of(record: &JobRecord, now: Timestamp) -> Self {
        let why = record
            .pending_reasons
            .as_ref()
            .map(|pending_reasons| pending_reasons.steps())
            .unwrap_or_default();
        Self { why, ..Self::unexplained(record, now) }
    }

    /// With an empty `why`.
    pub(crate) fn unexplained(record: &JobRecord, now: Timestamp) -> Self {
        let job = &record.desired.job;
        Self {
            name: job.name.to_string(),
            task_name: job.template.name.to_string(),
            kind: job.placement.kind,
            state: record.state(now),
            priority: job.priority,
            instances: record.desired.wanted,
            counts: record.counts(now),
            submitted: clock::rfc3339(record.desired.submitted),
            why: Vec::new(),
        }
    }
}

impl JobDetails {
    pub(super) fn of(actor: &SchedulerActor, record: &JobRecord, now: Timestamp) -> Self {
        let job = &record.desired.job;
        let attempts = (0..).zip(&record.instances).flat_map(|(number, instance)| {
            instance.attempts.iter().map(move |attempt| AttemptView::of(actor, number, attempt))
        });
        Self {
            summary: JobSummary::unexplained(record, now),
            needs: job.placement.needs.iter().map(ResourceView::needed).collect(),
            role: job.placement.role.as_deref().map(str::to_owned),
            any_region: job.placement.any_region,
            restart: job.restart,
            policy: masked(&job.placement.options),
            volumes: VolumeView::of_job(&actor.scheduler, job.name.as_str()),
            attempts: attempts.take(MAX_ATTEMPTS).collect(),
            attempts_on_record: record.instances.iter().map(|it| it.attempts.len()).sum(),
        }
    }
}

impl ResourceView {
    /// `cpus:0.5 ports:[0,8080] volume:100`.
    pub(crate) fn spell(all: &[Self]) -> String {
        let spell = |it: &Self| match (&it.volume, &it.amount) {
            (Some(id), Value::Null) => format!("volume[{id}]"),
            (Some(_), amount) => format!("volume:{amount}"),
            (None, amount) => format!("{}:{}", it.name, output::amount(amount)),
        };
        Vec::from_iter(all.iter().map(spell)).join(" ")
    }

    fn needed(need: &Need) -> Self {
        let (amount, volume) = match &need.want {
            Want::Scalar(span) if span.least == span.most => (json!(span.least), None),
            Want::Scalar(Span { least, most, step }) => (
                json!({"min": least, "max": (*most < Scalar::MAX).then_some(most), "step": step}),
                None,
            ),
            Want::Numbers(numbers) => (json!(numbers), None),
            Want::Items(items) => (json!(items), None),
            Want::Volume(id) => (Value::Null, Some(id.clone())),
            Want::Any => (Value::Null, None),
        };
        Self { name: need.name.to_string(), amount, volume }
    }

    fn held(resource: &Resource) -> Self {
        let (amount, volume) =
            (json!(resource.amount().ok()), resource.volume_id().map(str::to_owned));
        Self { name: resource.name.to_string(), amount, volume }
    }
}

impl AttemptView {
    fn of(actor: &SchedulerActor, instance: u32, attempt: &Attempt) -> Self {
        const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let sandbox =
            actor.master.as_ref().zip(actor.scheduler.meta().id).map(|(master, framework)| {
                let [agent, framework, executor] =
                    [&attempt.agent.id.value, &framework.value, attempt.executor_id()]
                        .map(|id| utf8_percent_encode(id, UNSAFE));
                format!(
                    "{}/#/agents/{agent}/frameworks/{framework}/executors/{executor}/browse",
                    master.origin()
                )
            });
        Self {
            instance,
            attempt: attempt.number,
            task_id: attempt.task_id.to_string(),
            state: attempt.state,
            mesos_state: attempt.reported.clone(),
            message: attempt.message.clone(),
            agent_id: attempt.agent.id.to_string(),
            hostname: attempt.agent.hostname.to_string(),
            role: attempt.role.as_deref().map(str::to_owned),
            ports: attempt.ports.clone(),
            launched: clock::rfc3339(attempt.launched),
            ended: attempt.state.has_ended().then(|| clock::rfc3339(attempt.since)),
            sandbox: sandbox.filter(|_| attempt.state != AttemptState::Dropped),
        }
    }
}

impl ReservationView {
    pub(super) fn all(scheduler: &Scheduler) -> Vec<Self> {
        let missing = scheduler.missing_roles();
        let held = scheduler.reservations().holdings().map(|it| Self {
            role: it.role.to_string(),
            policy: it.policy.to_string(),
            tenant: it
                .tenant
                .as_ref()
                .map(|it| TenantView { job: it.name.to_string(), instance: it.instance }),
            error: it
                .error
                .clone()
                .or_else(|| missing.get(&*it.role).map(|role| missing_role(role))),
            ..Self::of(&it.key, it.state().into(), &it.agent, it.resources())
        });
        let orphans = scheduler
            .reservations()
            .orphans()
            .map(|(key, it)| Self::of(key, "orphaned", &it.agent, it.resources.resources()));
        held.chain(orphans).collect()
    }

    /// As far as the resources' own labels tell.
    fn of(key: &str, state: &str, agent: &Agent, resources: &[Resource]) -> Self {
        let label = |key| resources.first().and_then(|it| it.label(key)).map(str::to_owned);
        let tenant = |label: String| {
            let (job, instance) = label.rsplit_once('/')?;
            Some(TenantView { job: job.to_owned(), instance: instance.parse().ok()? })
        };
        Self {
            key: key.to_owned(),
            state: state.to_owned(),
            agent_id: agent.id.to_string(),
            hostname: agent.hostname.to_string(),
            role: resources.first().map_or("", Resource::reserved_role).to_owned(),
            policy: label(POLICY_LABEL).unwrap_or_default(),
            tenant: label(TENANT_LABEL).and_then(tenant),
            resources: resources.iter().map(ResourceView::held).collect(),
            error: None,
        }
    }
}

impl PolicyList {
    pub(super) fn of(policies: &Policies, policy_manager: &PolicyManager) -> Self {
        let views = |stage, chain: &[Arc<ConfiguredPolicy>]| {
            Vec::from_iter(chain.iter().map(|policy| PolicyView {
                stage,
                name: policy.name.to_string(),
                component: policy.component.manifest().name.clone(),
                version: policy.component.manifest().version.clone(),
                stock: stock_name(&*policy.component).is_some(),
                digest: policy.component.digest().to_owned(),
                settings: masked(&policy.settings),
                weight: policy.weight,
                soft: policy.soft,
                limits: policy.limits,
                quarantined: policy.quarantined,
                cost: policy_manager.telemetry.account(stage, policy),
            }))
        };
        let shadow = |stage| {
            policy_manager.telemetry.shadow(stage).map(|(chain, report)| ShadowView {
                stage,
                policies: views(stage, &chain),
                report,
            })
        };
        Self {
            policies: Stage::all().flat_map(|stage| views(stage, policies.stage(stage))).collect(),
            stages: Stage::all().collect(),
            config_errors: policy_manager.errors(),
            rollbacks: policy_manager.rollbacks(),
            shadows: Stage::all().filter_map(shadow).collect(),
            quarantined: policy_manager.audit_log().quarantined,
        }
    }
}

fn missing_role(role: &str) -> String {
    format!(
        "jobs or reservations are stuck in the role `{role}`; restart haggle with that `--role` too"
    )
}
