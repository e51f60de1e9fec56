//! The reservations that haggle has made.

use std::sync::Arc;

use haggle_engine::{self as engine, JobId, JobName, Quantities, Timestamp};
use haggle_mesos as mesos;
use haggle_mesos::proto::{OperationId, Resource};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::convert_all;

/// The value of a `holding/ID` key: one reservation.
#[derive(Serialize, Deserialize)]
pub struct Holding {
    key: Arc<str>,
    policy: Arc<str>,
    agent: Agent,
    role: Arc<str>,
    tenant: Option<Tenant>,
    held: Vec<Resource>,
    planned_volume: Option<Resource>,
    keep: Option<Quantities>,
    #[serde(rename = "doomed")]
    doomed: bool,
    #[serde(default)]
    inherited: bool,
    pending: Option<PendingOperation>,
    #[serde(rename = "doubted")]
    doubted: Vec<PendingOperation>,
    #[serde(rename = "steps")]
    steps: u32,
    error: Option<String>,
    #[serde(rename = "resting")]
    resting: Option<Timestamp>,
    reachable: bool,
}

impl From<engine::Holding> for Holding {
    fn from(holding: engine::Holding) -> Self {
        Self {
            key: holding.key,
            policy: holding.policy,
            agent: holding.agent.into(),
            role: holding.role,
            tenant: holding.tenant.map(Into::into),
            held: holding.held.resources().to_vec(),
            planned_volume: holding.planned_volume,
            keep: holding.keep,
            doomed: holding.doomed,
            inherited: holding.inherited,
            pending: holding.pending.map(Into::into),
            doubted: convert_all(holding.doubted),
            steps: holding.steps,
            error: holding.error,
            resting: holding.resting,
            reachable: holding.reachable,
        }
    }
}

impl From<Holding> for engine::Holding {
    fn from(holding: Holding) -> Self {
        Self {
            key: holding.key,
            policy: holding.policy,
            agent: holding.agent.into(),
            role: holding.role,
            tenant: holding.tenant.map(Into::into),
            held: holding.held.iter().collect(),
            planned_volume: holding.planned_volume,
            keep: holding.keep,
            doomed: holding.doomed,
            inherited: holding.inherited,
            pending: holding.pending.map(Into::into),
            doubted: convert_all(holding.doubted),
            steps: holding.steps,
            error: holding.error,
            resting: holding.resting,
            reachable: holding.reachable,
        }
    }
}

/// The instance that a holding is for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tenant {
    job: JobId,
    name: JobName,
    instance: u32,
}

impl From<engine::Tenant> for Tenant {
    fn from(tenant: engine::Tenant) -> Self {
        Self { job: tenant.job, name: tenant.name, instance: tenant.instance }
    }
}

impl From<Tenant> for engine::Tenant {
    fn from(tenant: Tenant) -> Self {
        Self { job: tenant.job, name: tenant.name, instance: tenant.instance }
    }
}

/// An operation that the master has not confirmed.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingOperation {
    id: OperationId,
    #[serde(rename = "conversion")]
    conversion: Conversion,
    resources: Vec<Resource>,
}

impl From<engine::PendingOperation> for PendingOperation {
    fn from(operation: engine::PendingOperation) -> Self {
        Self {
            id: operation.id,
            conversion: operation.conversion.into(),
            resources: operation.resources,
        }
    }
}

impl From<PendingOperation> for engine::PendingOperation {
    fn from(operation: PendingOperation) -> Self {
        Self {
            id: operation.id,
            conversion: operation.conversion.into(),
            resources: operation.resources,
        }
    }
}

/// What an operation does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Conversion {
    Reserve,
    Unreserve,
    Create,
    Destroy,
}

impl From<mesos::Conversion> for Conversion {
    fn from(conversion: mesos::Conversion) -> Self {
        match conversion {
            mesos::Conversion::Reserve => Self::Reserve,
            mesos::Conversion::Unreserve => Self::Unreserve,
            mesos::Conversion::Create => Self::Create,
            mesos::Conversion::Destroy => Self::Destroy,
        }
    }
}

impl From<Conversion> for mesos::Conversion {
    fn from(conversion: Conversion) -> Self {
        match conversion {
            Conversion::Reserve => Self::Reserve,
            Conversion::Unreserve => Self::Unreserve,
            Conversion::Create => Self::Create,
            Conversion::Destroy => Self::Destroy,
        }
    }
}
