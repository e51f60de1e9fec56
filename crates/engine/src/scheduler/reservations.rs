//! Deciding what is held: by policies, by deletes, and by operators.

use std::sync::Arc;

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{Labels, Resource};
use haggle_mesos::{Offer, OperationKind, Resources, format_text};
use haggle_resources::Amount;

use super::holdings::operation;
use super::{JobError, JobRecord, Scheduler};
use crate::holding::{KEY_LABEL, POLICY_LABEL, TENANT_LABEL};
use crate::policy::{Stage, Tenancy};
use crate::round::{HoldingInfo, HoldingsSnapshot, Proposal, ReservedInstance, Review};
use crate::{Holding, HoldingId, JobId, JobName, Orphan, Quantities, Tenant, Timestamp, text};

/// Why a reservation cannot be released.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReleaseError {
    /// Nothing has the key.
    #[error("there is no reservation `{0}`")]
    Unknown(String),
    /// A policy still wants it.
    #[error(
        "the policy `{0}` holds it; change that policy's settings, or delete or scale down its job"
    )]
    InUse(Arc<str>),
    /// It has a volume.
    #[error(
        "it has a volume, which --destroy-volume erases; without that there is nothing more to release"
    )]
    HasVolume,
}

impl Scheduler {
    /// What is held, the oldest first.
    pub fn holdings(&self) -> impl Iterator<Item = &Holding> {
        self.holdings
            .all
            .values()
            .filter(|holding| !holding.resources().is_empty() || holding.error.is_some())
    }

    /// What has been offered with haggle's labels but is not on record, by key.
    pub fn orphans(&self) -> impl Iterator<Item = (&str, &Orphan)> {
        self.holdings.orphans.iter().map(|(key, orphan)| (&**key, orphan))
    }

    /// Releases an orphan, or the volume that a holding has been trimmed to.
    pub fn release(&mut self, key: &str, destroy_volume: bool) -> Result<(), ReleaseError> {
        let id = match self.holdings.orphans.remove_entry(key) {
            Some((key, orphan)) => self.adopt(key, orphan),
            None => self
                .holdings
                .find(key)
                .ok_or_else(|| ReleaseError::Unknown(text::one_line(key, 200)))?,
        };
        let Some(holding) = self.holdings.edit(id) else { return Ok(()) };
        let is_wanted = |it: &Tenant| {
            self.jobs.get(&it.job).is_some_and(|record| it.instance < record.wanted())
        };
        let is_mounted = self.policies.serves(Stage::Reservation, &holding.policy);
        let is_awaited = !holding.inherited && holding.tenant.as_ref().is_some_and(is_wanted);
        if !holding.is_released() || (is_mounted && is_awaited) {
            return Err(ReleaseError::InUse(holding.policy.clone()));
        }
        holding.destroy_volume |= destroy_volume;
        if holding.pending.is_none() && !holding.needs_offer() && holding.volume().is_some() {
            return Err(ReleaseError::HasVolume);
        }
        self.revive.request_revive();
        Ok(())
    }

    /// Drops the record of a holding that is gone without the master having said so. If it is not
    /// gone after all, it comes back as an orphan.
    pub fn forget(&mut self, key: &str) -> Result<(), ReleaseError> {
        let holding = self
            .holdings
            .find(key)
            .and_then(|id| self.holdings.all.get(&id))
            .filter(|it| it.reachable);
        if let Some((holding, tenant)) = holding.and_then(|it| Some((it, it.tenant.as_ref()?)))
            && let Some(instance) =
                self.jobs.get(&tenant.job).and_then(|it| it.instances.get(tenant.instance as usize))
            && instance.live().is_some()
        {
            return Err(ReleaseError::InUse(holding.policy.clone()));
        }
        match (self.holdings.find(key), self.holdings.orphans.remove(key)) {
            (Some(id), _) => self.holdings.remove(id),
            (None, Some(_)) => {}
            (None, None) => return Err(ReleaseError::Unknown(text::one_line(key, 200))),
        }
        self.revive.request_revive();
        Ok(())
    }

    /// The holdings whose volumes [`Self::delete`] would destroy.
    pub fn volumes(&self, name: &str) -> Result<Vec<&Holding>, JobError> {
        Ok(self.own_volumes(self.find(name)?.0).collect())
    }

    /// The holdings whose volumes a job has inherited and not yet mounted. No delete destroys them.
    pub fn inherited_volumes(&self, name: &str) -> Result<Vec<&Holding>, JobError> {
        let holdings = self.holdings.of_job(self.find(name)?.0).map(|(_, holding)| holding);
        Ok(holdings.filter(|holding| holding.inherited && !holding.destroy_volume).collect())
    }

    pub(super) fn has_volumes(&self, job: JobId) -> bool {
        self.own_volumes(job).next().is_some()
    }

    fn own_volumes(&self, job: JobId) -> impl Iterator<Item = &Holding> {
        let holdings = self.holdings.of_job(job).map(|(_, holding)| holding);
        holdings.filter(|holding| holding.may_have_volume() && !holding.inherited)
    }

    /// Marks a job's volumes for destruction, except those that it has inherited and never used.
    pub(super) fn destroy_volumes(&mut self, job: JobId) {
        for id in Vec::from_iter(self.holdings.of_job(job).map(|(id, _)| id)) {
            if let Some(holding) = self.holdings.edit(id) {
                holding.destroy_volume |= !holding.inherited;
            }
        }
    }

    /// Releases all of a deleted job's holdings but their volumes, whatever their policy would say.
    pub(super) fn release_job(&mut self, job: JobId) {
        for id in Vec::from_iter(self.holdings.of_job(job).map(|(id, _)| id)) {
            let Some(holding) = self.holdings.edit(id) else { continue };
            holding.trim(&Quantities::new());
            self.revive.request_revive();
        }
    }

    /// Gives a new job the volumes that were kept when a job of the same name was deleted.
    pub(super) fn inherit_volumes(&mut self, job: JobId, name: &JobName) {
        let is_kept = |holding: &Holding| holding.may_have_volume() && !holding.destroy_volume;
        let kept = self.holdings.of_name(name).filter(|(_, holding)| is_kept(holding));
        for id in Vec::from_iter(kept.map(|(id, _)| id)) {
            let Some(mut holding) = self.holdings.all.get(&id).cloned() else { continue };
            self.holdings.remove(id);
            holding.inherited = true;
            if let Some(tenant) = &mut holding.tenant {
                tenant.job = job;
            }
            self.holdings.insert(id, holding);
        }
    }

    /// A task is being launched on `resources`. An inherited volume among them is its job's own from now on.
    pub(super) fn claim_inheritance(&mut self, resources: &[Resource]) {
        for volume in resources.iter().filter_map(Resource::volume_id) {
            let Some(id) = self.holdings.find(volume) else { continue };
            let is_inherited = self.holdings.all.get(&id).is_some_and(|holding| holding.inherited);
            if is_inherited && let Some(holding) = self.holdings.edit(id) {
                holding.inherited = false;
            }
        }
    }

    /// The holdings of a policy that is no longer mounted go, but for their volumes.
    pub(super) fn release_abandoned(&mut self) {
        let mounted = |name: &str| self.policies.serves(Stage::Reservation, name);
        self.holdings.appetites.retain(|(policy, _)| mounted(policy));
        let abandoned =
            self.holdings.all.iter().filter(|(_, it)| !it.is_released() && !mounted(&it.policy));
        for id in Vec::from_iter(abandoned.map(|(&id, _)| id)) {
            self.holdings.edit(id).into_iter().for_each(|holding| holding.trim(&Quantities::new()));
        }
        self.holdings.review = Some(Timestamp::default());
    }

    /// When a round is needed even without offers.
    pub(super) fn review_due(&self) -> Option<Timestamp> {
        let any_to_ask =
            self.policies.stage(Stage::Reservation).iter().any(|policy| !policy.is_opt_in());
        self.holdings.review.filter(|_| any_to_ask || !self.holdings.all.is_empty())
    }

    /// The reservations, as far as a round needs them.
    pub(super) fn holdings_snapshot(&self, now: Timestamp, review_due: bool) -> HoldingsSnapshot {
        let is_needed = review_due || !self.holdings.appetites.is_empty();
        HoldingsSnapshot {
            held: if is_needed { self.held(now) } else { Vec::new() },
            appetites: self.holdings.appetites.clone(),
            review_due,
            paused: self.framework.paused,
            roles: self.config.reservable_roles().to_vec(),
            region: None,
        }
    }

    /// The holdings as their policies see them. One that has failed counts until it has rested.
    fn held(&self, now: Timestamp) -> Vec<HoldingInfo> {
        let mut ended = foldhash::HashMap::<JobId, bool>::default();
        let mut tenancy = |tenant: &Tenant| match self.jobs.get(&tenant.job) {
            Some(record) if tenant.instance >= record.desired.wanted => Tenancy::ScaledDown,
            Some(record)
                if !*ended.entry(tenant.job).or_insert_with(|| record.state(now).has_ended()) =>
            {
                Tenancy::Active
            }
            _ => Tenancy::Ended,
        };
        let held = self.holdings.all.iter().filter(|(_, holding)| !holding.is_released()).map(
            |(&id, holding)| HoldingInfo {
                id,
                policy: holding.policy.clone(),
                agent: holding.agent.clone(),
                reachable: holding.reachable,
                role: holding.role.clone(),
                tenant: holding.tenant.as_ref().map(&mut tenancy),
                keeps: holding.keeps(),
                has_failed: holding.resources().is_empty(),
            },
        );
        held.collect()
    }

    /// What the job's instances that are yet to be launched hold.
    pub(super) fn reserved_instances(
        &self,
        job: JobId,
        record: &JobRecord,
    ) -> Vec<ReservedInstance> {
        let mut reserved_instances = std::collections::BTreeMap::<u32, ReservedInstance>::new();
        for (_, holding) in self
            .holdings
            .of_job(job)
            .filter(|(_, it)| !it.is_released() || (it.may_have_volume() && !it.destroy_volume))
        {
            let Some(instance) = holding.tenant.as_ref().map(|tenant| tenant.instance) else {
                continue;
            };
            let runs_or_is_done =
                record.instances.get(instance as usize).is_some_and(|it| it.due.is_none());
            if instance >= record.wanted() || runs_or_is_done {
                continue;
            }
            let reserved_instance = reserved_instances
                .entry(instance)
                .or_insert_with(|| ReservedInstance::new(instance, holding));
            if reserved_instance.agent.id != holding.agent.id {
                continue;
            }
            reserved_instance.keys.push(holding.key.clone());
            reserved_instance.volume = holding
                .volume()
                .and_then(Resource::volume_id)
                .map(str::to_owned)
                .or(reserved_instance.volume.take());
            if !holding.is_released() {
                reserved_instance.reserved =
                    Some(holding.keeps().iter().map(|(name, &amount)| (&**name, amount)).collect());
                reserved_instance.confirmed = holding.state() == "held";
                reserved_instance.error = holding.error.clone();
            }
        }
        reserved_instances.into_values().collect()
    }

    pub(super) fn apply_review(&mut self, review: Review) {
        for (id, keep) in review.trims {
            self.holdings.edit(id).into_iter().for_each(|holding| holding.trim(&keep));
            self.revive.request_revive();
        }
        if self.holdings.appetites != review.appetites {
            self.holdings.appetites = review.appetites;
            self.revive.request_revive();
        }
        self.holdings.review = crate::time::earliest(self.holdings.review, review.valid_until);
    }

    /// Records a new holding and gives the operation that makes it, unless it no longer makes sense.
    pub(super) fn reserve(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        proposal: Proposal,
        principal: Option<&str>,
    ) -> Option<Operation> {
        let Proposal { policy, tenant, slices, volume, .. } = proposal;
        let tenant = match tenant {
            Some((job, instance)) => {
                let record = self
                    .jobs
                    .get(&job)
                    .filter(|record| record.next_ready(instance, now) == Some(instance))?;
                Some(Tenant { job, name: record.desired.job.name.clone(), instance })
            }
            None => None,
        };
        let role = offer.role()?;
        let (framework, number) = (self.framework.id.as_ref()?, self.framework.next_holding.0);
        let key = String::from(self.framework.unique(format_text!("{framework}-{number}")));
        let owner = tenant
            .as_ref()
            .map(|tenant| (TENANT_LABEL, format!("{}/{}", tenant.name, tenant.instance)));
        let labels: Labels = [(KEY_LABEL, key.clone()), (POLICY_LABEL, policy.to_string())]
            .into_iter()
            .chain(owner)
            .collect();
        let resources: Vec<Resource> = slices
            .resources(offer)
            .into_iter()
            .map(|it| it.reserved(role, principal, labels.clone()))
            .collect();
        let planned_volume = volume.and_then(|(position, volume)| {
            let disk = resources.get(position)?.with_amount(&Amount::Scalar(volume.size));
            Some(disk.as_volume(&key, principal, &volume.container_path))
        });
        let mut holding = Holding {
            tenant,
            planned_volume,
            ..blank(key.into(), policy, offer.agent().clone(), role.into())
        };
        let step = holding.begin(OperationKind::Reserve, resources);
        self.record(holding);
        Some(operation(step, offer))
    }

    fn adopt(&mut self, key: Arc<str>, Orphan { agent, resources }: Orphan) -> HoldingId {
        let first = resources.resources().first();
        let policy = first.and_then(|it| it.label(POLICY_LABEL)).unwrap_or_default().into();
        let holding = blank(key, policy, agent, first.map_or("*", Resource::reserved_role).into());
        self.record(Holding { held: resources, keep: Some(Quantities::new()), ..holding })
    }

    fn record(&mut self, holding: Holding) -> HoldingId {
        let id = self.framework.next_holding;
        self.framework.next_holding = HoldingId(id.0 + 1);
        self.unsaved.framework = true;
        self.holdings.insert(id, holding);
        self.holdings.edit(id);
        id
    }
}

fn blank(
    key: Arc<str>,
    policy: Arc<str>,
    agent: Arc<haggle_mesos::Agent>,
    role: Arc<str>,
) -> Holding {
    Holding {
        key,
        policy,
        agent,
        role,
        tenant: None,
        held: Resources::default(),
        planned_volume: None,
        keep: None,
        destroy_volume: false,
        inherited: false,
        pending: None,
        unconfirmed: Vec::new(),
        operation_count: 0,
        error: None,
        retry_at: None,
        reachable: true,
    }
}
