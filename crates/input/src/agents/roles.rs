//! Working out which reservations are in use, from a list that gives only amounts and tasks' roles.

use std::collections::BTreeMap;

use haggle_mesos::Resources;
use haggle_mesos::proto::Resource;

use super::pool::Pool;

/// What is in use on one agent, without its reservations, by the role that uses it.
#[derive(Default)]
pub(super) struct Usage {
    by_role: BTreeMap<String, Resources>,
    unknown_role: Resources,
}

/// The part of an agent's resources that is in use.
pub(super) struct Assignment {
    pub(super) used: Resources,
    /// Whether other reservations would fit the amounts as well.
    pub(super) is_guess: bool,
}

impl Usage {
    pub(super) fn add(&mut self, role: Option<&str>, resources: &Resources) {
        let bag = match role {
            Some(role) => self.by_role.entry(role.to_owned()).or_default(),
            None => &mut self.unknown_role,
        };
        bag.extend(resources.resources());
    }

    /// The same, made to add up to the master's own `sum`. The tasks that a master lists can come to
    /// more, while it authorizes some, or to less, if its ACLs hide some.
    pub(super) fn adjusted_to(self, sum: &Resources) -> Self {
        let mut rest = Pool::of(sum);
        let mut by_role = BTreeMap::<String, Resources>::new();
        for (role, resources) in self.by_role {
            let counted = by_role.entry(role).or_default();
            for resource in resources.resources() {
                counted.extend(&rest.take(resource, |_| true).parts);
            }
        }
        Self { by_role, unknown_role: rest.into_resources().iter().collect() }
    }

    /// Finds it in the agent's `total`. A role uses only what is open to it, and is taken to use
    /// unreserved resources wherever it could.
    pub(super) fn assign(self, total: &Resources) -> Assignment {
        let Self { by_role, mut unknown_role } = self;
        let mut free = Pool::of(total);
        let mut parts: Vec<(Option<&str>, Resource)> = Vec::new();

        // Reservations go first, which leaves the unreserved resources to those who have no choice.
        for (role, resources) in &by_role {
            for resource in resources.resources() {
                let taken = free.take(resource, |held| held.is_open_to(role));
                parts.extend(taken.parts.into_iter().map(|part| (Some(role.as_str()), part)));
                unknown_role.add(&taken.missing);
            }
        }
        for resource in unknown_role.resources() {
            parts.extend(free.take(resource, |_| true).parts.into_iter().map(|part| (None, part)));
        }

        // A port or an item of a set has only one reservation, so only scalars can be in doubt.
        let is_guess = parts.iter().any(|(role, part)| {
            let may_use = |held: &Resource| role.is_none_or(|role| held.is_open_to(role));
            part.scalar.is_some() && free.has_alternative(part, may_use)
        });

        let mut used = Resources::default();
        for (_, part) in parts {
            if part.is_reserved() {
                let moved = free.take(&part, |held| !held.is_reserved());
                used.extend(&moved.parts);
                used.add(&moved.missing);
            } else {
                used.add(&part);
            }
        }
        Assignment { used, is_guess }
    }
}
