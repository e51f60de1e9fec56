//! The verifier. Nothing that a policy proposes reaches the master except through here.

use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_mesos::proto::resource::disk_info::source::Type as DiskType;
use haggle_mesos::proto::value::Type;
use haggle_model::{Caps, KEY_LABEL, Need, TENANT_LABEL, Usage, Want};
use haggle_resources::{Amount, Remainder, Scalar, Slice, TakeError};

use crate::shortage::{Exclusion, Shortage, Unusable};

/// What one task or executor is entitled to.
#[derive(Clone, Copy, Debug)]
pub struct ResourceRequest<'a> {
    /// What it needs.
    pub needs: &'a [Need],
    /// Whether it may use revocable resources.
    pub revocable: bool,
    /// What its job may still take.
    pub remaining_caps: Caps,
    /// Its executor's resources. Mesos wants the two to agree on which names are revocable.
    pub executor: &'a [Resource],
    /// Whose resources it may take.
    pub access: Access<'a>,
}

/// Whose resources a claim may take.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// Any but those that some haggle has reserved for one instance.
    Open,
    /// The same, of what this role may use. Only an offer that is made up has anything else.
    Role(&'a str),
    /// Unreserved ones, in order to reserve them.
    Unreserved,
    /// Those of the holdings with these keys.
    Holdings(&'a [Arc<str>]),
}

/// Slices that have passed the verifier.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    slices: Vec<Slice>,
    usage: Usage,
}

/// Why proposed slices are rejected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    /// They are not in the offer.
    #[error(transparent)]
    OverOffer(#[from] TakeError),
    /// One is of a resource that the task has no claim to.
    #[error("it takes {0}, which the task has no claim to")]
    Unclaimed(String),
    /// One is part of a volume or a MOUNT disk.
    #[error("it splits {0}, which is all or nothing")]
    Split(String),
    /// Revocable and ordinary resources of one name are mixed.
    #[error("it mixes revocable and ordinary {0}")]
    Mixed(String),
    /// They are more than a need, or not a multiple of its step.
    #[error("it takes {1} where the task needs {0}")]
    OverNeed(Need, Amount),
    /// They are less than a need.
    #[error("it does not give the task {0}")]
    UnderNeed(Need),
    /// They would take the job over a cap.
    #[error("it takes {1} {0} where the job's cap leaves {2}")]
    OverCap(String, Scalar, Scalar),
    /// A trim names something that is not the policy's.
    #[error("it releases holding {0}, and has only {1} of its own")]
    NotItsOwn(usize, usize),
}

impl ResourceRequest<'_> {
    /// Checks `slices` against `left`, which is what earlier tasks have left of `offer`, and gives
    /// what they leave in turn.
    pub fn verify(
        &self,
        offer: &Offer,
        left: &Remainder,
        mut slices: Vec<Slice>,
    ) -> Result<(Verified, Remainder), Violation> {
        slices.retain(|slice| !slice.amount.is_empty());
        let mut left = left.clone();
        let mut totals = vec![Total::default(); self.needs.len()];
        for slice in &slices {
            left.take(slice)?;
            let offered =
                offer.resources().get(slice.index).zip(offer.amounts().amounts().get(slice.index));
            let (resource, whole) = offered.ok_or(TakeError::NoSuchResource(slice.index))?;
            let total = self.need_served_by(resource).and_then(|need| totals.get_mut(need));
            let total = total.ok_or_else(|| Violation::Unclaimed(resource.to_string()))?;
            if resource.is_indivisible() && slice.amount != *whole {
                return Err(Violation::Split(resource.to_string()));
            }
            total.add(resource, &slice.amount);
        }
        for (need, total) in self.needs.iter().zip(&totals) {
            self.check(need, total)?;
        }
        let taken = |total: &Total| total.either().map_or(Scalar::ZERO, Amount::scalar);
        let usage = self.needs.iter().zip(&totals).map(|(need, total)| (&*need.name, taken(total)));
        Ok((Verified { slices, usage: usage.collect() }, left))
    }

    /// The position of the need that `resource` can serve. This one rule decides what is worth
    /// trying, what a policy is shown, and what it may take.
    pub(crate) fn need_served_by(&self, resource: &Resource) -> Option<usize> {
        let revocable = resource.revocable.is_some();
        let disagrees =
            |held: &Resource| held.name == resource.name && held.revocable.is_some() != revocable;
        if (revocable && !self.revocable) || self.executor.iter().any(disagrees) {
            return None;
        }
        let need = self
            .needs
            .iter()
            .position(|need| *need.name == resource.name && serves(resource, &need.want))?;
        let accessible = match self.access {
            Access::Open => resource.label(TENANT_LABEL).is_none(),
            Access::Role(role) => {
                resource.label(TENANT_LABEL).is_none() && resource.is_open_to(role)
            }
            Access::Unreserved => !resource.is_reserved(),
            Access::Holdings(keys) => keys.iter().any(|key| resource.label(KEY_LABEL) == Some(key)),
        };
        accessible.then_some(need)
    }

    /// The first need that `left` is certainly too small for.
    pub(crate) fn shortage(&self, offer: &Offer, left: &Remainder) -> Option<Shortage> {
        self.needs.iter().enumerate().find_map(|(position, need)| {
            let mut free = Total::default();
            let mut has_others = false;
            for (resource, amount) in offer.resources().iter().zip(left.amounts()) {
                if *need.name != resource.name {
                    continue;
                }
                match self.need_served_by(resource) {
                    Some(served) if served == position => free.add(resource, amount),
                    Some(_) => {}
                    None => has_others = true,
                }
            }
            if need.want.fits_in(free.ordinary.as_ref())
                || need.want.fits_in(free.revocable.as_ref())
            {
                return None;
            }
            let offered =
                free.revocable.into_iter().chain(free.ordinary).max_by_key(Amount::scalar);
            let unusable =
                if has_others { self.unusable(need, offered.as_ref(), offer, left) } else { None };
            Some(Shortage { need: need.clone(), offered, unusable, taken: false })
        })
    }

    /// What `left` has of the resource of `need` that this claim may not take. It is worth telling
    /// if it would make up for the shortage, or if nothing else is `offered`.
    fn unusable(
        &self,
        need: &Need,
        offered: Option<&Amount>,
        offer: &Offer,
        left: &Remainder,
    ) -> Option<Unusable> {
        let mut sums: Vec<Unusable> = Vec::new();
        for (resource, amount) in offer.resources().iter().zip(left.amounts()) {
            if *need.name != resource.name || amount.is_empty() {
                continue;
            }
            let Some(why) = self.exclusion(need, resource) else { continue };
            match sums.iter_mut().find(|sum| sum.why == why) {
                Some(sum) => sum.amount = sum.amount.checked_add(amount)?,
                None => sums.push(Unusable { amount: amount.clone(), why }),
            }
        }
        let Some(offered) = offered.filter(|offered| !offered.is_empty()) else {
            return sums.into_iter().max_by_key(|sum| sum.amount.scalar());
        };
        sums.into_iter().find(|sum| need.want.fits_in(offered.checked_add(&sum.amount).as_ref()))
    }

    /// Why `resource` cannot serve `need`, if the reason is one that a user can act on.
    fn exclusion(&self, need: &Need, resource: &Resource) -> Option<Exclusion> {
        if self.need_served_by(resource).is_some() {
            return None;
        }
        if !serves(resource, &need.want) {
            let is_volume = resource.volume_id().is_some() && matches!(need.want, Want::Scalar(_));
            return is_volume.then_some(Exclusion::Volume);
        }
        if resource.revocable.is_some() {
            return Some(Exclusion::Revocable);
        }
        match self.access {
            Access::Holdings(_) => None,
            Access::Unreserved => Some(Exclusion::AlreadyReserved),
            _ if resource.label(TENANT_LABEL).is_some() => Some(Exclusion::OtherInstance),
            Access::Role(role) if !resource.is_open_to(role) => Some(Exclusion::OtherRole),
            Access::Role(_) | Access::Open => None,
        }
    }

    fn check(&self, need: &Need, total: &Total) -> Result<(), Violation> {
        if total.ordinary.is_some() && total.revocable.is_some() && need.want != Want::Any {
            return Err(Violation::Mixed(need.name.to_string()));
        }
        let taken = total.either();
        if let Some(taken) = taken.filter(|taken| !need.want.covers(taken)) {
            return Err(Violation::OverNeed(need.clone(), taken.clone()));
        }
        if !need.want.fits_in(taken) {
            return Err(Violation::UnderNeed(need.clone()));
        }
        match (taken.map(Amount::scalar), self.remaining_caps.on(&need.name)) {
            (Some(taken), Some(allowed)) if taken > allowed => {
                Err(Violation::OverCap(need.name.to_string(), taken, allowed))
            }
            _ => Ok(()),
        }
    }
}

/// Checks that a policy trims only the `own` holdings that it was shown. It can name nothing else,
/// and a trim never reaches a volume.
pub(crate) fn trims(
    positions: impl IntoIterator<Item = usize>,
    own: usize,
) -> Result<(), Violation> {
    positions
        .into_iter()
        .find(|&position| position >= own)
        .map_or(Ok(()), |it| Err(Violation::NotItsOwn(it, own)))
}

impl Verified {
    /// The slices.
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// What they count against caps.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// What the slices leave of `whole`, which holds all that they were verified against.
    pub(crate) fn leave(&self, whole: &Remainder) -> Remainder {
        let mut left = whole.clone();
        for slice in &self.slices {
            _ = left.take(slice);
        }
        left
    }

    /// The slices as Mesos resources: those of `offer`, changed in nothing but their amounts.
    pub fn resources(&self, offer: &Offer) -> Vec<Resource> {
        let mut resources = Vec::with_capacity(self.slices.len());
        resources.extend(self.slices.iter().filter_map(|slice| offer.resource(slice)));
        resources
    }
}

fn serves(resource: &Resource, want: &Want) -> bool {
    let is = |form: Type| resource.r#type == i32::from(form);
    match want {
        Want::Volume(id) => resource.volume_id() == Some(id),
        // Plain disk never comes out of a volume, nor of a device with no file system.
        Want::Scalar(_) => {
            is(Type::Scalar)
                && resource.volume_id().is_none()
                && matches!(resource.disk_source(), None | Some(DiskType::Path | DiskType::Mount))
        }
        Want::Numbers(_) => is(Type::Ranges),
        Want::Items(_) => is(Type::Set),
        Want::Any => true,
    }
}

/// The sum of some resources that serve one need.
#[derive(Clone, Default)]
struct Total {
    ordinary: Option<Amount>,
    revocable: Option<Amount>,
}

impl Total {
    fn add(&mut self, resource: &Resource, amount: &Amount) {
        let sum =
            if resource.revocable.is_some() { &mut self.revocable } else { &mut self.ordinary };
        // Resources that serve one need have one form, unless any will do and the sum is not used.
        *sum = sum.as_ref().map_or_else(|| Some(amount.clone()), |sum| sum.checked_add(amount));
    }

    fn either(&self) -> Option<&Amount> {
        self.ordinary.as_ref().or(self.revocable.as_ref())
    }
}
