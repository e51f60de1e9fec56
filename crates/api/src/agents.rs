//! The master's agents, and taking one out of use.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use haggle_mesos::Text;
use haggle_model::Quantities;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::decisions::DecisionView;
use crate::reservations::ReservationView;
use crate::schema;

/// An agent, as the master lists it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Agent)]
pub struct AgentView {
    /// The agent's id.
    pub id: String,
    /// The agent's hostname.
    pub hostname: String,
    /// Whether the master offers the agent: Mesos has not drained or deactivated it, and it is connected.
    pub active: bool,
    /// The agent's state in one word.
    pub state: AgentState,
    /// The cordon of the agent's host, if it has one.
    #[schema(required)]
    pub cordon: Option<CordonView>,
    /// How many tasks haggle's jobs and the gateway's frameworks have on the agent.
    pub tasks: u32,
    /// The agent's attributes. If several have the same name, only the first is given.
    #[schema(schema_with = schema::attributes)]
    pub attributes: BTreeMap<Text, Value>,
    /// The agent's scalar resources by name, each divided by the role that it is reserved for.
    pub resources: BTreeMap<String, Vec<RoleShare>>,
}

/// The part of one of an agent's resources that is reserved for one role.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RoleShare {
    /// The role, or `*` for the part that is unreserved.
    pub role: String,
    /// How much there is.
    #[schema(value_type = f64)]
    pub total: Scalar,
    /// How much is in use.
    #[schema(value_type = f64)]
    pub used: Scalar,
}

/// An agent's state in one word.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentState {
    /// The agent takes tasks.
    Active,
    /// The agent takes no new task, and keeps those that it has.
    Cordoned,
    /// The agent is to be emptied, and still has tasks.
    Draining,
    /// The agent is to be emptied, and has no task of haggle's jobs or of the gateway's frameworks.
    Drained,
    /// The master lists the agent, and does not offer it.
    Inactive,
    /// The master has stopped listing the agent.
    Lost,
}

/// An operator's order that nothing new is to be started on a host.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Cordon)]
pub struct CordonView {
    /// When the host was cordoned, in RFC 3339.
    #[schema(format = DateTime)]
    pub since: String,
    /// The name of the operator's token.
    #[schema(required)]
    pub by: Option<String>,
    /// The operator's note on why.
    #[schema(required)]
    pub reason: Option<String>,
    /// Whether the host's tasks are also to be moved elsewhere.
    pub drain: bool,
}

/// The query of a request to list the agents.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct AgentFilter {
    /// Also list the agents that the master has stopped listing within the last day, or that are cordoned.
    #[param(default = false)]
    pub lost: bool,
}

/// An agent, with what is on its host.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentDetails {
    /// What a list shows of the agent.
    pub agent: AgentView,
    /// The tasks of haggle's jobs and of the gateway's frameworks.
    pub tasks: Vec<AgentTask>,
    /// The instances that a drain has stopped here, and that are not in service elsewhere yet.
    pub moving: Vec<MovingInstance>,
    /// The reservations that haggle manages or has found.
    pub reservations: Vec<ReservationView>,
    /// What was done with the agent's last offer, if it has made one since the daemon began to lead.
    #[schema(required)]
    pub last_decision: Option<DecisionView>,
}

/// A task on an agent.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentTask {
    /// The name of the task's job or framework.
    pub name: String,
    /// Whose the task is: a `job`'s or a `framework`'s.
    pub kind: String,
    /// The number of the task's instance, if it is a job's.
    #[schema(required)]
    pub instance: Option<u32>,
    /// The task's id.
    pub task_id: String,
    /// What haggle knows of the task, such as `running`. A framework's is `launched` or `unreachable`.
    pub state: String,
    /// Whether the last health check of a job's task passed, if it has had one.
    #[schema(required)]
    pub healthy: Option<bool>,
    /// The ports that a job's task was given.
    pub ports: Vec<u64>,
    /// The task's scalar resources.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub resources: Quantities,
    /// When the task was launched, in RFC 3339.
    #[schema(format = DateTime)]
    pub launched: String,
    /// Why a drain leaves the task where it is.
    #[schema(required)]
    pub stays_because: Option<String>,
    /// During a drain, why the task has not been moved yet.
    #[schema(required)]
    pub waits_because: Option<String>,
}

/// An instance that a drain has stopped, and that is not in service elsewhere yet.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct MovingInstance {
    /// The name of the instance's job.
    pub job: String,
    /// The instance's number.
    pub instance: u32,
    /// How far the move has got, in words.
    pub message: String,
}

/// A request to cordon a host.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CordonRequest {
    /// A note on why, for other operators.
    pub reason: Option<String>,
}

/// A request to cordon a host and move its tasks elsewhere.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DrainRequest {
    /// A note on why, for other operators.
    pub reason: Option<String>,
    /// How many instances may be on their way from the host at once. The default is 4.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub parallel: Option<NonZeroU32>,
    /// Also stop the restartable tasks that no other agent can take at present.
    pub force: bool,
}
