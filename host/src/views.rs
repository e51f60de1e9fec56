//! The API's JSON, which `--json` prints as well. Commands and environments are never in it, since
//! they may hold secrets.

mod audit;
mod comparison;
mod volumes;

use haggle_mesos::proto::Resource;
use haggle_model::policy::{Limits, Stage};
use haggle_model::{
    AttemptState, Caps, Counts, JobKind, JobState, Need, Options, ReasonCount, Restart, Span,
    Usage, Want,
};
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::audit::{AuditAction, AuditEntry, AuditScope, PolicyRef, Quarantine};
pub(crate) use self::comparison::{Comparison, Difference, ShadowReport};
pub(crate) use self::volumes::{DeleteOptions, Deletion, Submitted, VolumeView};
use crate::output;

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
    pub(crate) report: ShadowReport,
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

/// What a policy has cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PolicyStats {
    /// The rounds in which it ran or faulted, rather than being answered for from a cache.
    pub(crate) rounds: u64,
    pub(crate) fuel: u64,
    pub(crate) faults: u64,
    pub(crate) last_fault: Option<String>,
}

/// Why a job waits, or what a framework is shown.
#[derive(Serialize, Deserialize)]
pub(crate) struct Why {
    pub(crate) summary: String,
    /// Each agent, charged to the first thing that stands in the way.
    pub(crate) steps: Vec<ReasonCount>,
    /// When the first refusal of their offers expires, and the master may make that offer again.
    pub(crate) next_expiry: Option<String>,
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

    pub(crate) fn needed(need: &Need) -> Self {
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

    pub(crate) fn held(resource: &Resource) -> Self {
        let (amount, volume) =
            (json!(resource.amount().ok()), resource.volume_id().map(str::to_owned));
        Self { name: resource.name.to_string(), amount, volume }
    }
}
