//! The part of the scheduler that outlives the process, and the changes to it.

use std::collections::BTreeMap;

use haggle_mesos::proto::FrameworkId;
use haggle_model::{HoldingId, JobId};

use super::jobs::{DesiredState, Instance};
use crate::claim::Claim;
use crate::cordon::{Cordon, Cordons};
use crate::reservations::Holding;

/// All of a scheduler's durable state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerState {
    /// The state that is not about one job or holding.
    pub meta: SchedulerMeta,
    /// Each job, and its instances by number.
    pub jobs: BTreeMap<JobId, (DesiredState, Vec<Instance>)>,
    /// The reservations that haggle manages.
    pub holdings: BTreeMap<HoldingId, Holding>,
    /// The room that is kept for waiting tasks, the oldest claim first.
    pub claims: Vec<Claim>,
    /// The hosts on which nothing new is started.
    pub cordons: Cordons,
}

/// The durable state that is not about one job or holding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchedulerMeta {
    /// The id of haggle's framework.
    pub id: Option<FrameworkId>,
    /// Whether launching is paused.
    pub paused: bool,
    /// The id that the next job will get.
    pub next_job: JobId,
    /// The id that the next holding will get.
    pub next_holding: HoldingId,
    /// Whether the master has removed the framework.
    pub removed: bool,
    /// When the state was last restored from a backup, in seconds since the epoch. Tasks and
    /// reservations made since the backup may still exist, so new ones have this in their names.
    pub restored: Option<u64>,
}

/// One change to a [`SchedulerState`].
#[derive(Clone, Debug, PartialEq)]
pub enum SchedulerChange {
    /// A new value for [`SchedulerState::meta`].
    Meta(SchedulerMeta),
    /// A job is new, or has been changed or stopped.
    Desired(JobId, DesiredState),
    /// The new state of a job's instance with this number.
    Instance(JobId, u32, Instance),
    /// A job's record is gone. The number says how many instances it had, whose records go too.
    Forget(JobId, u32),
    /// A holding's new state, or `None` if it is gone.
    Holding(HoldingId, Option<Box<Holding>>),
    /// A new value for [`SchedulerState::claims`].
    Claims(Vec<Claim>),
    /// The new cordon of the host with this name, or `None` if it has been lifted.
    Cordon(String, Option<Cordon>),
}

impl SchedulerState {
    /// Applies `change`. An instance must come after its job and after the instances with lower
    /// numbers. If it does not, nothing changes and this returns false.
    #[must_use]
    pub fn apply(&mut self, change: SchedulerChange) -> bool {
        match change {
            SchedulerChange::Meta(meta) => self.meta = meta,
            SchedulerChange::Claims(claims) => self.claims = claims,
            SchedulerChange::Cordon(hostname, cordon) => self.cordons.set(hostname, cordon),
            SchedulerChange::Desired(id, desired) => {
                let instances = self.jobs.remove(&id).map(|(_, instances)| instances);
                self.jobs.insert(id, (desired, instances.unwrap_or_default()));
            }
            SchedulerChange::Instance(id, number, instance) => {
                let Some((_, instances)) = self.jobs.get_mut(&id) else { return false };
                let is_next = number as usize == instances.len();
                match instances.get_mut(number as usize) {
                    Some(existing) => *existing = instance,
                    None if is_next => instances.push(instance),
                    None => return false,
                }
            }
            SchedulerChange::Forget(id, _) => {
                self.jobs.remove(&id);
            }
            SchedulerChange::Holding(id, Some(holding)) => {
                self.holdings.insert(id, *holding);
            }
            SchedulerChange::Holding(id, None) => {
                self.holdings.remove(&id);
            }
        }
        true
    }
}
