//! Subtraction of resources that stops at zero. A master can list more in use than an agent has.

use haggle_mesos::Resources;
use haggle_mesos::proto::Resource;
use haggle_resources::{Amount, Scalar};

/// Resources to take from, the most refined reservations first.
pub(super) struct Pool(Vec<(Resource, Amount)>);

/// The result of [`Pool::take`].
pub(super) struct Taken {
    /// What the pool gave, each part of the kind that it had there.
    pub(super) parts: Vec<Resource>,
    /// The wanted resource, with the amount that the pool could not give.
    pub(super) missing: Resource,
}

impl Pool {
    pub(super) fn of(bag: &Resources) -> Self {
        let mut entries: Vec<_> =
            bag.resources().iter().map(|it| (it.clone(), amount(it))).collect();
        entries.sort_by_key(|(it, _)| (!it.is_reserved(), usize::MAX - it.reserved_role().len()));
        Self(entries)
    }

    /// Takes as much as it can of `wanted` from those resources of its name that `may_use` accepts.
    pub(super) fn take(&mut self, wanted: &Resource, may_use: impl Fn(&Resource) -> bool) -> Taken {
        let mut missing = amount(wanted);
        let mut parts = Vec::new();
        for (held, left) in &mut self.0 {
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

    /// Whether some of another kind than `part` is left that `may_use` accepts in its place.
    pub(super) fn has_alternative(
        &self,
        part: &Resource,
        may_use: impl Fn(&Resource) -> bool,
    ) -> bool {
        self.0.iter().any(|(held, left)| {
            !left.is_empty() && can_replace(held, part) && !held.is_same_kind(part) && may_use(held)
        })
    }

    /// What is left.
    pub(super) fn into_resources(self) -> Vec<Resource> {
        let entries = self.0.into_iter().filter(|(_, left)| !left.is_empty());
        entries.map(|(resource, left)| resource.with_amount(&left)).collect()
    }
}

/// What is left of `bag` after as much of `resources` as it has.
pub(super) fn subtract(bag: &Resources, resources: &Resources) -> Resources {
    let mut pool = Pool::of(bag);
    for resource in resources.resources() {
        pool.take(resource, |held| held.is_same_kind(resource));
    }
    pool.into_resources().iter().collect()
}

fn can_replace(one: &Resource, other: &Resource) -> bool {
    one.name == other.name && one.revocable == other.revocable
}

fn amount(resource: &Resource) -> Amount {
    resource.amount().unwrap_or(Amount::Scalar(Scalar::ZERO))
}

/// As much of `wanted` as `held` has.
fn overlap(held: &Amount, wanted: &Amount) -> Amount {
    match (held, wanted) {
        (Amount::Ranges(held), Amount::Ranges(wanted)) => Amount::Ranges(held.intersection(wanted)),
        (Amount::Set(held), Amount::Set(wanted)) => Amount::Set(held & wanted),
        _ => Amount::Scalar(held.scalar().min(wanted.scalar())),
    }
}
