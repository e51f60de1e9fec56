//! The part of the gateway that outlives the process, and the changes to it.

use std::collections::BTreeMap;

use haggle_mesos::proto::FrameworkId;

use super::registration::Registration;
use super::usage::{Allocation, Allocations};

/// The frameworks behind the gateway: how each subscribed, and what it is running.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewayState {
    /// The frameworks, by id.
    pub frameworks: BTreeMap<FrameworkId, (Registration, Allocations)>,
}

/// One change to a [`GatewayState`].
#[derive(Clone, Debug, PartialEq)]
pub enum GatewayChange {
    /// How a framework subscribed, or `None` if it is gone.
    Registration(FrameworkId, Option<Box<Registration>>),
    /// The framework's task or executor with this number, or `None` if that is gone.
    Allocation(FrameworkId, u64, Option<Allocation>),
}

impl GatewayState {
    /// Applies `change`. An allocation must come after its framework's registration. If it does
    /// not, nothing changes and this returns false.
    #[must_use]
    pub fn apply(&mut self, change: GatewayChange) -> bool {
        match change {
            GatewayChange::Registration(id, registration) => {
                let allocations = self.frameworks.remove(&id).map(|(_, allocations)| allocations);
                if let Some(registration) = registration {
                    self.frameworks.insert(id, (*registration, allocations.unwrap_or_default()));
                }
            }
            GatewayChange::Allocation(id, number, allocation) => {
                let Some((_, allocations)) = self.frameworks.get_mut(&id) else { return false };
                match allocation {
                    Some(allocation) => allocations.insert(number, allocation),
                    None => allocations.remove(&number),
                };
            }
        }
        true
    }
}
