//! The framework's own life: subscribing, losing the master, and being removed.

use std::time::Duration;

use haggle_mesos::call;
use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::framework_info::Capability;
use haggle_mesos::proto::framework_info::capability::Type as Can;
use haggle_mesos::proto::scheduler::event::Subscribed;

use super::{Instance, RoundState, Scheduler, Stop};
use crate::Timestamp;

/// For how long after subscribing offers are taken in every role that can have reservations.
const ORPHAN_SCAN: Duration = Duration::from_secs(3);

/// Who the scheduler is to Mesos, and how patient it is.
#[derive(Clone, Debug)]
pub struct Config {
    /// The framework's name.
    pub name: String,
    /// The user that tasks run as, unless their job says otherwise.
    pub user: String,
    /// The framework's principal.
    pub principal: Option<String>,
    /// The roles to subscribe with. With none, any role is accepted, as `eval` needs.
    pub roles: Vec<String>,
    /// For how long the master keeps the tasks of a scheduler that has gone.
    pub failover_timeout: Duration,
    /// For how long a task on an unreachable agent is waited for.
    pub unreachable_grace: Duration,
    /// The most Spark drivers that may be unfinished.
    pub max_drivers: usize,
    /// The most finished Spark drivers that stay on record.
    pub retained_drivers: usize,
    /// Whether frameworks behind the gateway lend it their offers.
    pub borrows: bool,
}

impl Config {
    /// The roles that something can be reserved for, or none for any.
    pub fn reservable_roles(&self) -> &[String] {
        if self.borrows { &[] } else { &self.roles }
    }

    pub(super) fn accepts_role(&self, role: &str) -> bool {
        self.roles.is_empty() || self.roles.iter().any(|known| known == role)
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
            max_drivers: 200,
            retained_drivers: 200,
            borrows: false,
        }
    }
}

/// How things stand with the master.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConnectionState {
    /// Not subscribed, for this reason.
    Down(String),
    /// Subscribed.
    Up,
    /// The master has removed the framework. No new work is taken until it is renewed.
    Removed,
}

impl Scheduler {
    /// What to subscribe with.
    pub fn framework_info(&self) -> FrameworkInfo {
        let capabilities = [
            Can::MultiRole,
            Can::ReservationRefinement,
            Can::SharedResources,
            Can::RevocableResources,
            Can::GpuResources,
            Can::PartitionAware,
            Can::TaskKillingState,
            Can::RegionAware,
        ];
        FrameworkInfo {
            id: self.framework.id.clone(),
            name: self.config.name.as_str().into(),
            user: self.config.user.as_str().into(),
            principal: self.config.principal.as_ref().map(Into::into),
            roles: self.config.roles.iter().map(Into::into).collect(),
            failover_timeout: Some(self.config.failover_timeout.as_secs_f64()),
            checkpoint: Some(true),
            capabilities: capabilities.map(|can| Capability { r#type: Some(can.into()) }).into(),
            ..FrameworkInfo::default()
        }
    }

    /// The subscription has ended, or could not be made. Its offers are void.
    pub fn handle_disconnect(&mut self, reason: String) {
        if self.link != ConnectionState::Removed {
            self.link = ConnectionState::Down(reason);
        }
        self.offers.clear();
        self.output.calls.clear();
        if self.round == RoundState::UnderWay {
            self.round = RoundState::Void;
        }
    }

    /// Kills every job, and asks the master to remove the framework. False if it is not subscribed.
    pub fn tear_down(&mut self, now: Timestamp) -> bool {
        if self.link != ConnectionState::Up {
            return false;
        }
        let alive = self.jobs.iter().filter(|(_, record)| !record.state(now).has_ended());
        for id in Vec::from_iter(alive.map(|(&id, _)| id)) {
            self.stop(id, Stop::Killed);
        }
        self.output.calls.push(call::teardown());
        true
    }

    /// Forgets the id of a framework that the master has removed, so that the next subscription
    /// registers a new one. False if it has not been removed.
    pub fn renew(&mut self) -> bool {
        if self.link != ConnectionState::Removed {
            return false;
        }
        self.link = ConnectionState::Down("registering as a new framework".to_owned());
        (self.framework.id, self.framework.removed) = (None, false);
        self.unsaved.framework = true;
        true
    }

    pub(super) fn handle_subscribed(&mut self, now: Timestamp, subscribed: Subscribed) {
        let id = subscribed.framework_id;
        let domain = subscribed.master_info.and_then(|master| master.domain?.fault_domain);
        self.master_region = domain.map(|domain| domain.region.name.as_str().into());
        self.handle_disconnect(String::new());
        self.link = ConnectionState::Up;
        self.unsaved.framework |= self.framework.id.replace(id.clone()) != Some(id);
        self.revive.subscribed();
        (self.implicit_reconciliation, self.orphan_scan_until) =
            ((now, 0), Some(now + ORPHAN_SCAN));
        for (&id, record) in &mut self.jobs {
            for attempt in record.instances.iter_mut().filter_map(Instance::live_mut) {
                attempt.check_from(now);
                self.dirty.insert(id);
            }
        }
    }

    pub(super) fn handle_error(&mut self, now: Timestamp, message: String) {
        let removed = message.contains("has been removed");
        self.handle_disconnect(format!("the master says: {message}"));
        if removed {
            (self.link, self.framework.removed, self.unsaved.framework) =
                (ConnectionState::Removed, true, true);
            self.lose_all_tasks(now);
        }
    }
}
