//! Reads a master's lists of agents, and works out what each agent has free.
//!
//! `operator` reads the operator API and `state` reads `/master/state` and its relatives. Both
//! produce an [`Inventory`] for each agent.

pub(crate) mod operator;
mod pool;
mod roles;
pub(crate) mod state;
mod summary;

use std::collections::BTreeSet;

use haggle_mesos::proto::{DomainInfo, Offer, Resource, TaskState};
use haggle_mesos::{Attribute, Resources};

use self::pool::Pool;

/// An agent, with its total resources and those that are in use.
pub struct Inventory {
    /// The agent's id, hostname, attributes and domain, as an offer with no resources.
    pub agent: Offer,
    /// Whether the master offers the agent: it is connected, and neither deactivated nor drained.
    pub active: bool,
    /// All of the agent's resources.
    pub total: Resources,
    /// The resources that tasks and executors use.
    pub used: Resources,
    /// The IP address and the port that the agent registered with, if the list has them.
    pub address: Option<String>,
    /// Why `used` may be wrong, unless it is exact.
    pub(crate) gap: Option<Gap>,
}

/// Information about an agent's usage that a list of agents leaves out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    /// The list says nothing about what is in use.
    Usage,
    /// The list has what tasks use, but not what their executors use.
    Executors,
    /// The list does not say whether tasks use reserved or unreserved resources, and they could use
    /// either.
    Reservations,
}

impl Inventory {
    /// The agent that `offer` comes from, as if it had only the offer's resources.
    pub(crate) fn of_offer(offer: &Offer) -> Self {
        let mut inventory = Self {
            agent: Offer { resources: Vec::new(), allocation_info: None, ..offer.clone() },
            active: true,
            total: Resources::default(),
            used: Resources::default(),
            address: None,
            gap: None,
        };
        inventory.add_offer(offer);
        inventory
    }

    /// Adds the resources of `offer` to the agent's.
    pub(crate) fn add_offer(&mut self, offer: &Offer) {
        for resource in &offer.resources {
            self.total.add(&resource.canonical());
        }
    }

    /// The IP address that the agent registered with, if the list has it.
    pub(crate) fn ip(&self) -> Option<&str> {
        let (ip, _port) = self.address.as_ref()?.rsplit_once(':')?;
        Some(ip)
    }

    /// Whether the list says exactly what is in use.
    pub fn is_exact(&self) -> bool {
        self.gap.is_none()
    }

    /// Builds an offer of all the agent's resources, as if none were in use.
    pub fn whole_offer(&self) -> Offer {
        Offer { resources: self.total.resources().to_vec(), ..self.agent.clone() }
    }

    /// Builds an offer of the agent's [free](Self::free) resources that are unreserved, or reserved for
    /// one of `roles`.
    pub fn offer(self, roles: &BTreeSet<&str>) -> Offer {
        let mut resources = self.free();
        resources.retain(|resource| {
            !resource.is_reserved() || roles.iter().any(|role| resource.is_open_to(role))
        });
        resources.sort_by_cached_key(|resource| {
            (resource.name.clone(), resource.reservations.len(), resource.to_string())
        });
        Offer { resources, ..self.agent }
    }

    /// The resources that are not in use. Those that the master has on offer to some framework are free.
    pub fn free(&self) -> Vec<Resource> {
        let mut free = Pool::of(&self.total);
        for used in self.used.resources() {
            // A shared volume that is in use is still available to other tasks.
            if used.shared.is_some() {
                continue;
            }
            if self.total.has_kind(used) {
                free.take(used, |held| held.is_same_kind(used));
                continue;
            }
            // The agent's total does not show this volume or reservation, but includes its amount in
            // a plainer resource: one without the volume, or else an unreserved one.
            let taken = free.take(used, |held| {
                held.volume_id().is_none() && held.reserved_role() == used.reserved_role()
            });
            free.take(&taken.missing, |held| !held.is_reserved());
        }
        free.into_resources()
    }
}

impl Gap {
    /// The warning about this gap, which names the `hostname` of an agent that has it.
    pub(crate) fn warning(self, hostname: &str) -> String {
        match self {
            Self::Usage => format!(
                "this list does not say what is in use, as on `{hostname}`, so everything is \
                 taken to be free; the master's /master/state.json does"
            ),
            Self::Executors => format!(
                "this list does not say what executors use, as on `{hostname}`, so more or less \
                 may be free than is shown"
            ),
            Self::Reservations => format!(
                "this list does not say whether reserved resources are in use, as on \
                 `{hostname}`, so unreserved ones are taken to be; /master/slaves and GET_AGENTS \
                 are exact"
            ),
        }
    }
}

/// Whether the master counts a task in this state against its agent.
fn holds_resources(state: TaskState) -> bool {
    use TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};
    matches!(state, TaskStaging | TaskStarting | TaskRunning | TaskKilling)
}

/// An offer of no resources from the agent `id`. The agent's id is also the offer's.
fn empty_offer(
    id: &str,
    hostname: &str,
    attributes: Vec<Attribute>,
    domain: Option<DomainInfo>,
) -> Offer {
    Offer {
        id: id.into(),
        agent_id: id.into(),
        hostname: hostname.into(),
        attributes,
        domain: domain.map(Box::new),
        ..Offer::default()
    }
}

/// Adds resources up as a master does. Fails if one of them has an invalid amount.
fn sum<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> anyhow::Result<Resources> {
    let mut total = Resources::default();
    for resource in resources {
        if let Err(error) = resource.amount() {
            anyhow::bail!("`{}`: {error}", haggle_model::text::one_line(&resource.name, 80));
        }
        total.add(&resource.canonical());
    }
    Ok(total)
}

/// Names an agent in an error.
fn error_context(hostname: &str) -> String {
    format!("agent `{}`", haggle_model::text::one_line(hostname, 100))
}
