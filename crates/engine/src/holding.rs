//! What haggle has reserved.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_mesos::proto::{OperationId, Resource};
use haggle_mesos::{Agent, OperationKind, Resources};
use haggle_resources::{Amount, Scalar};
use serde::{Deserialize, Serialize};

use crate::{JobId, JobName, Timestamp};

/// The label whose value is a holding's [key](Holding::key). It is the proof of ownership.
pub(crate) const KEY_LABEL: &str = "haggle.holding";
/// The label that names the policy which made a holding.
pub const POLICY_LABEL: &str = "haggle.policy";
/// The label that names a holding's tenant. No other task is shown resources that have it.
pub const TENANT_LABEL: &str = "haggle.tenant";

/// Scalars by name.
pub type Quantities = BTreeMap<String, Scalar>;

/// A holding's place in the order in which they were made.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct HoldingId(pub u64);

/// Resources on one agent that are reserved under one key, or are about to be.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    /// Its name in Mesos and to operators. It starts with the framework's id, so it is unique.
    pub key: Arc<str>,
    /// The policy that made it.
    pub policy: Arc<str>,
    /// Where it is.
    pub agent: Arc<Agent>,
    /// The role that it is for.
    pub role: Arc<str>,
    /// The instance that it is for.
    pub tenant: Option<Tenant>,
    /// What the master has confirmed.
    pub held: Resources,
    /// The volume that is still to be made of its disk.
    pub planned_volume: Option<Resource>,
    /// Once it is trimmed: the scalars to keep. If there are none, only a volume stays.
    pub keep: Option<Quantities>,
    /// Whether its volume is to be destroyed. Only an operator's delete or release sets this.
    pub destroy_volume: bool,
    /// Whether its volume was kept from a deleted job, and its present tenant has not used it yet.
    pub inherited: bool,
    /// The operation that has been sent. There is one at a time.
    pub pending: Option<PendingOperation>,
    /// Operations that the master did not know of. Just after a failover it can be wrong.
    pub unconfirmed: Vec<PendingOperation>,
    /// How many operations there have been.
    pub operation_count: u32,
    /// Why the last one failed.
    pub error: Option<String>,
    /// Nothing is done about it before then.
    pub retry_at: Option<Timestamp>,
    /// False while the master has lost its agent.
    pub reachable: bool,
}

/// The instance that a holding is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant {
    /// Its job.
    pub job: JobId,
    /// That job's name, which outlives its record.
    pub name: JobName,
    /// Its number.
    pub instance: u32,
}

/// One operation on a holding.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingOperation {
    /// Its id.
    pub id: OperationId,
    /// What it does.
    pub kind: OperationKind,
    /// To what.
    pub resources: Vec<Resource>,
}

/// Resources with haggle's labels, seen in an offer, of which this haggle has no record. They are
/// left alone, and may well be another haggle's.
#[derive(Clone, Debug)]
pub struct Orphan {
    /// Where they are.
    pub agent: Arc<Agent>,
    /// What was last offered of them.
    pub resources: Resources,
}

impl Holding {
    /// What is reserved, or is on its way to being.
    pub fn resources(&self) -> &[Resource] {
        match &self.pending {
            Some(PendingOperation { kind: OperationKind::Reserve, resources, .. })
                if self.held.is_empty() =>
            {
                resources
            }
            _ => self.held.resources(),
        }
    }

    /// Its state in one word.
    pub fn state(&self) -> &'static str {
        match self.pending.as_ref().map(|step| step.kind) {
            _ if !self.reachable => "unreachable",
            Some(OperationKind::Reserve | OperationKind::Create) => "reserving",
            Some(OperationKind::Unreserve | OperationKind::Destroy) => "releasing",
            None if self.held.is_empty() => "failed",
            None if self.planned_volume.is_some() => "reserving",
            None if self.needs_offer() => "releasing",
            None => "held",
        }
    }

    /// Its volume, once that has been made.
    pub fn volume(&self) -> Option<&Resource> {
        self.held.resources().iter().find(|resource| resource.volume_id().is_some())
    }

    /// Its volume, or one that the master may yet say that it has.
    pub fn possible_volume(&self) -> Option<&Resource> {
        let mut unconfirmed = self.pending.iter().chain(&self.unconfirmed);
        let creation = unconfirmed.find(|step| step.kind == OperationKind::Create);
        self.volume().or_else(|| creation?.resources.first())
    }

    pub(crate) fn may_have_volume(&self) -> bool {
        self.possible_volume().is_some()
    }

    /// Its scalars but for a volume, less whatever is being released.
    pub(crate) fn keeps(&self) -> Quantities {
        let mut keeps = scalars(self.resources());
        if let Some(keep) = &self.keep {
            keeps.iter_mut().for_each(|(name, it)| {
                *it = (*it).min(keep.get(name).copied().unwrap_or_default())
            });
        }
        keeps.retain(|_, amount| !amount.is_zero());
        keeps
    }

    /// Whether all of it but a volume is to go.
    pub(crate) fn is_released(&self) -> bool {
        self.keep.as_ref().is_some_and(BTreeMap::is_empty)
    }

    /// Keeps no more than `keep`. A trim never gives anything back.
    pub(crate) fn trim(&mut self, keep: &Quantities) {
        let mut keeps = self.keeps();
        keeps.retain(|name, amount| {
            *amount = (*amount).min(keep.get(name).copied().unwrap_or_default());
            !amount.is_zero()
        });
        self.planned_volume.take_if(|_| keeps.is_empty());
        self.keep = Some(keeps);
    }

    /// Whether it needs an offer to become what it should be.
    pub(crate) fn needs_offer(&self) -> bool {
        self.pending.is_none() && self.next_step(self.held.resources()).is_some()
    }

    /// What can be done with `offered`, which are those of its resources that are in an offer.
    pub(crate) fn next_step(&self, offered: &[Resource]) -> Option<(OperationKind, Vec<Resource>)> {
        if let Some(volume) = &self.planned_volume {
            let disk = OperationKind::Create.exchange(volume).0;
            return Resources::from_iter(offered)
                .without([&disk])
                .map(|_| (OperationKind::Create, vec![volume.clone()]));
        }
        let (volumes, plain): (Vec<&Resource>, Vec<&Resource>) =
            offered.iter().partition(|it| it.volume_id().is_some());
        if self.destroy_volume && !volumes.is_empty() {
            return Some((OperationKind::Destroy, volumes.into_iter().cloned().collect()));
        }
        let keep = self.keep.as_ref()?;
        let mut excess = scalars(self.held.resources());
        excess.iter_mut().for_each(|(name, it)| {
            *it = it.saturating_sub(keep.get(name).copied().unwrap_or_default())
        });
        let surplus = |resource: &Resource| {
            if keep.is_empty() {
                return Some(resource.clone());
            }
            let (excess, whole) =
                (excess.get_mut(&*resource.name)?, resource.amount().ok()?.scalar());
            let part = whole.min(*excess);
            let possible = !part.is_zero() && (part == whole || !resource.is_indivisible());
            *excess = excess.saturating_sub(if possible { part } else { Scalar::ZERO });
            possible.then(|| resource.with_amount(&Amount::Scalar(part)))
        };
        let surplus: Vec<Resource> = plain.into_iter().filter_map(surplus).collect();
        (!surplus.is_empty()).then_some((OperationKind::Unreserve, surplus))
    }

    /// Makes `kind` the pending operation.
    pub(crate) fn begin(
        &mut self,
        kind: OperationKind,
        resources: Vec<Resource>,
    ) -> PendingOperation {
        self.operation_count = self.operation_count.saturating_add(1);
        let id = format!("{}.{}", self.key, self.operation_count).into();
        self.pending.insert(PendingOperation { id, kind, resources }).clone()
    }

    /// The master says that `step` was done.
    pub(crate) fn complete(&mut self, step: &PendingOperation) {
        for (taken, left) in step.resources.iter().map(|named| step.kind.exchange(named)) {
            if step.kind != OperationKind::Reserve {
                let Some(rest) = self.held.without([&taken]) else { continue };
                self.held = rest;
            }
            if step.kind != OperationKind::Unreserve {
                self.held.add(&left);
            }
        }
        self.planned_volume.take_if(|_| step.kind == OperationKind::Create);
        (self.error, self.retry_at) = (None, None);
    }
}

fn scalars(resources: &[Resource]) -> Quantities {
    let mut sums = Quantities::new();
    for resource in resources.iter().filter(|resource| resource.volume_id().is_none()) {
        if let Ok(Amount::Scalar(amount)) = resource.amount() {
            *sums.entry(resource.name.to_string()).or_default() += amount;
        }
    }
    sums
}
