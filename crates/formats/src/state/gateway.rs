//! The frameworks behind the gateway.

use std::collections::BTreeSet;
use std::net::IpAddr;

use haggle_engine::{Timestamp, gateway as engine};
use haggle_mesos::proto::{ExecutorId, TaskId};
use haggle_mesos::v0::Pid;
use haggle_mesos::{Encoding, Raw};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::resources::Usage;

/// The value of a `gateway/ID` key: how a framework subscribed. It holds the secret.
#[derive(Serialize, Deserialize)]
pub struct Enrolment {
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

impl From<engine::Enrolment> for Enrolment {
    fn from(enrolment: engine::Enrolment) -> Self {
        Self {
            subscribe: enrolment.subscribe,
            events: enrolment.events,
            authorization: enrolment.authorization,
            principal: enrolment.principal,
            driver: enrolment.driver.map(Into::into),
            suppressed: enrolment.suppressed,
            deadline: enrolment.deadline,
            stream_id: enrolment.stream_id,
            pending_update: enrolment.pending_update,
            id_is_untold: enrolment.id_is_untold,
        }
    }
}

impl From<Enrolment> for engine::Enrolment {
    fn from(enrolment: Enrolment) -> Self {
        Self {
            subscribe: enrolment.subscribe,
            events: enrolment.events,
            authorization: enrolment.authorization,
            principal: enrolment.principal,
            driver: enrolment.driver.map(Into::into),
            suppressed: enrolment.suppressed,
            deadline: enrolment.deadline,
            stream_id: enrolment.stream_id,
            pending_update: enrolment.pending_update,
            id_is_untold: enrolment.id_is_untold,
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
pub struct Charge {
    task: Option<TaskId>,
    executor: Option<ExecutorId>,
    agent: Agent,
    usage: Usage,
    lost: bool,
    #[serde(default)]
    unreachable_since: Option<Timestamp>,
}

impl From<engine::Charge> for Charge {
    fn from(charge: engine::Charge) -> Self {
        Self {
            task: charge.task,
            executor: charge.executor,
            agent: charge.agent.into(),
            usage: charge.usage.into(),
            lost: charge.lost,
            unreachable_since: charge.unreachable_since,
        }
    }
}

impl From<Charge> for engine::Charge {
    fn from(charge: Charge) -> Self {
        Self {
            task: charge.task,
            executor: charge.executor,
            agent: charge.agent.into(),
            usage: charge.usage.into(),
            lost: charge.lost,
            unreachable_since: charge.unreachable_since,
        }
    }
}
