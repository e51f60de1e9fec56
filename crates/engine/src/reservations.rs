//! The one record of what haggle has reserved, for its own jobs and behind the gateway alike.
//!
//! Policies decide what is held, in a [round](crate::round). The [`ReservationManager`] records
//! their decisions, and turns them into operations as offers come. It does not care whose offers
//! those are: the scheduler's, or those in a framework's [`ReserveOnOffers`].

mod holding;
mod operations;
mod request;
mod table;
mod tenants;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{AgentId, Labels, OperationId, Resource};
use haggle_mesos::{Agent, Offer, OperationKind, Resources};
use haggle_model::policy::{Appetite, Policies, Stage, Tenancy};
use haggle_model::{
    HoldingId, KEY_LABEL, POLICY_LABEL, Quantities, TENANT_LABEL, Timestamp, earliest, text,
};
use haggle_resources::Amount;

pub use self::holding::{Holding, HoldingState, PendingOperation, Tenant};
use self::operations::DelegatedOperation;
pub(crate) use self::operations::{OperationsToReconcile, RECONCILIATION_INTERVAL};
pub(crate) use self::request::OfferOwner;
pub use self::request::{OfferOperations, ReservationInterest, ReservationRound, ReserveOnOffers};
use self::table::HoldingTable;
use crate::identity::FrameworkIdentity;
use crate::round::{Proposal, Review};
use crate::runner::HoldingInfo;

/// Keeps the holdings, and decides which operation each needs next.
#[derive(Default)]
pub struct ReservationManager {
    table: HoldingTable,
    orphans: BTreeMap<Arc<str>, Orphan>,
    /// What each policy, by name, wants more of.
    appetites: Vec<(Arc<str>, Appetite)>,
    pools_version: PoolsVersion,
    /// Whether something has changed that an earlier refusal of an offer could not know of.
    needs_revive: bool,

    /// When the policies have to review their holdings, even if those have not changed.
    next_review: Option<Timestamp>,
    /// The table's version when the last review began.
    reviewed_version: u64,

    /// The table's version when the next four fields were worked out from it.
    summarized_version: u64,
    roles_needing_offers: BTreeSet<Arc<str>>,
    unreachable_agents: BTreeSet<AgentId>,
    earliest_retry: Option<Timestamp>,
    /// The pending operations that frameworks behind the gateway have sent.
    delegated: BTreeMap<OperationId, DelegatedOperation>,
    /// When the pending operations are next reconciled.
    next_reconciliation: Option<Timestamp>,
}

/// Resources in an offer that have haggle's labels, but of which this haggle has no record. They are
/// left alone, since they may be another haggle's.
#[derive(Clone, Debug)]
pub struct Orphan {
    /// The agent that they are on.
    pub agent: Arc<Agent>,
    /// What was last offered of them.
    pub resources: Resources,
}

/// Counts the reservations that have been made for pools.
///
/// The scheduler and the gateway can each have a round under way. A round that began at an earlier
/// version has not counted the latest reservations, so what it proposes could overfill a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PoolsVersion(u64);

/// Why a reservation cannot be released.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReleaseError {
    /// No holding and no orphan has the key.
    #[error("there is no reservation `{0}`")]
    Unknown(String),
    /// The policy with this name still wants it.
    #[error(
        "the policy `{0}` holds it; change that policy's settings, or delete or scale down its job"
    )]
    InUse(Arc<str>),
    /// Only a volume is left of it, and the operator has not asked to destroy that.
    #[error(
        "it has a volume, which --destroy-volume erases; without that there is nothing more to release"
    )]
    HasVolume,
}

impl ReservationManager {
    pub(crate) fn restore(next_id: HoldingId, holdings: BTreeMap<HoldingId, Holding>) -> Self {
        Self { table: HoldingTable::restore(next_id, holdings), ..Self::default() }
    }

    /// The holdings that have resources or an error to show, the oldest first.
    pub fn holdings(&self) -> impl Iterator<Item = &Holding> {
        let holdings = self.table.iter().map(|(_, holding)| holding);
        holdings.filter(|holding| !holding.resources().is_empty() || holding.error.is_some())
    }

    /// The orphans, each with its key.
    pub fn orphans(&self) -> impl Iterator<Item = (&str, &Orphan)> {
        self.orphans.iter().map(|(key, orphan)| (&**key, orphan))
    }

    /// The roles whose offers are needed: to change a holding or, unless launching is `paused`, to
    /// fill a pool.
    pub(crate) fn wanted_roles(&self, paused: bool) -> impl Iterator<Item = &str> {
        let appetites = if paused { &[] } else { self.appetites.as_slice() };
        let pool_roles = appetites.iter().map(|(_, appetite)| &appetite.role);
        self.roles_needing_offers.iter().chain(pool_roles).map(|role| &**role)
    }

    /// What is wanted of the frameworks behind the gateway.
    pub(crate) fn interest(&self, paused: bool) -> ReservationInterest {
        let roles = self.wanted_roles(paused).map(str::to_owned).collect();
        let mut interest = ReservationInterest { roles, ..ReservationInterest::default() };
        for (id, operation) in &self.delegated {
            let pending =
                interest.pending_operations.entry(operation.framework.clone()).or_default();
            pending.push((id.clone(), operation.agent.clone()));
        }
        interest
    }

    /// Releases the holdings of every policy that `policies` lacks, and asks for a review of the
    /// others. Volumes stay.
    pub(crate) fn handle_policies(&mut self, policies: &Policies) {
        let is_in_force = |name: &str| policies.serves(Stage::Reservation, name);
        self.appetites.retain(|(policy, _)| is_in_force(policy));
        self.table.edit_where(
            |holding| !holding.is_released() && !is_in_force(&holding.policy),
            Holding::release,
        );
        self.next_review = Some(Timestamp::EPOCH);
    }

    /// When `policies` must review the holdings. That takes a round, even if there are no offers.
    pub(crate) fn review_time(&self, policies: &Policies) -> Option<Timestamp> {
        let chain = policies.stage(Stage::Reservation);
        if self.table.is_empty() && chain.iter().all(|policy| policy.is_opt_in()) {
            None
        } else if self.reviewed_version != self.table.version() {
            Some(Timestamp::EPOCH)
        } else {
            self.next_review
        }
    }

    /// A round is about to review the holdings as they are now.
    pub(crate) fn begin_review(&mut self) {
        self.reviewed_version = self.table.version();
        self.next_review = None;
    }

    /// Takes the result of a round's review.
    pub(crate) fn apply_review(&mut self, review: Review) {
        for (id, keep) in review.trims {
            self.table.edit(id, |holding| holding.trim(&keep));
            self.needs_revive = true;
        }
        if self.appetites != review.appetites {
            self.appetites = review.appetites;
            self.needs_revive = true;
        }
        self.next_review = earliest(self.next_review, review.valid_until);
    }

    /// What each policy, by name, wants more of.
    pub(crate) fn appetites(&self) -> &[(Arc<str>, Appetite)] {
        &self.appetites
    }

    /// The holdings as their policies see them. `tenancy` says what has become of an instance.
    pub(crate) fn holding_infos(
        &self,
        mut tenancy: impl FnMut(&Tenant) -> Tenancy,
    ) -> Vec<HoldingInfo> {
        let unreleased = self.table.iter().filter(|(_, holding)| !holding.is_released());
        let infos = unreleased.map(|(id, holding)| HoldingInfo {
            id,
            policy: holding.policy.clone(),
            agent: holding.agent.clone(),
            reachable: holding.reachable,
            role: holding.role.clone(),
            tenant: holding.tenant.as_ref().map(&mut tenancy),
            keeps: holding.kept_scalars(),
            has_failed: holding.resources().is_empty(),
        });
        infos.collect()
    }

    pub(crate) fn pools_version(&self) -> PoolsVersion {
        self.pools_version
    }

    /// Records the holding that a round has proposed on `offer`, and gives the operation that makes
    /// it. `None` if the offer has no role or haggle has no framework id, since both are needed.
    pub(crate) fn reserve(
        &mut self,
        offer: &Offer,
        proposal: Proposal,
        tenant: Option<Tenant>,
        owner: &OfferOwner,
        identity: &FrameworkIdentity,
    ) -> Option<Operation> {
        let role = offer.role()?;
        let key = identity.holding_key(self.table.next_id())?;
        let principal = owner.principal.as_deref();
        let labels = labels(&key, &proposal.policy, tenant.as_ref());
        let mut resources = Vec::new();
        for resource in proposal.slices.resources(offer) {
            resources.push(resource.reserved(role, principal, labels.clone()));
        }

        let mut holding =
            Holding::new(key.as_str().into(), proposal.policy, offer.agent().clone(), role.into());
        if let Some((position, volume)) = proposal.volume
            && let Some(disk) = resources.get(position)
        {
            let disk = disk.with_amount(&Amount::Scalar(volume.size));
            holding.planned_volume = Some(disk.as_volume(&key, principal, &volume.container_path));
        }
        if tenant.is_none() {
            self.pools_version.0 += 1;
        }
        holding.tenant = tenant;
        let operation = holding.begin_operation(
            OperationKind::Reserve,
            resources,
            offer,
            owner.framework.as_ref(),
        );
        self.table.add(holding);
        Some(operation)
    }

    /// Releases an orphan, or the volume that is all that is left of a holding. `is_awaited` says
    /// whether an instance is still to run.
    pub(crate) fn release(
        &mut self,
        key: &str,
        destroy_volume: bool,
        policies: &Policies,
        is_awaited: impl Fn(&Tenant) -> bool,
    ) -> Result<(), ReleaseError> {
        if let Some((key, orphan)) = self.orphans.remove_entry(key) {
            self.table.add(adopted(key, orphan));
        }
        let (id, holding) = self.table.find(key).ok_or_else(|| unknown(key))?;
        let is_kept_for_tenant = policies.serves(Stage::Reservation, &holding.policy)
            && !holding.inherited
            && holding.tenant.as_ref().is_some_and(is_awaited);
        if !holding.is_released() || is_kept_for_tenant {
            return Err(ReleaseError::InUse(holding.policy.clone()));
        }
        let only_volume_stays = self.table.edit(id, |holding| {
            holding.destroy_volume |= destroy_volume;
            holding.pending.is_none() && !holding.needs_offer() && holding.volume().is_some()
        });
        if only_volume_stays == Some(true) {
            return Err(ReleaseError::HasVolume);
        }
        self.needs_revive = true;
        Ok(())
    }

    /// Drops the record of a reservation that is gone without the master having said so. If it is
    /// not gone after all, it comes back as an orphan. `is_running` says whether an instance has a
    /// task.
    pub(crate) fn forget(
        &mut self,
        key: &str,
        is_running: impl Fn(&Tenant) -> bool,
    ) -> Result<(), ReleaseError> {
        match self.table.find(key) {
            Some((_, holding))
                if holding.reachable && holding.tenant.as_ref().is_some_and(is_running) =>
            {
                return Err(ReleaseError::InUse(holding.policy.clone()));
            }
            Some((id, _)) => self.table.remove(id),
            None if self.orphans.contains_key(key) => {}
            None => return Err(unknown(key)),
        }
        self.orphans.remove(key);
        self.needs_revive = true;
        Ok(())
    }

    /// The id that the next holding will get.
    pub(crate) fn next_id(&self) -> HoldingId {
        self.table.next_id()
    }

    /// The holdings that have changed since this was last called. `None` is one that has gone.
    pub(crate) fn take_unsaved(&mut self) -> Vec<(HoldingId, Option<Holding>)> {
        self.table.take_unsaved()
    }

    /// Whether offers that were refused earlier may be of use now, since this was last called.
    pub(crate) fn take_revive_request(&mut self) -> bool {
        mem::take(&mut self.needs_revive)
    }
}

/// The labels that mark a new holding's resources in Mesos.
fn labels(key: &str, policy: &str, tenant: Option<&Tenant>) -> Labels {
    let mut labels = vec![(KEY_LABEL, key.to_owned()), (POLICY_LABEL, policy.to_owned())];
    if let Some(tenant) = tenant {
        labels.push((TENANT_LABEL, format!("{}/{}", tenant.name, tenant.instance)));
    }
    labels.into_iter().collect()
}

/// An orphan as a holding that is to be released.
fn adopted(key: Arc<str>, orphan: Orphan) -> Holding {
    let first = orphan.resources.resources().first();
    let policy = first.and_then(|resource| resource.label(POLICY_LABEL)).unwrap_or_default();
    let role = first.map_or("*", Resource::reserved_role);
    let empty = Holding::new(key, policy.into(), orphan.agent, role.into());
    Holding { held: orphan.resources, keep: Some(Quantities::new()), ..empty }
}

fn unknown(key: &str) -> ReleaseError {
    ReleaseError::Unknown(text::one_line(key, 200))
}
