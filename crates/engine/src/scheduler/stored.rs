//! What outlives the process.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use haggle_mesos::proto::FrameworkId;
use haggle_mesos::{Text, format_text};

use super::{DesiredState, Instance, Scheduler};
use crate::proxy::{Allocation, Allocations, Registration};
use crate::{Holding, HoldingId, JobId};

/// All of a scheduler's durable state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// What is not about one job.
    pub framework: SchedulerMeta,
    /// Each job, and its instances by number.
    pub jobs: BTreeMap<JobId, (DesiredState, Vec<Instance>)>,
    /// What is reserved.
    pub holdings: BTreeMap<HoldingId, Holding>,
    /// The frameworks behind the gateway, and what each is running.
    pub frameworks: BTreeMap<FrameworkId, (Registration, Allocations)>,
}

/// The durable state that is not about one job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchedulerMeta {
    /// The id that the master gave it.
    pub id: Option<FrameworkId>,
    /// Whether launching is paused.
    pub paused: bool,
    /// The id of the next job to be submitted.
    pub next_job: JobId,
    /// The id of the next holding.
    pub next_holding: HoldingId,
    /// Whether the master has removed it.
    pub removed: bool,
    /// When the state was last restored from a backup, in seconds. Tasks and reservations made
    /// since the backup may still be there, so new ones have this in their names.
    pub restored: Option<u64>,
}

impl SchedulerMeta {
    /// `name`, made unlike any from before the last restore.
    pub(super) fn unique(&self, name: Text) -> Text {
        self.restored.into_iter().fold(name, |name, time| format_text!("{name}-r{time:x}"))
    }
}

/// One change to [`Stored`].
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The framework's new state.
    Meta(SchedulerMeta),
    /// A job's new record.
    Desired(JobId, DesiredState),
    /// The new state of a job's instance.
    Instance(JobId, u32, Instance),
    /// A job is gone, with so many instances.
    Forget(JobId, u32),
    /// A holding's new state, or that it is gone.
    Holding(HoldingId, Option<Box<Holding>>),
    /// How a framework behind the gateway subscribed, or that it is gone.
    Registration(FrameworkId, Option<Box<Registration>>),
    /// One of its charges, or that this is gone.
    Allocation(FrameworkId, u64, Option<Allocation>),
}

impl Stored {
    /// Applies `change`. An instance must come after its job's record and its lower numbers, and a
    /// charge after its framework's enrolment;
    /// otherwise nothing changes, and this is false.
    #[must_use]
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Meta(framework) => self.framework = framework,
            Change::Desired(id, desired) => {
                let instances = self.jobs.remove(&id).map(|job| job.1).unwrap_or_default();
                self.jobs.insert(id, (desired, instances));
            }
            Change::Instance(id, number, instance) => {
                let Some((_, instances)) = self.jobs.get_mut(&id) else { return false };
                let is_next = number as usize == instances.len();
                match instances.get_mut(number as usize) {
                    Some(slot) => *slot = instance,
                    None if is_next => instances.push(instance),
                    None => return false,
                }
            }
            Change::Forget(id, _) => _ = self.jobs.remove(&id),
            Change::Holding(id, Some(holding)) => _ = self.holdings.insert(id, *holding),
            Change::Holding(id, None) => _ = self.holdings.remove(&id),
            Change::Registration(id, registration) => {
                let allocations = self.frameworks.remove(&id).map(|it| it.1).unwrap_or_default();
                self.frameworks.extend(registration.map(|it| (id, (*it, allocations))));
            }
            Change::Allocation(id, number, allocation) => {
                let Some((_, allocations)) = self.frameworks.get_mut(&id) else { return false };
                allocations.remove(&number);
                allocations.extend(allocation.map(|allocation| (number, allocation)));
            }
        }
        true
    }
}

/// What has changed since the last output.
#[derive(Default)]
pub(super) struct Unsaved {
    pub(super) framework: bool,
    pub(super) records: BTreeSet<JobId>,
    pub(super) instances: BTreeSet<(JobId, u32)>,
    pub(super) forgotten: Vec<(JobId, u32)>,
}

impl Scheduler {
    /// Names a framework that has no id yet. If the master chose the id, a crash during the first
    /// SUBSCRIBE would leave a framework there that no state knows of, for the whole failover timeout.
    pub fn assign_id(&mut self, id: FrameworkId) {
        if self.framework.id.is_none() {
            self.framework.id = Some(id);
            self.unsaved.framework = true;
        }
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        let Unsaved { framework, records, instances, forgotten } = mem::take(&mut self.unsaved);
        let holdings = mem::take(&mut self.holdings.unsaved).into_iter();
        let holdings = holdings
            .map(|id| Change::Holding(id, self.holdings.all.get(&id).cloned().map(Box::new)));
        let framework = framework.then(|| Change::Meta(self.framework.clone()));
        let desired = |id| Some(Change::Desired(id, self.jobs.get(&id)?.desired.clone()));
        let instance = |(id, number): (JobId, u32)| {
            Some(Change::Instance(
                id,
                number,
                self.jobs.get(&id)?.instances.get(number as usize)?.clone(),
            ))
        };
        let records = records.into_iter().filter_map(desired);
        let instances = instances.into_iter().filter_map(instance);
        let forgotten = forgotten.into_iter().map(|(id, instances)| Change::Forget(id, instances));
        framework
            .into_iter()
            .chain(records)
            .chain(instances)
            .chain(forgotten)
            .chain(holdings)
            .collect()
    }
}
