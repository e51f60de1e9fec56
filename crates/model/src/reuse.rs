//! Who can use a task's resources once the task has ended.

use std::sync::Arc;

use haggle_mesos::proto::Resource;

use crate::holding::TENANT_LABEL;

/// Who can use a task's resources once the task has ended. Preempting it helps nobody else.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reuse {
    /// The resources are not reserved.
    AnyRole,
    /// Some of the resources are reserved for this role.
    Role(Arc<str>),
    /// The task has a volume, a whole disk, a holding of its own or revocable resources. This also stands
    /// for a task whose resources are not on record.
    #[default]
    Nobody,
}

/// Whether any task in the right role can take any part of `resource`: it is not revocable, not a volume or a
/// whole disk, and not reserved for one instance.
pub fn is_interchangeable(resource: &Resource) -> bool {
    resource.revocable.is_none()
        && !resource.is_indivisible()
        && (!resource.is_reserved() || resource.label(TENANT_LABEL).is_none())
}

impl Reuse {
    /// Who can use `resources` after the task that has them.
    pub fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut reuse = Self::AnyRole;
        for resource in resources {
            if !is_interchangeable(resource) {
                return Self::Nobody;
            }
            if !resource.is_reserved() {
                continue;
            }
            // The roles of one task's resources lie on one path of Mesos' tree, and the longest is the narrowest.
            let role = resource.reserved_role();
            if !matches!(&reuse, Self::Role(known) if known.len() >= role.len()) {
                reuse = Self::Role(role.into());
            }
        }
        reuse
    }

    /// Whether a task in `role` can use the resources. Mesos offers a role what is reserved for its ancestors.
    pub fn is_open_to(&self, role: &str) -> bool {
        match self {
            Self::AnyRole => true,
            Self::Role(own) => role
                .strip_prefix(&**own)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
            Self::Nobody => false,
        }
    }
}
