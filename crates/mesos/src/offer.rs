use std::sync::{Arc, OnceLock};

use haggle_resources::{Amount, Remainder, Scalar, Slice};
use serde::{Deserialize, Serialize};

use crate::proto::domain_info::{FaultDomain, fault_domain};
use crate::proto::{
    OfferId, Resource, {self},
};
use crate::{Agent, Text};

/// An offer in which every resource has an amount and every attribute a value. It is cheap to copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "proto::Offer", into = "proto::Offer")]
pub struct Offer {
    // A round goes over its offers several times, and most often needs only these.
    id: OfferId,
    agent: Arc<Agent>,
    totals: Totals,
    plain: bool,
    inner: Arc<OfferInner>,
}

#[derive(Clone, Debug)]
struct OfferInner {
    role: Option<Text>,
    resources: Vec<Resource>,
    /// Most offers are turned down without anyone looking at these.
    amounts: OnceLock<Remainder>,
}

impl OfferInner {
    fn new(role: Option<Text>, resources: Vec<Resource>) -> Arc<Self> {
        Arc::new(Self { role, resources, amounts: OnceLock::new() })
    }
}

/// How much there is of the four scalars that nearly every task is measured in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals([Scalar; 4]);

impl Totals {
    /// Counts `amount`, and says whether its name is one of the four.
    pub fn add(&mut self, name: &str, amount: Scalar) -> bool {
        self.slot(name).map(|total| *total += amount).is_some()
    }

    /// The total with this name, if it is one of the four.
    pub fn get(mut self, name: &str) -> Option<Scalar> {
        self.slot(name).copied()
    }

    /// Whether there is at least `other` of each.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        // Without a branch for each, which would be a guess.
        self.0.iter().zip(&other.0).fold(true, |all, (own, other)| all & (own >= other))
    }

    /// Those of `resources`, each at the amount in the same position.
    pub fn of(resources: &[Resource], amounts: &Remainder) -> Self {
        let mut totals = Self::default();
        resources
            .iter()
            .zip(amounts.amounts())
            .for_each(|(it, amount)| _ = totals.add(&it.name, amount.scalar()));
        totals
    }

    fn slot(&mut self, name: &str) -> Option<&mut Scalar> {
        let [cpus, mem, disk, gpus] = &mut self.0;
        match name {
            "cpus" => Some(cpus),
            "mem" => Some(mem),
            "disk" => Some(disk),
            "gpus" => Some(gpus),
            _ => None,
        }
    }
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
    #[inline]
    pub fn id(&self) -> &OfferId {
        &self.id
    }

    /// The role that it is allocated to, which only a file of offers may leave unsaid.
    #[inline]
    pub fn role(&self) -> Option<&str> {
        self.inner.role.as_deref()
    }

    /// The agent that it comes from.
    #[inline]
    pub fn agent(&self) -> &Arc<Agent> {
        &self.agent
    }

    /// Its resources, as the master wrote them.
    #[inline]
    pub fn resources(&self) -> &[Resource] {
        &self.inner.resources
    }

    /// The amount of each resource, before anything is taken.
    pub fn amounts(&self) -> &Remainder {
        let amount = |it: &Resource| it.amount().unwrap_or(Amount::Scalar(Scalar::ZERO));
        self.inner.amounts.get_or_init(|| self.inner.resources.iter().map(amount).collect())
    }

    /// All that it has of the commonest scalars, of whatever kind.
    #[inline]
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Whether any task in its role may take any part of it: nothing is revocable, a special disk, or
    /// labelled. Its [totals](Self::totals) then tell exactly what fits.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.plain
    }

    /// The same with every resource [refined](Resource::refined).
    pub fn refined(&self) -> Self {
        self.with(self.inner.resources.iter().map(Resource::refined).collect(), self.totals)
    }

    /// The same with only what is `left` of each resource.
    pub fn reduced(&self, left: &Remainder) -> Self {
        let kept = self
            .inner
            .resources
            .iter()
            .zip(left.amounts())
            .filter(|(_, amount)| !amount.is_empty());
        let resources = Vec::from_iter(kept.map(|(resource, amount)| resource.with_amount(amount)));
        self.with(resources, Totals::of(&self.inner.resources, left))
    }

    /// The offered resource that `slice` names, changed in nothing but its amount.
    pub fn resource(&self, slice: &Slice) -> Option<Resource> {
        Some(self.inner.resources.get(slice.index)?.with_amount(&slice.amount))
    }

    fn with(&self, resources: Vec<Resource>, totals: Totals) -> Self {
        Self { totals, inner: OfferInner::new(self.inner.role.clone(), resources), ..self.clone() }
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.inner.role, &self.agent, &self.inner.resources)
            == (&other.id, &other.inner.role, &other.agent, &other.inner.resources)
    }
}

impl TryFrom<proto::Offer> for Offer {
    type Error = UnusableOffer;

    #[inline]
    fn try_from(offer: proto::Offer) -> Result<Self, UnusableOffer> {
        let (role, totals) = match check(&offer) {
            Ok((role, totals)) => (role.cloned(), totals),
            Err(cause) => return Err(UnusableOffer { id: offer.id, cause }),
        };
        let is_plain = |it: &Resource| {
            (it.revocable.is_none() && it.disk.is_none() && it.shared.is_none())
                && (!it.is_reserved()
                    || it.reservation_stack().all(|level| level.labels.is_empty())
                        && it.is_open_to(role.as_deref().unwrap_or("*")))
        };
        let plain = offer.resources.iter().all(is_plain);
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
        let (agent, inner) = (Arc::new(agent), OfferInner::new(role, offer.resources));
        Ok(Self { id: offer.id, agent, totals, plain, inner })
    }
}

impl From<Offer> for proto::Offer {
    fn from(offer: Offer) -> Self {
        let OfferInner { role, resources, .. } = Arc::unwrap_or_clone(offer.inner);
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
            resources,
            allocation_info: role.map(|role| proto::resource::AllocationInfo { role: Some(role) }),
            domain: domain.map(|it| Box::new(proto::DomainInfo { fault_domain: Some(it) })),
            ..Self::default()
        }
    }
}

/// Gives its role and its totals.
fn check(offer: &proto::Offer) -> Result<(Option<&Text>, Totals), String> {
    if offer.id.value.is_empty() || offer.agent_id.value.is_empty() {
        return Err("its `id` or `agent_id` is empty".to_owned());
    }
    if let Some(attribute) = offer.attributes.iter().find(|attribute| attribute.value().is_none()) {
        return Err(format!("attribute `{}`: its `type` does not match its value", attribute.name));
    }
    let mut role = offer.allocation_info.as_ref().and_then(|it| it.role.as_ref());
    let mut totals = Totals::default();
    for (index, resource) in offer.resources.iter().enumerate() {
        let own = resource.allocation_info.as_ref().and_then(|it| it.role.as_ref());
        if let Some((role, other)) = role.zip(own).filter(|(role, other)| role != other) {
            return Err(format!("it is allocated to both `{other}` and `{role}`"));
        }
        role = role.or(own);
        let scalar = resource.scalar_amount();
        totals.add(
            &resource.name,
            scalar.map_err(|cause| format!("resources[{index}] (`{}`): {cause}", resource.name))?,
        );
    }
    Ok((role, totals))
}
