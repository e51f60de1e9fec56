//! The API's JSON, which `--json` prints as well. Commands and environments are never in it, since
//! they may hold secrets.

mod audit;
pub mod client;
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

pub use self::audit::{AuditAction, AuditEntry, AuditScope, PolicyRef, Quarantine};
pub use self::comparison::{Comparison, Difference, ShadowReport};
pub use self::volumes::{DeleteOptions, Deletion, Submitted, VolumeView};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub subscribed: bool,
    /// Whether the master has removed the framework.
    pub removed: bool,
    /// Why it is not subscribed.
    pub reason: Option<String>,
    pub master: Option<String>,
    pub framework_id: Option<String>,
    pub roles: Vec<String>,
    pub paused: bool,
    pub config_errors: Vec<String>,
    /// Whatever else an operator should put right.
    pub warnings: Vec<String>,
    pub quarantined: Vec<Quarantine>,
}

#[derive(Serialize, Deserialize)]
pub struct JobSummary {
    pub name: String,
    /// Its tasks' name in Mesos.
    pub task_name: String,
    pub kind: JobKind,
    pub state: JobState,
    pub priority: f64,
    pub instances: u32,
    pub counts: Counts,
    pub submitted: String,
    /// Why it waits, agent by agent.
    pub why: Vec<ReasonCount>,
}

#[derive(Serialize, Deserialize)]
pub struct JobDetails {
    #[serde(flatten)]
    pub summary: JobSummary,
    pub needs: Vec<ResourceView>,
    pub role: Option<String>,
    #[serde(default)]
    pub any_region: bool,
    pub restart: Restart,
    pub policy: Options,
    /// What a delete would destroy.
    #[serde(default)]
    pub volumes: Vec<VolumeView>,
    pub attempts: Vec<AttemptView>,
    /// More than are listed, if that would be too many.
    pub attempts_on_record: usize,
}

/// What a task needs, or a reservation holds, of one resource.
#[derive(Serialize, Deserialize)]
pub struct ResourceView {
    name: String,
    /// A need's is as in a job file.
    amount: Value,
    /// The id of the persistent volume that it is.
    volume: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct AttemptView {
    pub instance: u32,
    pub attempt: u32,
    pub task_id: String,
    pub state: AttemptState,
    pub mesos_state: Option<String>,
    pub message: Option<String>,
    pub agent_id: String,
    pub hostname: String,
    pub role: Option<String>,
    pub ports: Vec<u64>,
    pub launched: String,
    pub ended: Option<String>,
    pub sandbox: Option<String>,
}

/// A framework behind the gateway.
#[derive(Serialize, Deserialize)]
pub struct FrameworkView {
    pub id: String,
    pub name: String,
    pub roles: Vec<String>,
    pub principal: Option<String>,
    /// `v0` or `v1`.
    pub protocol: String,
    pub connected: bool,
    /// If it has gone: when it is to be torn down, unless another scheduler has it by then.
    pub teardown: Option<String>,
    /// Why haggle is not subscribed for it.
    pub trouble: Option<String>,
    /// The number of its rule, from 1. Without one it is passed through.
    pub rule: Option<usize>,
    pub caps: Caps,
    pub tasks: usize,
    pub used: Usage,
    pub offers: usize,
    pub offered: Usage,
    pub suppressed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyList {
    /// Every stage, including those that have no policy.
    #[serde(default)]
    pub stages: Vec<Stage>,
    pub policies: Vec<PolicyView>,
    /// What of the config file is not in force, and why.
    pub config_errors: Vec<String>,
    pub shadows: Vec<ShadowView>,
    /// The stages that have something to go back to.
    pub rollbacks: Vec<Stage>,
    pub quarantined: Vec<Quarantine>,
}

#[derive(Serialize, Deserialize)]
pub struct ShadowView {
    pub stage: Stage,
    pub policies: Vec<PolicyView>,
    #[serde(flatten)]
    pub report: ShadowReport,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyView {
    pub stage: Stage,
    pub name: String,
    /// The name in its manifest.
    pub component: String,
    pub version: String,
    pub stock: bool,
    pub digest: String,
    pub settings: Options,
    pub weight: f64,
    pub soft: bool,
    pub limits: Limits,
    pub quarantined: bool,
    /// Since it was mounted, or the daemon started.
    pub cost: PolicyStats,
}

#[derive(Serialize, Deserialize)]
pub struct ReservationView {
    pub key: String,
    /// `reserving`, `held`, `releasing`, `failed`, `unreachable` or `orphaned`.
    pub state: String,
    pub agent_id: String,
    pub hostname: String,
    pub role: String,
    pub policy: String,
    pub tenant: Option<TenantView>,
    pub resources: Vec<ResourceView>,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TenantView {
    pub job: String,
    pub instance: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    pub destroy_volume: bool,
    pub forget: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    #[serde(deserialize_with = "haggle_input::whole::whole_number")]
    pub instances: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Swap {
    pub policies: Vec<PolicyChoice>,
    #[serde(default)]
    pub settings: Options,
    #[serde(default)]
    pub limits: Options,
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name, or an object with `file` and `base64`")]
pub enum PolicyChoice {
    Named(String),
    Uploaded { file: String, base64: String },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Force {
    pub force: bool,
}

/// What a policy has cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PolicyStats {
    /// The rounds in which it ran or faulted, rather than being answered for from a cache.
    pub rounds: u64,
    pub fuel: u64,
    pub faults: u64,
    pub last_fault: Option<String>,
}

/// Why a job waits, or what a framework is shown.
#[derive(Serialize, Deserialize)]
pub struct Why {
    pub summary: String,
    /// Each agent, charged to the first thing that stands in the way.
    pub steps: Vec<ReasonCount>,
    /// When the first refusal of their offers expires, and the master may make that offer again.
    pub next_expiry: Option<String>,
}

impl ResourceView {
    /// `cpus:0.5 ports:[0,8080] volume:100`.
    pub fn spell(all: &[Self]) -> String {
        let spell = |it: &Self| match (&it.volume, &it.amount) {
            (Some(id), Value::Null) => format!("volume[{id}]"),
            (Some(_), amount) => format!("volume:{amount}"),
            (None, value) => format!("{}:{}", it.name, amount(value)),
        };
        Vec::from_iter(all.iter().map(spell)).join(" ")
    }

    pub fn needed(need: &Need) -> Self {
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

    pub fn held(resource: &Resource) -> Self {
        let (amount, volume) =
            (json!(resource.amount().ok()), resource.volume_id().map(str::to_owned));
        Self { name: resource.name.to_string(), amount, volume }
    }
}

/// An amount from haggle's JSON, as people write it: `0.5`, `[31000-31009]`, `1-4`.
pub fn amount(value: &serde_json::Value) -> String {
    use serde_json::Value;
    let item = |item: &Value| match item.as_array().map(Vec::as_slice) {
        Some([begin, end]) if begin == end => begin.to_string(),
        Some([begin, end]) => format!("{begin}-{end}"),
        _ => amount(item),
    };
    match (value, value.get("min"), value.get("max")) {
        (Value::Array(items), ..) => {
            format!("[{}]", Vec::from_iter(items.iter().map(item)).join(","))
        }
        (Value::String(text), ..) => text.clone(),
        (_, Some(min), Some(Value::Null)) => format!("{min}+"),
        (_, Some(min), Some(max)) => format!("{min}-{max}"),
        _ => value.to_string(),
    }
}

/// Whom a client says that it acts for. It goes into the history of policies.
pub const USER: http::HeaderName = http::HeaderName::from_static("haggle-user");
