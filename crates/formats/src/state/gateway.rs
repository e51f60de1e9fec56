//! The gateway's part of the state: the frameworks behind it, and what each is running.

use std::collections::BTreeSet;
use std::net::IpAddr;

use haggle_engine::proxy as engine;
use haggle_mesos::proto::{ExecutorId, TaskId};
use haggle_mesos::v0::Pid;
use haggle_mesos::{Encoding, Raw};
use haggle_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::claim::PreemptedFor;
use crate::resources::{Amounts, Reuse};

/// The value of a `gateway/ID` key: how a framework subscribed. It holds the framework's secret.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    subscribe: Raw,
    events: Encoding,
    authorization: Option<String>,
    principal: Option<String>,
    driver: Option<Driver>,
    suppressed: BTreeSet<String>,
    deadline: Option<Timestamp>,
    #[serde(default)]
    stream_id: Option<String>,
    #[serde(default)]
    pending_update: Option<Raw>,
    #[serde(default)]
    id_is_untold: bool,
}

impl From<engine::Registration> for Registration {
    fn from(registration: engine::Registration) -> Self {
        Self {
            subscribe: registration.subscribe,
            events: registration.events,
            authorization: registration.authorization,
            principal: registration.principal,
            driver: registration.driver.map(Into::into),
            suppressed: registration.suppressed,
            deadline: registration.deadline,
            stream_id: registration.stream_id,
            pending_update: registration.pending_update,
            id_is_untold: registration.id_is_untold,
        }
    }
}

impl From<Registration> for engine::Registration {
    fn from(registration: Registration) -> Self {
        Self {
            subscribe: registration.subscribe,
            events: registration.events,
            authorization: registration.authorization,
            principal: registration.principal,
            driver: registration.driver.map(Into::into),
            suppressed: registration.suppressed,
            deadline: registration.deadline,
            stream_id: registration.stream_id,
            pending_update: registration.pending_update,
            id_is_untold: registration.id_is_untold,
        }
    }
}

/// How to reach a v0 scheduler driver.
#[derive(Serialize, Deserialize)]
pub(crate) struct Driver {
    pid: Pid,
    peer: IpAddr,
    master: Pid,
}

impl From<engine::Driver> for Driver {
    fn from(driver: engine::Driver) -> Self {
        Self { pid: driver.pid, peer: driver.peer, master: driver.master }
    }
}

impl From<Driver> for engine::Driver {
    fn from(driver: Driver) -> Self {
        Self { pid: driver.pid, peer: driver.peer, master: driver.master }
    }
}

/// The value of a `gateway/ID/NUMBER` key: one of a framework's tasks or executors.
#[derive(Serialize, Deserialize)]
pub struct Allocation {
    task: Option<TaskId>,
    executor: Option<ExecutorId>,
    agent: Agent,
    #[serde(rename = "usage")]
    amounts: Amounts,
    #[serde(default)]
    reuse: Reuse,
    #[serde(default)]
    launched: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    preempted_for: Option<PreemptedFor>,
    lost: bool,
    #[serde(default)]
    unreachable_since: Option<Timestamp>,
}

impl From<engine::Allocation> for Allocation {
    fn from(allocation: engine::Allocation) -> Self {
        Self {
            task: allocation.task,
            executor: allocation.executor,
            agent: allocation.agent.into(),
            amounts: allocation.amounts.into(),
            reuse: allocation.reuse.into(),
            launched: allocation.launched,
            preempted_for: allocation.preempted_for.map(Into::into),
            lost: allocation.lost,
            unreachable_since: allocation.unreachable_since,
        }
    }
}

impl From<Allocation> for engine::Allocation {
    fn from(allocation: Allocation) -> Self {
        Self {
            task: allocation.task,
            executor: allocation.executor,
            agent: allocation.agent.into(),
            amounts: allocation.amounts.into(),
            reuse: allocation.reuse.into(),
            launched: allocation.launched,
            preempted_for: allocation.preempted_for.map(Into::into),
            lost: allocation.lost,
            unreachable_since: allocation.unreachable_since,
        }
    }
}
