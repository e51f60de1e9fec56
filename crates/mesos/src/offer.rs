use std::sync::Arc;

use haggle_resources::{Remainder, Slice};

use serde::{Deserialize, Serialize};

use crate::Agent;
use crate::proto::domain_info::{FaultDomain, fault_domain};
use crate::proto::{self, OfferId, Resource};

/// An offer in which every resource has an amount and every attribute a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "proto::Offer", into = "proto::Offer")]
pub struct Offer {
    id: OfferId,
    role: Option<String>,
    agent: Arc<Agent>,
    resources: Vec<Resource>,
    amounts: Remainder,
}

/// An offer that no real master would make.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offer `{id}`: {cause}")]
pub struct UnusableOffer {
    /// The offer's id, by which it can still be declined.
    pub id: OfferId,
    /// What is wrong, and with which part.
    pub cause: String,
}

impl Offer {
    /// Checks `offer` as converting it would, without taking it apart.
    pub fn check(offer: &proto::Offer) -> Result<(), UnusableOffer> {
        check(offer).map(drop).map_err(|cause| UnusableOffer { id: offer.id.clone(), cause })
    }

    /// Its id.
    pub fn id(&self) -> &OfferId {
        &self.id
    }

    /// The role that it is allocated to, which only a file of offers may leave unsaid.
    pub fn role(&self) -> Option<&str> {
        self.role.as_deref()
    }

    /// The agent that it comes from.
    pub fn agent(&self) -> &Arc<Agent> {
        &self.agent
    }

    /// Its resources, as the master wrote them.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// The amount of each resource, before anything is taken.
    pub fn amounts(&self) -> &Remainder {
        &self.amounts
    }

    /// The same with every resource [refined](Resource::refined).
    pub fn refined(&self) -> Self {
        Self { resources: self.resources.iter().map(Resource::refined).collect(), ..self.clone() }
    }

    /// The same with only what is `left` of each resource.
    pub fn reduced(&self, left: &Remainder) -> Self {
        let kept =
            || self.resources.iter().zip(left.amounts()).filter(|(_, amount)| !amount.is_empty());
        let resources = kept().map(|(resource, amount)| resource.with_amount(amount)).collect();
        Self { resources, amounts: kept().map(|it| it.1.clone()).collect(), ..self.clone() }
    }

    /// The offered resource that `slice` names, changed in nothing but its amount.
    pub fn resource(&self, slice: &Slice) -> Option<Resource> {
        Some(self.resources.get(slice.index)?.with_amount(&slice.amount))
    }
}

impl TryFrom<proto::Offer> for Offer {
    type Error = UnusableOffer;

    fn try_from(offer: proto::Offer) -> Result<Self, UnusableOffer> {
        let (role, amounts) = match check(&offer) {
            Ok(checked) => checked,
            Err(cause) => return Err(UnusableOffer { id: offer.id, cause }),
        };
        let domain = offer.domain.and_then(|domain| domain.fault_domain);
        let (region, zone) = domain.map(|domain| (domain.region.name, domain.zone.name)).unzip();
        let agent = Agent {
            id: offer.agent_id,
            hostname: offer.hostname,
            url: offer.url,
            region,
            zone,
            attributes: offer.attributes,
            unavailability: offer.unavailability,
        };
        Ok(Self { id: offer.id, role, agent: Arc::new(agent), resources: offer.resources, amounts })
    }
}

impl From<Offer> for proto::Offer {
    fn from(offer: Offer) -> Self {
        let Agent { id, hostname, url, region, zone, attributes, unavailability } =
            Arc::unwrap_or_clone(offer.agent);
        let domain = region.zip(zone).map(|(region, zone)| FaultDomain {
            region: fault_domain::RegionInfo { name: region },
            zone: fault_domain::ZoneInfo { name: zone },
        });
        Self {
            id: offer.id,
            agent_id: id,
            hostname,
            url,
            attributes,
            unavailability,
            resources: offer.resources,
            allocation_info: offer
                .role
                .map(|role| proto::resource::AllocationInfo { role: Some(role) }),
            domain: domain.map(|it| proto::DomainInfo { fault_domain: Some(it) }),
            ..Self::default()
        }
    }
}

fn check(offer: &proto::Offer) -> Result<(Option<String>, Remainder), String> {
    if offer.id.value.is_empty() || offer.agent_id.value.is_empty() {
        return Err("its `id` or `agent_id` is empty".to_owned());
    }
    if let Some(attribute) = offer.attributes.iter().find(|attribute| attribute.value().is_none()) {
        return Err(format!("attribute `{}`: its `type` does not match its value", attribute.name));
    }
    let allocations = offer.resources.iter().map(|resource| &resource.allocation_info);
    let mut roles = allocations.chain([&offer.allocation_info]).flatten().flat_map(|a| &a.role);
    let role = roles.next();
    if let (Some(role), Some(other)) = (role, roles.find(|&other| Some(other) != role)) {
        return Err(format!("it is allocated to both `{role}` and `{other}`"));
    }
    let amounts = offer.resources.iter().enumerate().map(|(index, resource)| {
        resource
            .amount()
            .map_err(|cause| format!("resources[{index}] (`{}`): {cause}", resource.name))
    });
    Ok((role.cloned(), amounts.collect::<Result<_, _>>()?))
}
