//! The reservations that a recorded round was shown.

use std::sync::Arc;

use haggle_engine as engine;
use haggle_model as model;
use haggle_model::{HoldingId, Quantities};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::convert::{convert_all, convert_values};
use crate::resources::Usage;

/// All the holdings, and what the reservation policies want more of.
#[derive(Serialize, Deserialize)]
pub(crate) struct HoldingsSnapshot {
    held: Vec<HoldingInfo>,
    appetites: Vec<(Arc<str>, Appetite)>,
    review_due: bool,
    paused: bool,
    roles: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<Arc<str>>,
}

impl From<engine::HoldingsSnapshot> for HoldingsSnapshot {
    fn from(holdings: engine::HoldingsSnapshot) -> Self {
        Self {
            held: convert_all(holdings.held),
            appetites: convert_values(holdings.appetites),
            review_due: holdings.review_due,
            paused: holdings.paused,
            roles: holdings.roles,
            region: holdings.region,
        }
    }
}

impl From<HoldingsSnapshot> for engine::HoldingsSnapshot {
    fn from(holdings: HoldingsSnapshot) -> Self {
        Self {
            held: convert_all(holdings.held),
            appetites: convert_values(holdings.appetites),
            review_due: holdings.review_due,
            paused: holdings.paused,
            roles: holdings.roles,
            region: holdings.region,
        }
    }
}

/// One holding, as its policy sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct HoldingInfo {
    id: HoldingId,
    policy: Arc<str>,
    agent: Agent,
    reachable: bool,
    role: Arc<str>,
    tenant: Option<Tenancy>,
    keeps: Quantities,
    has_failed: bool,
}

impl From<engine::HoldingInfo> for HoldingInfo {
    fn from(held: engine::HoldingInfo) -> Self {
        Self {
            id: held.id,
            policy: held.policy,
            agent: held.agent.into(),
            reachable: held.reachable,
            role: held.role,
            tenant: held.tenant.map(Into::into),
            keeps: held.keeps,
            has_failed: held.has_failed,
        }
    }
}

impl From<HoldingInfo> for engine::HoldingInfo {
    fn from(held: HoldingInfo) -> Self {
        Self {
            id: held.id,
            policy: held.policy,
            agent: held.agent.into(),
            reachable: held.reachable,
            role: held.role,
            tenant: held.tenant.map(Into::into),
            keeps: held.keeps,
            has_failed: held.has_failed,
        }
    }
}

/// What has become of the instance that a holding is for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Tenancy {
    Active,
    Ended,
    ScaledDown,
}

impl From<model::policy::Tenancy> for Tenancy {
    fn from(tenancy: model::policy::Tenancy) -> Self {
        match tenancy {
            model::policy::Tenancy::Active => Self::Active,
            model::policy::Tenancy::Ended => Self::Ended,
            model::policy::Tenancy::ScaledDown => Self::ScaledDown,
        }
    }
}

impl From<Tenancy> for model::policy::Tenancy {
    fn from(tenancy: Tenancy) -> Self {
        match tenancy {
            Tenancy::Active => Self::Active,
            Tenancy::Ended => Self::Ended,
            Tenancy::ScaledDown => Self::ScaledDown,
        }
    }
}

/// The scalars that a policy wants to reserve in a role.
#[derive(Serialize, Deserialize)]
pub(crate) struct Appetite {
    role: Arc<str>,
    resources: Vec<String>,
}

impl From<model::policy::Appetite> for Appetite {
    fn from(appetite: model::policy::Appetite) -> Self {
        Self { role: appetite.role, resources: appetite.resources }
    }
}

impl From<Appetite> for model::policy::Appetite {
    fn from(appetite: Appetite) -> Self {
        Self { role: appetite.role, resources: appetite.resources }
    }
}

/// What is reserved for an instance that has no task.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReservedInstance {
    instance: u32,
    agent: Agent,
    role: Arc<str>,
    keys: Vec<Arc<str>>,
    volume: Option<String>,
    reserved: Option<Usage>,
    #[serde(rename = "settled")]
    confirmed: bool,
    error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ports: Vec<u64>,
}

impl From<engine::ReservedInstance> for ReservedInstance {
    fn from(reserved_instance: engine::ReservedInstance) -> Self {
        Self {
            instance: reserved_instance.instance,
            agent: reserved_instance.agent.into(),
            role: reserved_instance.role,
            keys: reserved_instance.keys,
            volume: reserved_instance.volume,
            reserved: reserved_instance.reserved.map(Into::into),
            confirmed: reserved_instance.confirmed,
            error: reserved_instance.error,
            ports: reserved_instance.ports,
        }
    }
}

impl From<ReservedInstance> for engine::ReservedInstance {
    fn from(reserved_instance: ReservedInstance) -> Self {
        Self {
            instance: reserved_instance.instance,
            agent: reserved_instance.agent.into(),
            role: reserved_instance.role,
            keys: reserved_instance.keys,
            volume: reserved_instance.volume,
            reserved: reserved_instance.reserved.map(Into::into),
            confirmed: reserved_instance.confirmed,
            error: reserved_instance.error,
            ports: reserved_instance.ports,
        }
    }
}
