//! The scheduler's settings.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::framework_info::{Capability, capability};
use haggle_mesos::proto::{FrameworkId, FrameworkInfo};
use haggle_model::{JobHandler, JobKind};

use super::retention::Retention;

/// The capabilities that haggle's own framework subscribes with.
const CAPABILITIES: [capability::Type; 8] = [
    capability::Type::MultiRole,
    capability::Type::ReservationRefinement,
    capability::Type::SharedResources,
    capability::Type::RevocableResources,
    capability::Type::GpuResources,
    capability::Type::PartitionAware,
    capability::Type::TaskKillingState,
    capability::Type::RegionAware,
];

/// The scheduler's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The framework's name.
    pub name: String,
    /// The user that tasks run as, unless their job names another.
    pub user: String,
    /// The framework's principal.
    pub principal: Option<String>,
    /// The roles to subscribe with. With none, an offer for any role is accepted, as `eval` needs.
    pub roles: Vec<String>,
    /// For how long the master keeps the tasks of a scheduler that has gone.
    pub failover_timeout: Duration,
    /// For how long a task on an unreachable agent is waited for.
    pub unreachable_grace: Duration,
    /// The handlers of the kinds of job that have limits or conventions of their own.
    pub handlers: Vec<Arc<dyn JobHandler>>,
    /// Which jobs stay on record after they have ended.
    pub retention: Retention,
    /// Whether there is a gateway, whose frameworks' offers can be used for reservations too.
    pub has_gateway: bool,
    /// Whether a round stops at its bounds on tasks, bytes and fuel, and leaves the rest to the next.
    /// `eval` has only one round, and so needs it to place everything.
    pub bounds_rounds: bool,
    /// Whether the master is asked for all of haggle's tasks now and then. A forecast's master loses no
    /// message, and a timer that never stops would keep the forecast from ending.
    pub reconciles_implicitly: bool,
}

impl Config {
    /// The roles that something can be reserved for. An empty list means any role.
    pub fn reservable_roles(&self) -> &[String] {
        if self.has_gateway { &[] } else { &self.roles }
    }

    /// Whether haggle takes offers for `role`.
    pub fn accepts_role(&self, role: &str) -> bool {
        self.roles.is_empty() || self.roles.iter().any(|own| own == role)
    }

    pub(super) fn handler(&self, kind: JobKind) -> Option<&Arc<dyn JobHandler>> {
        self.handlers.iter().find(|handler| handler.kind() == kind)
    }

    pub(super) fn framework_info(&self, id: Option<FrameworkId>) -> FrameworkInfo {
        FrameworkInfo {
            id,
            name: self.name.as_str().into(),
            user: self.user.as_str().into(),
            principal: self.principal.as_ref().map(Into::into),
            roles: self.roles.iter().map(Into::into).collect(),
            failover_timeout: Some(self.failover_timeout.as_secs_f64()),
            checkpoint: Some(true),
            capabilities: CAPABILITIES.map(|kind| Capability { r#type: Some(kind.into()) }).into(),
            ..FrameworkInfo::default()
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "haggle".to_owned(),
            user: "root".to_owned(),
            principal: None,
            roles: Vec::new(),
            failover_timeout: Duration::from_secs(i32::MAX as u64),
            unreachable_grace: Duration::from_secs(15),
            handlers: Vec::new(),
            retention: Retention::default(),
            has_gateway: false,
            bounds_rounds: true,
            reconciles_implicitly: true,
        }
    }
}
