//! Infers which reservations are in use, from a list that gives only amounts and the tasks' roles.

use std::collections::BTreeMap;

use haggle_mesos::Resources;
use haggle_mesos::proto::Resource;

use super::pool::Pool;

/// The amounts in use on one agent, by the role that uses them. They carry no reservations.
#[derive(Default)]
pub(super) struct Usage {
    by_role: BTreeMap<String, Resources>,
    unknown_role: Resources,
}

/// The result of [`Usage::assign`].
pub(super) struct Assignment {
    /// The agent's resources that are in use, with their reservations.
    pub(super) used: Resources,
    /// Whether other reservations would fit the amounts as well.
    pub(super) is_guess: bool,
}

impl Usage {
    /// Counts `resources` as used by `role`, or by an unknown role.
    pub(super) fn add(&mut self, role: Option<&str>, resources: &Resources) {
        let used = match role {
            Some(role) => self.by_role.entry(role.to_owned()).or_default(),
            None => &mut self.unknown_role,
        };
        used.extend(resources.resources());
    }

    /// Adjusts the usage so that it adds up to the master's own `sum`. The tasks that a master lists
    /// can add up to more, while it is authorizing some, or to less, if its ACLs hide some.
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

    /// Decides which of the agent's `total` resources are the ones in use. A role can use only
    /// unreserved resources and its own reservations, and is assumed to use unreserved ones wherever
    /// it could.
    pub(super) fn assign(self, total: &Resources) -> Assignment {
        let Self { by_role, mut unknown_role } = self;
        let mut free = Pool::of(total);
        let mut parts: Vec<(Option<&str>, Resource)> = Vec::new();

        // Each role takes its reservations first, which leaves the unreserved resources for the
        // roles that have no reservation.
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

        // Move usage from reservations onto whatever unreserved resources are still free.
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
