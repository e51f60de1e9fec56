//! The holdings that are for a job's instances, and the volumes on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haggle_mesos::proto::Resource;
use haggle_model::{JobId, JobName, Timestamp};

use super::ReservationManager;
use super::holding::{Holding, HoldingState};
use super::table::collect_ids;
use crate::round::{InstanceHoldings, ReservedInstance};

impl ReservationManager {
    /// The holdings whose volumes would be destroyed if `job` were deleted.
    pub fn volumes(&self, job: JobId) -> impl Iterator<Item = &Holding> {
        let holdings = self.table.of_job(job).map(|(_, holding)| holding);
        holdings.filter(|holding| holding.may_have_volume() && !holding.inherited)
    }

    /// The holdings whose volumes `job` has inherited and not yet used. Deleting the job never
    /// destroys those volumes.
    pub fn inherited_volumes(&self, job: JobId) -> impl Iterator<Item = &Holding> {
        let holdings = self.table.of_job(job).map(|(_, holding)| holding);
        holdings.filter(|holding| holding.inherited && !holding.destroy_volume)
    }

    /// Whether deleting `job` would destroy a volume.
    pub fn has_volumes(&self, job: JobId) -> bool {
        self.volumes(job).next().is_some()
    }

    /// The holdings whose volumes a new job of this name would inherit.
    pub fn kept_volumes(&self, name: &JobName) -> impl Iterator<Item = &Holding> {
        let holdings = self.table.of_job_name(name).map(|(_, holding)| holding);
        holdings.filter(|holding| holding.keeps_volume())
    }

    /// Marks the volumes of `job` to be destroyed, except those that it has inherited and never
    /// used.
    pub(crate) fn destroy_volumes(&mut self, job: JobId) {
        for id in collect_ids(self.table.of_job(job)) {
            self.table.edit(id, |holding| holding.destroy_volume |= !holding.inherited);
        }
    }

    /// Releases all the holdings of a job, whatever their policy would say. Volumes stay.
    pub(crate) fn release_job(&mut self, job: JobId) {
        for id in collect_ids(self.table.of_job(job)) {
            self.table.edit(id, Holding::release);
            self.needs_revive = true;
        }
    }

    /// Gives a new job the volumes that were kept when a job of the same name was deleted.
    pub(crate) fn inherit_volumes(&mut self, job: JobId, name: &JobName, owner: Option<Arc<str>>) {
        let mut kept = Vec::new();
        for (id, holding) in self.table.of_job_name(name) {
            if holding.keeps_volume() {
                kept.push((id, holding.clone()));
            }
        }
        for (id, mut holding) in kept {
            holding.inherited = true;
            if let Some(tenant) = &mut holding.tenant {
                tenant.job = job;
                tenant.owner.clone_from(&owner);
            }
            self.table.replace(id, holding);
        }
    }

    /// Notes that a task is being launched on `resources`. An inherited volume among them belongs
    /// to the task's job from then on.
    pub(crate) fn handle_launch(&mut self, resources: &[Resource]) {
        // A volume's id is its holding's key.
        for key in resources.iter().filter_map(Resource::volume_id) {
            if let Some((id, holding)) = self.table.find(key)
                && holding.inherited
            {
                self.table.edit(id, |holding| holding.inherited = false);
            }
        }
    }

    /// `job` has been scaled, stopped or restarted, or has ended, so its holdings must be reviewed.
    pub(crate) fn handle_job_change(&mut self, job: JobId) {
        if self.table.of_job(job).next().is_some() {
            self.next_review = Some(Timestamp::EPOCH);
        }
    }

    /// The holdings of each instance of `job` that has any, in the order of the instances.
    pub(crate) fn instance_holdings(&self, job: JobId) -> Vec<InstanceHoldings> {
        let with_resources = |instance: ReservedInstance| {
            let holding = instance.keys.last().and_then(|key| self.table.find(key));
            let unreleased = holding.map(|(_, holding)| holding).filter(|own| !own.is_released());
            let resources = unreleased.map(|own| own.resources().to_vec()).unwrap_or_default();
            InstanceHoldings { instance, resources }
        };
        self.reserved_instances(job, |_| true).into_iter().map(with_resources).collect()
    }

    /// The numbers of the instances of `job` that can run only where their holdings are.
    pub(crate) fn tied_instances(&self, job: JobId) -> BTreeSet<u32> {
        self.reserved_instances(job, |_| true).iter().map(|own| own.instance).collect()
    }

    /// What is reserved for each instance of `job` that `is_to_launch` picks.
    pub(crate) fn reserved_instances(
        &self,
        job: JobId,
        is_to_launch: impl Fn(u32) -> bool,
    ) -> Vec<ReservedInstance> {
        let mut instances = BTreeMap::<u32, ReservedInstance>::new();
        for (_, holding) in self.table.of_job(job) {
            if holding.is_released() && !holding.keeps_volume() {
                continue;
            }
            if let Some(tenant) = &holding.tenant
                && is_to_launch(tenant.instance)
            {
                let instance = instances.entry(tenant.instance).or_insert_with(|| {
                    ReservedInstance::new(
                        tenant.instance,
                        holding.agent.clone(),
                        holding.role.clone(),
                    )
                });
                // The instance's oldest holding decides its agent.
                if instance.agent.id == holding.agent.id {
                    add_holding(instance, holding);
                }
            }
        }
        instances.into_values().collect()
    }
}

/// Adds `holding` to what is reserved for `instance`.
fn add_holding(instance: &mut ReservedInstance, holding: &Holding) {
    if holding.is_released() {
        instance.keys.insert(0, holding.key.clone());
    } else {
        instance.keys.push(holding.key.clone());
    }
    if let Some(volume_id) = holding.volume().and_then(Resource::volume_id) {
        instance.volume = Some(volume_id.to_owned());
    }
    if !holding.is_released() {
        let kept = holding.kept_scalars();
        instance.reserved = Some(kept.iter().map(|(name, &amount)| (&**name, amount)).collect());
        instance.confirmed = holding.state() == HoldingState::Held;
        instance.error.clone_from(&holding.error);
    } else if holding.volume().is_none() {
        // The master has yet to say whether the volume was created. Until it has, a new reservation
        // might or might not need a volume of its own, so the instance waits as for an unconfirmed one.
        instance.reserved.get_or_insert_default();
    }
}
