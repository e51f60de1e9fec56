//! OpenAPI schemas for the JSON of types from other crates, which do not depend on `utoipa`.
//!
//! No value of these types is ever made. A field names one with `#[schema(value_type = ..)]`. The
//! test suite checks live responses against the schemas, and fails on a key that they lack.

use serde_json::Value;
use utoipa::openapi::schema::{Object, ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

/// The body of every response that is an error.
#[derive(ToSchema)]
pub struct Error {
    /// The cause, in words.
    pub error: String,
}

/// The name of a stage. The names come from [`haggle_model::policy::Stage`].
pub struct Stage;

impl ToSchema for Stage {}

impl PartialSchema for Stage {
    fn schema() -> RefOr<Schema> {
        let names = haggle_model::policy::Stage::all().map(|stage| stage.name());
        ObjectBuilder::new()
            .schema_type(Type::String)
            .description(Some("One of the questions that policies answer."))
            .enum_values(Some(names))
            .into()
    }
}

/// A job's state in one word.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub enum JobState {
    /// Waiting for an offer, with nothing running.
    Queued,
    /// At least one task has been launched and has not ended.
    Running,
    /// Waiting out a back-off, with nothing running.
    Retrying,
    /// Scaled to no instances.
    Idle,
    /// Stopped, with tasks that have yet to end.
    Killing,
    /// Stopped.
    Killed,
    /// Every instance finished.
    Finished,
    /// An instance failed, and none is left to run.
    Failed,
    /// An instance was lost, none failed, and none is left to run.
    Lost,
}

/// When a task that has ended is run again.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub enum Restart {
    /// Never, once the task has started.
    Never,
    /// Unless the task finished.
    OnFailure,
    /// However the task ended.
    Always,
}

/// The version of Mesos' scheduler API that a framework speaks.
#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum Protocol {
    /// The libprocess messages of the native driver.
    V0,
    /// The HTTP API.
    V1,
}

/// What became of an offer.
#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum Outcome {
    /// Tasks were launched on the offer.
    Launched,
    /// The offer was declined.
    Declined,
    /// The offer was shown to a framework behind the gateway.
    Shown,
    /// Resources were reserved or released, and no task was launched.
    Converted,
}

/// How many of a job's instances are in each state.
#[derive(ToSchema)]
pub struct Counts {
    /// The instances that wait for an offer.
    pub waiting: u32,
    /// The instances that wait out a back-off.
    pub retrying: u32,
    /// The instances that have been launched and have not ended.
    pub running: u32,
    /// The instances that ended well.
    pub finished: u32,
    /// The instances that ended badly, or that someone else killed.
    pub failed: u32,
    /// The instances that were lost with their agents.
    pub lost: u32,
}

/// How many of the tasks that have not ended are in each condition.
#[derive(ToSchema)]
pub struct TaskCounts {
    /// The tasks that are not running yet, or have yet to pass their first health check.
    pub starting: u32,
    /// The tasks that are running, and are passing their health check if they have one.
    pub ready: u32,
    /// The tasks that failed their last health check.
    pub unhealthy: u32,
    /// The tasks whose agent the master has lost touch with.
    pub unreachable: u32,
    /// The tasks that are being killed.
    pub stopping: u32,
}

/// One reason that a job waits, and the agents that it rules out.
#[derive(ToSchema)]
pub struct Step {
    /// A fixed word for the kind of cause, such as `resources`.
    pub cause: String,
    /// The policy that is the cause, if one is.
    #[schema(required)]
    pub policy: Option<String>,
    /// The resource that is short or capped, if one is.
    #[schema(required)]
    pub resource: Option<String>,
    /// The cause in words.
    pub message: String,
    /// How many agents the reason rules out. Each counts once, whatever roles it has offers in.
    pub offers: u32,
    /// A few of the agents. For a shortage, they are the ones that come nearest to fitting.
    pub agents: Vec<ExampleAgent>,
}

/// One of the agents that a reason rules out.
#[derive(ToSchema)]
pub struct ExampleAgent {
    /// The agent's id.
    pub id: String,
    /// The agent's hostname.
    pub hostname: String,
    /// For a shortage: how much of the resource the agent offered.
    #[schema(required, schema_with = offered_amount)]
    pub offered: Option<Value>,
    /// For a shortage: what else the agent offered of the resource, which the job cannot use.
    #[schema(schema_with = unusable_amount)]
    pub unusable: Option<Value>,
}

/// The most that may be used of each resource. Null is no limit.
#[derive(ToSchema)]
pub struct Caps {
    /// Cores.
    #[schema(required)]
    pub cpus: Option<f64>,
    /// MiB of memory.
    #[schema(required)]
    pub mem: Option<f64>,
    /// GPUs.
    #[schema(required)]
    pub gpus: Option<f64>,
}

/// Amounts of the resources that can be capped.
#[derive(ToSchema)]
pub struct Usage {
    /// Cores.
    pub cpus: f64,
    /// MiB of memory.
    pub mem: f64,
    /// GPUs.
    pub gpus: f64,
}

/// What one policy may use. A request may leave out any key.
#[derive(ToSchema)]
pub struct Limits {
    /// Fuel for any one call. A unit is about one WebAssembly instruction.
    #[schema(nullable = false)]
    pub fuel: Option<u64>,
    /// More fuel for each item that a call carries.
    #[schema(nullable = false)]
    pub fuel_per_item: Option<u64>,
    /// MiB of memory.
    #[schema(nullable = false)]
    pub memory_mib: Option<u32>,
    /// KiB in any one result.
    #[schema(nullable = false)]
    pub result_kib: Option<u32>,
    /// Seconds of CPU to compile the policy.
    #[schema(nullable = false)]
    pub compile_seconds: Option<u32>,
    /// MiB of memory to compile the policy.
    #[schema(nullable = false)]
    pub compile_mib: Option<u32>,
}

/// The schema of the amount in a [`ResourceView`](crate::ResourceView).
pub(crate) fn resource_amount() -> Object {
    any_of(
        [Type::Number, Type::Array, Type::Object, Type::Null],
        "The amount. A need's amount is written as in a job file.",
    )
}

/// The schema of the attributes in an [`AgentView`](crate::AgentView).
pub(crate) fn attributes() -> Object {
    let value = any_of(
        [Type::String, Type::Number, Type::Array],
        "An attribute's value. A list holds ranges or words.",
    );
    ObjectBuilder::new()
        .description(Some("If several attributes have the same name, only the first is given."))
        .additional_properties(Some(RefOr::<Schema>::from(value)))
        .build()
}

fn offered_amount() -> Object {
    any_of(
        [Type::Number, Type::Array, Type::Object, Type::Null],
        "For a shortage: how much of the resource the agent offered. For an offer that a framework has \
        declined: an object with its `cpus`, `mem` and `gpus`.",
    )
}

fn unusable_amount() -> Object {
    any_of(
        [Type::Number, Type::Array],
        "For a shortage: what else the agent offered of the resource, which the job cannot use.",
    )
}

/// The schema of a value that has any one of `types`.
fn any_of(types: impl IntoIterator<Item = Type>, description: &str) -> Object {
    let types: SchemaType = types.into_iter().collect();
    ObjectBuilder::new().schema_type(types).description(Some(description)).build()
}

/// A component's signatures, as cosign has published them.
#[derive(ToSchema)]
pub struct Signatures {
    /// The text of the OCI manifest that has the component as its layer, if it came from a registry.
    pub manifest: Option<String>,
    /// The text of each Sigstore bundle.
    #[schema(required = false)]
    pub bundles: Vec<String>,
    /// The signatures in cosign 2's format.
    #[schema(required = false)]
    pub simple_signing: Vec<SimpleSigning>,
}

/// A signature in the format that cosign 2 puts in a registry.
#[derive(ToSchema)]
pub struct SimpleSigning {
    /// The JSON that is signed.
    pub payload: String,
    /// The signature, in base64.
    pub signature: String,
}
