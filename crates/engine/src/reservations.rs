//! The one record of what haggle has reserved, both for its own jobs and behind the gateway.
//!
//! A *holding* is a dynamic reservation that haggle manages. A holding is either for one instance
//! of a job, its *tenant*, or part of a *pool* that a policy keeps for a role. A policy's
//! *appetite* is what it wants to add to a pool.
//!
//! Policies decide what is held, in a [round](crate::round). The [`ReservationManager`] records
//! their decisions, and turns them into operations as offers come. The offers can be the
//! scheduler's own, or those in a framework's [`ReserveOnOffers`].

mod holding;
mod operations;
mod release;
mod request;
mod review;
mod summary;
mod table;
mod tenants;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use haggle_mesos::proto::Labels;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::{Agent, Offer, OperationKind, Resources};
use haggle_model::policy::Appetite;
use haggle_model::{HoldingId, KEY_LABEL, POLICY_LABEL, TENANT_LABEL, Timestamp};
use haggle_resources::Amount;

pub use self::holding::{Holding, HoldingState, PendingOperation, Tenant};
pub(crate) use self::operations::{OperationsToReconcile, RECONCILIATION_INTERVAL};
pub use self::release::ReleaseError;
pub(crate) use self::request::OfferOwner;
pub use self::request::{OfferOperations, ReservationInterest, ReservationRound, ReserveOnOffers};
use self::summary::Summary;
use self::table::HoldingTable;
use crate::identity::FrameworkIdentity;
use crate::round::Proposal;

/// Keeps the holdings, and decides which operation each needs next.
///
/// # Order of calls
///
/// The [`Scheduler`](crate::Scheduler) owns the manager, and other crates only read it. The
/// scheduler calls it in this order:
///
/// 1. `handle_policies`, at the start and at each swap of policies.
/// 2. `handle_offer`, for each offer before any round sees it. `handle_operation_update`,
///    `handle_agent_failure` and `handle_job_change` are called as those things happen.
/// 3. `begin_review`, when a round starts and `review_time` has come.
/// 4. When the round's plan is back: `apply_review`, then `reserve` for each new holding, then
///    `handle_launch` for each task.
/// 5. `poll`, after any of these and when `timeout` is reached. Then `take_revive_request` and
///    `take_unsaved`, whose changes must be stored before any operation is sent.
#[derive(Default)]
pub struct ReservationManager {
    table: HoldingTable,
    /// The orphans, by the key in their labels.
    orphans: BTreeMap<Arc<str>, Orphan>,
    /// What each policy wants to add to its pools, with the policy's name.
    appetites: Vec<(Arc<str>, Appetite)>,
    pools_version: PoolsVersion,
    /// Whether an offer that was refused earlier may have become useful.
    needs_revive: bool,

    /// When the policies have to review their holdings, even if those have not changed.
    next_review: Option<Timestamp>,
    /// The table's version when the last review began.
    reviewed_version: u64,

    /// What the holdings were waiting for at the last [`Self::poll`].
    summary: Summary,
    /// When the pending operations are next reconciled.
    next_reconciliation: Option<Timestamp>,
}

/// Reserved resources that have haggle's labels, but of which this haggle has no record. They are
/// left alone unless an operator releases them, since they may belong to another haggle.
#[derive(Clone, Debug)]
pub struct Orphan {
    /// The agent that the resources are on.
    pub agent: Arc<Agent>,
    /// The resources, as the last offer showed them.
    pub resources: Resources,
}

/// Counts the reservations that have been made for pools.
///
/// The scheduler and the gateway can each have a round under way. A round that began at an earlier
/// version has not counted the latest reservations, so what it proposes could overfill a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PoolsVersion(u64);

impl PoolsVersion {
    fn advance(&mut self) {
        self.0 += 1;
    }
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
        self.summary.roles_needing_offers.iter().chain(pool_roles).map(|role| &**role)
    }

    /// The offers and the reconciliations that the manager wants from the frameworks behind the
    /// gateway.
    pub(crate) fn interest(&self, paused: bool) -> ReservationInterest {
        let roles = self.wanted_roles(paused).map(str::to_owned).collect();
        let mut interest = ReservationInterest { roles, ..ReservationInterest::default() };
        for (id, operation) in &self.summary.delegated {
            let pending =
                interest.pending_operations.entry(operation.framework.clone()).or_default();
            pending.push((id.clone(), operation.agent.clone()));
        }
        interest
    }

    pub(crate) fn pools_version(&self) -> PoolsVersion {
        self.pools_version
    }

    /// Records the holding that a round has proposed on `offer`, and gives the RESERVE that makes
    /// it. Gives `None` if the offer has no role or haggle has no framework id, since both are
    /// needed.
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
            self.pools_version.advance();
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

    /// The id that the next holding will get.
    pub(crate) fn next_id(&self) -> HoldingId {
        self.table.next_id()
    }

    /// The holdings that have changed since this was last called, with `None` for a removed
    /// holding.
    pub(crate) fn take_unsaved(&mut self) -> Vec<(HoldingId, Option<Holding>)> {
        self.table.take_unsaved()
    }

    /// Whether, since this was last called, an offer that was refused earlier may have become
    /// useful.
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
