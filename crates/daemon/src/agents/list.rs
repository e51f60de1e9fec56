//! One list of agents from the master, in the forms that the API, the explanations and the policies need.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use haggle_api::{AgentState, AgentView, RoleShare};
use haggle_client::http::Url;
use haggle_input::agents::Inventory;
use haggle_mesos::proto::resource::AllocationInfo;
use haggle_mesos::proto::{AgentId, Offer, Resource};
use haggle_mesos::{Agent, Attribute, Resources};
use haggle_model::{AgentTotals, Timestamp, Usage};
use haggle_resources::{Amount, Scalar};

/// The agents as the master listed them.
pub struct AgentList {
    /// When the master was asked for the list.
    pub requested_at: Timestamp,
    /// The agents as far as the master knows them, sorted by hostname.
    pub(super) views: Vec<AgentView>,
    /// The agents that earlier lists had and this one lacks, each after the time when it was first missed.
    pub(super) lost: Vec<(Timestamp, AgentView)>,
    /// What the active agents have together, without revocable resources.
    pub capacity: Usage,
    /// The agents that the master makes offers of, each as an offer of all its resources.
    pub(crate) active: Arc<[Offer]>,
    pub(crate) totals: AgentTotals,
    agents: HashMap<AgentId, ListedAgent>,
    /// The agents that are drained, deactivated or disconnected, sorted by hostname.
    inactive: Vec<Arc<Agent>>,
}

struct ListedAgent {
    active: bool,
    /// Where the agent serves its files, if the list says.
    url: Option<Url>,
    /// Each kind of resource that the agent has, at the amount that is not in use, which may be zero.
    /// `None` if the list does not say exactly what is in use.
    free: Option<Vec<Resource>>,
}

/// How much an agent has of one scalar resource for one role.
#[derive(Default)]
struct Totals {
    total: Scalar,
    used: Scalar,
}

impl AgentList {
    /// `is_tls` is whether the master speaks TLS, and so its agents too.
    pub(super) fn new(
        requested_at: Timestamp,
        mut inventories: Vec<Inventory>,
        is_tls: bool,
    ) -> Self {
        // Shorter names go first, so that `node9` comes before `node10`.
        inventories.sort_by_cached_key(|inventory| {
            let hostname = &inventory.agent.hostname;
            (hostname.len(), hostname.clone())
        });
        let views = inventories.iter().map(agent_view).collect();

        let active = inventories.iter().filter(|inventory| inventory.active);
        let scalars = active.clone().flat_map(|inventory| regular_scalars(&inventory.total));
        let capacity = scalars.map(|(resource, amount)| (&*resource.name, amount)).collect();
        let active = active.map(Inventory::whole_offer).collect();

        let mut agents = HashMap::with_capacity(inventories.len());
        let mut inactive = Vec::new();
        let mut totals = AgentTotals::default();
        for inventory in inventories {
            totals.insert(inventory.agent.agent_id.clone(), inventory.total.resources());
            let free = inventory.is_exact().then(|| unused(&inventory.total, &inventory.used));
            let url = agent_url(&inventory, is_tls);
            let Inventory { agent, active, .. } = inventory;
            agents.insert(agent.agent_id.clone(), ListedAgent { active, url, free });
            if !active {
                totals.inactive.insert(agent.agent_id.clone());
                inactive.push(Arc::new(Agent {
                    id: agent.agent_id,
                    hostname: agent.hostname,
                    ..Agent::default()
                }));
            }
        }
        Self { requested_at, views, lost: Vec::new(), capacity, active, totals, agents, inactive }
    }

    /// The resources of `agent` that are not in use, if the list says exactly.
    pub fn free(&self, agent: &AgentId) -> Option<&[Resource]> {
        self.agents.get(agent)?.free.as_deref()
    }

    /// What each active agent has free for `role`, as the offer that it could make. An agent of which the list does not
    /// say exactly what is in use counts as empty.
    pub fn free_offers(&self, role: &str) -> Vec<haggle_mesos::Offer> {
        let offer = |whole: &Offer| {
            let free = self.free(&whole.agent_id).unwrap_or(&whole.resources);
            let usable = free.iter().filter(|resource| {
                resource.is_open_to(role)
                    && resource.amount().is_ok_and(|amount| !amount.is_empty())
            });
            let offer = Offer {
                resources: usable.cloned().collect(),
                allocation_info: Some(AllocationInfo { role: Some(role.into()) }),
                ..whole.clone()
            };
            offer.try_into().ok()
        };
        self.active.iter().filter_map(offer).collect()
    }

    /// Where `agent` serves its files, if it is listed.
    pub(super) fn url(&self, agent: &AgentId) -> Option<&Url> {
        self.agents.get(agent)?.url.as_ref()
    }

    /// Whether `agent` has left service since it made an offer at `offered_at`: this list is newer than
    /// the offer, and has the agent as inactive or not at all.
    pub fn has_left_service(&self, agent: &AgentId, offered_at: Timestamp) -> bool {
        self.requested_at >= offered_at && self.agents.get(agent).is_none_or(|agent| !agent.active)
    }

    /// The agents that are listed as inactive, except those that are known to be `in_service` again.
    pub fn inactive_except(&self, in_service: &HashSet<&AgentId>) -> Vec<Arc<Agent>> {
        self.inactive.iter().filter(|agent| !in_service.contains(&agent.id)).cloned().collect()
    }
}

/// Each resource of `total`, less what is `used` of it. A shared volume that is in use is still free
/// for other tasks.
fn unused(total: &Resources, used: &Resources) -> Vec<Resource> {
    let mut free = total.resources().to_vec();
    for resource in free.iter_mut().filter(|resource| resource.shared.is_none()) {
        if let Some(used) = used.resources().iter().find(|used| used.is_same_kind(resource))
            && let (Ok(total), Ok(used)) = (resource.amount(), used.amount())
        {
            *resource = resource.with_amount(&total.saturating_sub(&used));
        }
    }
    free
}

/// The URL of an agent's HTTP API. That has the address which the agent registered with, since its hostname need not
/// resolve. A certificate names the hostname, though.
fn agent_url(inventory: &Inventory, is_tls: bool) -> Option<Url> {
    let address = inventory.address.as_deref()?;
    let (_, port) = address.rsplit_once(':')?;
    let text = if is_tls {
        format!("https://{}:{port}", inventory.agent.hostname)
    } else {
        format!("http://{address}")
    };
    Url::parse(&text, 0).ok()
}

fn agent_view(inventory: &Inventory) -> AgentView {
    let agent = &inventory.agent;
    AgentView {
        id: agent.agent_id.to_string(),
        hostname: agent.hostname.to_string(),
        active: inventory.active,
        state: if inventory.active { AgentState::Active } else { AgentState::Inactive },
        cordon: None,
        tasks: 0,
        attributes: Attribute::by_name(&agent.attributes),
        resources: role_shares(inventory),
    }
}

/// An agent's scalar resources by name, each divided by the role that it is reserved for.
fn role_shares(inventory: &Inventory) -> BTreeMap<String, Vec<RoleShare>> {
    let mut by_name_and_role = BTreeMap::<(&str, &str), Totals>::new();
    for (resource, amount) in regular_scalars(&inventory.total) {
        let key = (&*resource.name, resource.reserved_role());
        by_name_and_role.entry(key).or_default().total += amount;
    }
    for (resource, amount) in regular_scalars(&inventory.used) {
        let key = (&*resource.name, resource.reserved_role());
        by_name_and_role.entry(key).or_default().used += amount;
    }

    let mut shares = BTreeMap::<String, Vec<RoleShare>>::new();
    for ((name, role), Totals { total, used }) in by_name_and_role {
        let share = RoleShare { role: role.to_owned(), total, used: used.min(total) };
        shares.entry(name.to_owned()).or_default().push(share);
    }
    shares
}

/// The scalar resources that are not revocable, each with its amount.
fn regular_scalars(resources: &Resources) -> impl Iterator<Item = (&Resource, Scalar)> {
    resources.resources().iter().filter_map(|resource| match resource.amount() {
        Ok(Amount::Scalar(amount)) if resource.revocable.is_none() => Some((resource, amount)),
        _ => None,
    })
}
