//! Agents as a master lists them, and what each has free.

pub(super) mod operator;
mod pool;
mod roles;
pub(super) mod state;
mod summary;

use std::collections::BTreeSet;

use haggle_mesos::proto::{DomainInfo, Offer, Resource, TaskState};
use haggle_mesos::{Attribute, Resources};

use self::pool::Pool;

/// An agent, all that it has, and what of that is in use.
pub struct Inventory {
    /// The agent, as an offer of nothing.
    pub agent: Offer,
    /// Whether the master offers it: it is connected, and neither deactivated nor drained.
    pub active: bool,
    pub total: Resources,
    pub used: Resources,
    /// The IP address that it registered from, if the list has it.
    pub(super) ip: Option<String>,
    /// Why `used` may be wrong.
    pub(super) gap: Option<Gap>,
}

/// Something that a list leaves out about what an agent has in use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// Everything.
    Usage,
    /// What executors use, besides their tasks.
    Executors,
    /// Whether tasks use reserved or unreserved resources, where they could use either.
    Reservations,
}

impl Inventory {
    /// Whether the list says exactly what is in use.
    pub fn is_exact(&self) -> bool {
        self.gap.is_none()
    }

    /// All that is free, and unreserved or reserved for one of `roles`. What is on offer is free.
    pub fn offer(self, roles: &BTreeSet<&str>) -> Offer {
        let mut free = Pool::of(&self.total);
        // A shared volume that is in use is still there for others.
        for used in self.used.resources().iter().filter(|it| it.shared.is_none()) {
            if self.total.has_kind(used) {
                free.take(used, |held| held.is_same_kind(used));
                continue;
            }
            // The list does not show this disk or reservation, but does count it in a plainer form.
            let taken = free.take(used, |held| {
                held.volume_id().is_none() && held.reserved_role() == used.reserved_role()
            });
            free.take(&taken.missing, |held| !held.is_reserved());
        }
        let mut resources = free.into_resources();
        resources.retain(|it| !it.is_reserved() || roles.iter().any(|role| it.is_open_to(role)));
        resources.sort_by_cached_key(|it| (it.name.clone(), it.reservations.len(), it.to_string()));
        Offer { resources, ..self.agent }
    }
}

impl Gap {
    /// What to tell the user, with the `hostname` of an agent that it affects.
    pub(super) fn warning(self, hostname: &str) -> String {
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

/// Adds resources up as a master does. An amount that makes no sense is an error.
fn sum<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> anyhow::Result<Resources> {
    let mut bag = Resources::default();
    for resource in resources {
        if let Err(error) = resource.amount() {
            anyhow::bail!("`{}`: {error}", haggle_model::text::one_line(&resource.name, 80));
        }
        bag.add(&resource.canonical());
    }
    Ok(bag)
}

/// Names an agent in an error.
fn place(hostname: &str) -> String {
    format!("agent `{}`", haggle_model::text::one_line(hostname, 100))
}
