//! Subtracts resources without going below zero, since a master can list more in use than an agent
//! has.

use std::cmp::Reverse;

use haggle_mesos::Resources;
use haggle_mesos::proto::Resource;
use haggle_resources::{Amount, Scalar};

/// Resources to take from. The most refined reservations are taken first, and unreserved resources
/// last.
pub(super) struct Pool {
    /// Each resource, with the amount of it that is left.
    entries: Vec<(Resource, Amount)>,
}

/// The result of [`Pool::take`].
pub(super) struct Taken {
    /// What was taken. Each part has the reservation and the disk that it had in the pool.
    pub(super) parts: Vec<Resource>,
    /// The wanted resource, with the amount that the pool could not give.
    pub(super) missing: Resource,
}

impl Pool {
    pub(super) fn of(resources: &Resources) -> Self {
        let entry = |resource: &Resource| (resource.clone(), amount(resource));
        let mut entries: Vec<_> = resources.resources().iter().map(entry).collect();
        entries.sort_by_key(|(resource, _)| {
            (!resource.is_reserved(), Reverse(resource.reserved_role().len()))
        });
        Self { entries }
    }

    /// Takes as much of `wanted` as possible from the resources of the same name that `may_use`
    /// accepts.
    pub(super) fn take(&mut self, wanted: &Resource, may_use: impl Fn(&Resource) -> bool) -> Taken {
        let mut missing = amount(wanted);
        let mut parts = Vec::new();
        for (held, left) in &mut self.entries {
            if !can_replace(held, wanted) || !may_use(held) {
                continue;
            }
            let part = overlap(left, &missing);
            if let (Some(rest), Some(still_missing)) =
                (left.checked_sub(&part), missing.checked_sub(&part))
                && !part.is_empty()
            {
                *left = rest;
                missing = still_missing;
                parts.push(held.with_amount(&part));
            }
        }
        Taken { parts, missing: wanted.with_amount(&missing) }
    }

    /// Whether `part` could have been taken from another kind of resource that `may_use` accepts,
    /// and of which some is left.
    pub(super) fn has_alternative(
        &self,
        part: &Resource,
        may_use: impl Fn(&Resource) -> bool,
    ) -> bool {
        self.entries.iter().any(|(held, left)| {
            !left.is_empty() && can_replace(held, part) && !held.is_same_kind(part) && may_use(held)
        })
    }

    /// The resources that have not been taken.
    pub(super) fn into_resources(self) -> Vec<Resource> {
        let entries = self.entries.into_iter().filter(|(_, left)| !left.is_empty());
        entries.map(|(resource, left)| resource.with_amount(&left)).collect()
    }
}

/// Returns `total` less `resources`. What `total` does not have is ignored.
pub(super) fn subtract(total: &Resources, resources: &Resources) -> Resources {
    let mut pool = Pool::of(total);
    for resource in resources.resources() {
        pool.take(resource, |held| held.is_same_kind(resource));
    }
    pool.into_resources().iter().collect()
}

/// Whether two resources differ at most in their amount, reservation and disk.
fn can_replace(one: &Resource, other: &Resource) -> bool {
    one.name == other.name && one.revocable == other.revocable
}

fn amount(resource: &Resource) -> Amount {
    resource.amount().unwrap_or(Amount::Scalar(Scalar::ZERO))
}

/// The part of `wanted` that `held` has.
fn overlap(held: &Amount, wanted: &Amount) -> Amount {
    match (held, wanted) {
        (Amount::Ranges(held), Amount::Ranges(wanted)) => Amount::Ranges(held.intersection(wanted)),
        (Amount::Set(held), Amount::Set(wanted)) => Amount::Set(held & wanted),
        _ => Amount::Scalar(held.scalar().min(wanted.scalar())),
    }
}
