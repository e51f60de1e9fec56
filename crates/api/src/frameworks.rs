//! The frameworks behind the gateway.

use haggle_model::{Caps, Usage};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::schema;

/// A framework behind the gateway.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Framework)]
pub struct FrameworkView {
    /// The framework's id.
    pub id: String,
    /// The framework's name.
    pub name: String,
    /// The roles that the framework subscribed with.
    pub roles: Vec<String>,
    /// The principal that the framework subscribed with.
    #[schema(required)]
    pub principal: Option<String>,
    /// The scheduler API that the framework speaks: `v0` or `v1`.
    #[schema(value_type = schema::Protocol)]
    pub protocol: String,
    /// Whether the framework's scheduler is connected to the gateway.
    pub connected: bool,
    /// When a framework that has disconnected is to be torn down, in RFC 3339. That is called off if
    /// another scheduler has taken the framework over by then.
    #[schema(required, format = DateTime)]
    pub teardown: Option<String>,
    /// Why haggle is not subscribed to the master for the framework.
    #[schema(required)]
    pub trouble: Option<String>,
    /// The number of the rule that matches the framework, from 1. A framework that no rule matches
    /// is passed through.
    #[schema(required)]
    pub rule: Option<usize>,
    /// The queue that the framework counts towards, if a rule matches it.
    #[serde(default)]
    #[schema(required)]
    pub queue: Option<String>,
    /// The most that the framework's rule lets it use.
    #[schema(value_type = schema::Caps)]
    pub caps: Caps,
    /// How many tasks the framework has.
    pub tasks: usize,
    /// The resources that the framework uses.
    #[schema(value_type = schema::Usage)]
    pub used: Usage,
    /// How many offers the framework holds.
    pub offers: usize,
    /// The resources in the offers that the framework holds.
    #[schema(value_type = schema::Usage)]
    pub offered: Usage,
    /// The roles for which the framework has suppressed offers.
    pub suppressed: Vec<String>,
}
