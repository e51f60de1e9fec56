//! The master's agents.

use std::collections::BTreeMap;

use haggle_mesos::Text;
use haggle_resources::Scalar;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::schema;

/// An agent, as the master lists it.
#[derive(Serialize, ToSchema)]
#[schema(as = Agent)]
pub struct AgentView {
    /// The agent's id.
    pub id: String,
    /// The agent's hostname.
    pub hostname: String,
    /// Whether the agent is in service: not drained, deactivated or disconnected.
    pub active: bool,
    /// The agent's attributes. If several have the same name, only the first is given.
    #[schema(schema_with = schema::attributes)]
    pub attributes: BTreeMap<Text, Value>,
    /// The agent's scalar resources by name, each divided by the role that it is reserved for.
    pub resources: BTreeMap<String, Vec<RoleShare>>,
}

/// The part of one of an agent's resources that is reserved for one role.
#[derive(Serialize, ToSchema)]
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
