//! The verifier. Nothing that a policy proposes reaches the master except through here.
//!
//! A [`ResourceRequest`] says what a task is entitled to. [`ResourceRequest::verify`] checks a policy's
//! slices against it and against the offer. That is the only way to make a [`Verified`], which in turn
//! is what tasks and reservations are built from.

use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_mesos::proto::resource::disk_info::source::Type as DiskType;
use haggle_mesos::proto::value::Type;
use haggle_model::{Amounts, Caps, KEY_LABEL, Need, TENANT_LABEL, Usage, Want, impossible};
use haggle_resources::{Amount, Remainder, Scalar, Slice, TakeError};

use crate::shortage::{Exclusion, Shortage, Unusable};

/// What one task, executor or new holding is entitled to.
#[derive(Clone, Copy, Debug)]
pub struct ResourceRequest<'a> {
    /// What is needed of each resource.
    pub needs: &'a [Need],
    /// Whether revocable resources may be used.
    pub revocable: bool,
    /// What the job may still take under its caps.
    pub remaining_caps: Caps,
    /// The resources of the task's executor. Mesos requires a task and its executor to agree, for each
    /// resource name, on whether it is revocable.
    pub executor: &'a [Resource],
    /// Which reservations may be used.
    pub access: Access<'a>,
}

/// Which resources a [`ResourceRequest`] may take, by how they are reserved.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// Any resource, unless this or another haggle has reserved it for one instance.
    Open,
    /// Like `Open`, but only resources that this role may use. A master offers a role nothing else, so
    /// this matters only for an offer that haggle or a user has made up.
    Role(&'a str),
    /// Only unreserved resources, in order to reserve them.
    Unreserved,
    /// Only what is reserved for one instance: all of the holding with the last of these keys, and the
    /// volumes of the others, whose other resources are being released.
    Holdings(&'a [Arc<str>]),
}

/// Slices that have passed the verifier.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    slices: Vec<Slice>,
    amounts: Amounts,
}

/// Why proposed slices are rejected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    /// The slices are not all in the offer.
    #[error(transparent)]
    OverOffer(#[from] TakeError),
    /// A slice is of a resource that the task has no claim to.
    #[error("it takes {0}, which the task has no claim to")]
    Unclaimed(String),
    /// A slice is only part of a volume or a MOUNT disk.
    #[error("it splits {0}, which is all or nothing")]
    Split(String),
    /// Revocable and ordinary resources of one name are mixed.
    #[error("it mixes revocable and ordinary {0}")]
    Mixed(String),
    /// The slices add up to more than a need, or to no multiple of its step.
    #[error("it takes {1} where the task needs {0}")]
    OverNeed(Need, Amount),
    /// The slices add up to less than a need.
    #[error("it does not give the task {0}")]
    UnderNeed(Need),
    /// The slices would take the job over a cap.
    #[error("it takes {1} {0} where the job's cap leaves {2}")]
    OverCap(String, Scalar, Scalar),
    /// A trim names a holding that is not the policy's own.
    #[error("it releases holding {0}, and has only {1} of its own")]
    NotItsOwn(usize, usize),
}

impl<'a> Access<'a> {
    /// The access of an ordinary task whose job names `role`, or names none.
    pub(crate) fn for_role(role: Option<&'a str>) -> Self {
        role.map_or(Self::Open, Self::Role)
    }

    fn allows(self, resource: &Resource) -> bool {
        let has_tenant = || resource.label(TENANT_LABEL).is_some();
        match self {
            Self::Open => !has_tenant(),
            Self::Role(role) => !has_tenant() && resource.is_open_to(role),
            Self::Unreserved => !resource.is_reserved(),
            Self::Holdings(keys) => {
                let Some((current, released)) = keys.split_last() else { return false };
                let has_key = |key: &Arc<str>| resource.label(KEY_LABEL) == Some(key);
                has_key(current) || (resource.volume_id().is_some() && released.iter().any(has_key))
            }
        }
    }
}

impl<'a> ResourceRequest<'a> {
    /// A request for the resources of a new holding. Mesos reserves nothing revocable.
    pub(crate) fn to_reserve(needs: &'a [Need], remaining_caps: Caps) -> Self {
        Self { needs, revocable: false, remaining_caps, executor: &[], access: Access::Unreserved }
    }

    /// Checks `slices` against this request and against `left`, which is what earlier tasks have left
    /// of `offer`. Returns the verified slices, and what they leave in turn.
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
            let resource = offer.resources().get(slice.index);
            let whole = offer.amounts().amounts().get(slice.index);
            let (Some(resource), Some(whole)) = (resource, whole) else {
                return Err(TakeError::NoSuchResource(slice.index).into());
            };
            let Some(total) = self.need_served_by(resource).and_then(|need| totals.get_mut(need))
            else {
                return Err(Violation::Unclaimed(resource.to_string()));
            };
            if resource.is_indivisible() && slice.amount != *whole {
                return Err(Violation::Split(resource.to_string()));
            }
            total.add(resource, &slice.amount);
            total.slice_count += 1;
        }
        let mut amounts = Amounts::default();
        for (need, total) in self.needs.iter().zip(&totals) {
            self.check_total(need, total)?;
            amounts.count(&need.name, total.either().map_or(Scalar::ZERO, Amount::scalar));
        }
        Ok((Verified { slices, amounts }, left))
    }

    /// The position of the need that `resource` can serve. This one rule decides which offers are
    /// worth trying, what a policy is shown, and what it may take.
    pub(crate) fn need_served_by(&self, resource: &Resource) -> Option<usize> {
        let revocable = resource.revocable.is_some();
        let conflicts_with =
            |held: &Resource| held.name == resource.name && held.revocable.is_some() != revocable;
        if (revocable && !self.revocable) || self.executor.iter().any(conflicts_with) {
            return None;
        }
        let position = self
            .needs
            .iter()
            .position(|need| *need.name == resource.name && has_form_for(resource, &need.want))?;
        self.access.allows(resource).then_some(position)
    }

    /// The first need that `left` is certainly too small for.
    pub(crate) fn shortage(&self, offer: &Offer, left: &Remainder) -> Option<Shortage> {
        for (position, need) in self.needs.iter().enumerate() {
            let mut free = Total::default();
            let mut has_unusable = false;
            for (resource, amount) in offer.resources().iter().zip(left.amounts()) {
                if *need.name != resource.name {
                    continue;
                }
                match self.need_served_by(resource) {
                    Some(served) if served == position => free.add(resource, amount),
                    Some(_) => {}
                    None => has_unusable = true,
                }
            }
            // A need is met from ordinary resources or from revocable ones, never from both.
            if need.want.fits_in(free.ordinary.as_ref())
                || need.want.fits_in(free.revocable.as_ref())
            {
                continue;
            }
            let offered =
                free.revocable.into_iter().chain(free.ordinary).max_by_key(Amount::scalar);
            let unusable = if has_unusable {
                self.unusable(need, offered.as_ref(), offer, left)
            } else {
                None
            };
            return Some(Shortage { need: need.clone(), offered, unusable, taken: false });
        }
        None
    }

    /// The part of `left` that has the name of `need` and that this request may not take, if it is
    /// worth telling a user about. It is if it would make up the shortage, or if nothing is `offered`.
    fn unusable(
        &self,
        need: &Need,
        offered: Option<&Amount>,
        offer: &Offer,
        left: &Remainder,
    ) -> Option<Unusable> {
        // One sum for each reason for exclusion.
        let mut sums: Vec<Unusable> = Vec::new();
        for (resource, amount) in offer.resources().iter().zip(left.amounts()) {
            if *need.name != resource.name || amount.is_empty() {
                continue;
            }
            let Some(why) = self.exclusion(need, resource) else { continue };
            match sums.iter_mut().find(|sum| sum.why == why) {
                Some(sum) if why == Exclusion::SmallDisk => {
                    sum.amount = Amount::Scalar(sum.amount.scalar().max(amount.scalar()));
                }
                Some(sum) => sum.amount = sum.amount.checked_add(amount)?,
                None => sums.push(Unusable { amount: amount.clone(), why }),
            }
        }
        match offered {
            Some(offered) if !offered.is_empty() => sums
                .into_iter()
                .find(|sum| need.want.fits_in(offered.checked_add(&sum.amount).as_ref())),
            _ => sums.into_iter().max_by_key(|sum| sum.amount.scalar()),
        }
    }

    /// Why `resource` cannot serve `need`, if the reason is one that a user can act on.
    fn exclusion(&self, need: &Need, resource: &Resource) -> Option<Exclusion> {
        if self.need_served_by(resource).is_some() {
            return None;
        }
        if !has_form_for(resource, &need.want) {
            return match (&need.want, resource.volume_id(), resource.disk_source()) {
                (Want::Scalar(_), Some(_), _) => Some(Exclusion::Volume),
                (Want::MountDisk(_), None, Some(DiskType::Mount)) => Some(Exclusion::SmallDisk),
                _ => None,
            };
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

    /// Checks that `total`, the sum of the slices for `need`, meets that need exactly and within the caps.
    fn check_total(&self, need: &Need, total: &Total) -> Result<(), Violation> {
        if total.ordinary.is_some() && total.revocable.is_some() && need.want != Want::Any {
            return Err(Violation::Mixed(need.name.to_string()));
        }
        let taken = total.either();
        let has_several_disks = matches!(need.want, Want::MountDisk(_)) && total.slice_count > 1;
        if let Some(taken) = taken
            && (!need.want.covers(taken) || has_several_disks)
        {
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

/// Checks that a policy's trims name only positions among the `own_count` holdings that it was shown.
/// Nothing more needs checking: a policy is shown only its own, and a trim never affects a volume.
pub(crate) fn trims(
    positions: impl IntoIterator<Item = usize>,
    own_count: usize,
) -> Result<(), Violation> {
    match positions.into_iter().find(|&position| position >= own_count) {
        Some(position) => Err(Violation::NotItsOwn(position, own_count)),
        None => Ok(()),
    }
}

impl Verified {
    /// The slices. None is empty, and each index is a position among the offer's resources.
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// What the slices count against caps.
    pub fn usage(&self) -> Usage {
        self.amounts.usage()
    }

    /// What the slices count against a queue.
    pub fn amounts(&self) -> &Amounts {
        &self.amounts
    }

    /// What the slices leave of `whole`, which must contain all that they were verified against.
    pub(crate) fn subtract_from(&self, whole: &Remainder) -> Remainder {
        let mut left = whole.clone();
        for slice in &self.slices {
            if let Err(error) = left.take(slice) {
                impossible!("a verified slice is not in its offer: {error}");
            }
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

/// Whether `resource` is of the type that `want` asks for. Its name and reservation are not checked.
fn has_form_for(resource: &Resource, want: &Want) -> bool {
    let has_type = |form: Type| resource.r#type == i32::from(form);
    match want {
        Want::Volume(id) => resource.volume_id() == Some(id),
        // Plain disk never comes out of a volume, nor of a device with no file system.
        Want::Scalar(_) => {
            has_type(Type::Scalar)
                && resource.volume_id().is_none()
                && matches!(resource.disk_source(), None | Some(DiskType::Path | DiskType::Mount))
        }
        Want::MountDisk(size) => {
            resource.disk_source() == Some(DiskType::Mount)
                && resource.volume_id().is_none()
                && resource.amount().is_ok_and(|amount| amount.scalar() >= *size)
        }
        Want::Numbers(_) => has_type(Type::Ranges),
        Want::Items(_) => has_type(Type::Set),
        Want::Any => true,
    }
}

/// The sum of some resources that serve one need, with the revocable ones kept apart.
#[derive(Clone, Default)]
struct Total {
    ordinary: Option<Amount>,
    revocable: Option<Amount>,
    /// How many of a policy's slices the sums are made of.
    slice_count: usize,
}

impl Total {
    fn add(&mut self, resource: &Resource, amount: &Amount) {
        let sum =
            if resource.revocable.is_some() { &mut self.revocable } else { &mut self.ordinary };
        // Adding fails only for amounts of different forms. Only `Want::Any` takes those, and it is met
        // whatever the sum is.
        *sum = match sum {
            Some(sum) => sum.checked_add(amount),
            None => Some(amount.clone()),
        };
    }

    /// The ordinary sum, or else the revocable one.
    fn either(&self) -> Option<&Amount> {
        self.ordinary.as_ref().or(self.revocable.as_ref())
    }
}
