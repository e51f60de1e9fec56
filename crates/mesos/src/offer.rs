//! An offer that has been checked, laid out for a round to read quickly.

use std::sync::{Arc, OnceLock};

use haggle_resources::{Amount, Remainder, Scalar, Slice};
use serde::{Deserialize, Serialize};

use crate::proto::domain_info::{FaultDomain, fault_domain};
use crate::proto::{self, OfferId, Resource};
use crate::{Agent, Text, Totals};

/// An offer in which every resource has an amount and every attribute a value. It is cheap to copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "proto::Offer", into = "proto::Offer")]
pub struct Offer {
    // A round goes over its offers several times, so the fields that it reads most are inline.
    id: OfferId,
    agent: Arc<Agent>,
    totals: Totals,
    plain: bool,
    inner: Arc<OfferInner>,
}

/// The parts of an offer that a round reads less often.
#[derive(Clone, Debug)]
struct OfferInner {
    role: Option<Text>,
    resources: Vec<Resource>,
    /// The amount of each resource. It is computed on first use, which most declined offers never see.
    amounts: OnceLock<Remainder>,
}

impl OfferInner {
    #[inline]
    fn new(role: Option<Text>, resources: Vec<Resource>) -> Arc<Self> {
        Arc::new(Self { role, resources, amounts: OnceLock::new() })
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
    /// Makes the checks that [`Offer::try_from`] does, without consuming `offer`.
    pub fn check(offer: &proto::Offer) -> Result<(), UnusableOffer> {
        check(offer).map(drop).map_err(|cause| UnusableOffer { id: offer.id.clone(), cause })
    }

    /// An offer that no master has made, to try a task on. A resource with no amount counts as empty.
    pub fn hypothetical(agent: Arc<Agent>, role: &str, resources: Vec<Resource>) -> Self {
        let mut totals = Totals::default();
        for resource in &resources {
            totals.add(&resource.name, resource.scalar_amount().unwrap_or_default());
        }
        let plain = resources.iter().all(|resource| is_plain(resource, role));
        let id = OfferId { value: agent.id.value.clone() };
        Self { id, agent, totals, plain, inner: OfferInner::new(Some(role.into()), resources) }
    }

    /// The offer's id.
    #[inline]
    pub fn id(&self) -> &OfferId {
        &self.id
    }

    /// The role that the offer is allocated to. Only an offer from a file can have none.
    #[inline]
    pub fn role(&self) -> Option<&str> {
        self.inner.role.as_deref()
    }

    /// The agent that the offer comes from.
    #[inline]
    pub fn agent(&self) -> &Arc<Agent> {
        &self.agent
    }

    /// The offered resources, as the master wrote them.
    #[inline]
    pub fn resources(&self) -> &[Resource] {
        &self.inner.resources
    }

    /// The amount of each resource, before anything is taken.
    pub fn amounts(&self) -> &Remainder {
        // Every amount was checked when the offer was made.
        let amount =
            |resource: &Resource| resource.amount().unwrap_or(Amount::Scalar(Scalar::ZERO));
        self.inner.amounts.get_or_init(|| self.inner.resources.iter().map(amount).collect())
    }

    /// The sums of the commonest scalars, whatever their reservations or other properties.
    #[inline]
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Whether any task in the offer's role may take any part of it: nothing is revocable, a special
    /// disk, or reserved with labels. The [totals](Self::totals) then tell exactly what fits.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.plain
    }

    /// A copy with every resource in Mesos' [newer format](Resource::refined) of reservations.
    pub fn refined(&self) -> Self {
        self.with(self.inner.resources.iter().map(Resource::refined).collect(), self.totals)
    }

    /// A copy with only what is `left` of each resource.
    pub fn reduced(&self, left: &Remainder) -> Self {
        let kept = self
            .inner
            .resources
            .iter()
            .zip(left.amounts())
            .filter(|(_, amount)| !amount.is_empty());
        let resources = kept.map(|(resource, amount)| resource.with_amount(amount)).collect();
        self.with(resources, Totals::of(&self.inner.resources, left))
    }

    /// The offered resource that `slice` names, with the slice's amount.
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

    #[inline(always)]
    fn try_from(offer: proto::Offer) -> Result<Self, UnusableOffer> {
        let (role, totals) = match check(&offer) {
            Ok((role, totals)) => (role.cloned(), totals),
            Err(cause) => return Err(UnusableOffer { id: offer.id, cause }),
        };
        let allocated_to = role.as_deref().unwrap_or("*");
        let plain = offer.resources.iter().all(|resource| is_plain(resource, allocated_to));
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
        let inner = OfferInner::new(role, offer.resources);
        Ok(Self { id: offer.id, agent: Arc::new(agent), totals, plain, inner })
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
            domain: domain.map(|domain| Box::new(proto::DomainInfo { fault_domain: Some(domain) })),
            ..Self::default()
        }
    }
}

/// Checks `offer`, and returns the role that it is allocated to and its totals.
#[inline]
fn check(offer: &proto::Offer) -> Result<(Option<&Text>, Totals), String> {
    if offer.id.value.is_empty() || offer.agent_id.value.is_empty() {
        return Err("its `id` or `agent_id` is empty".to_owned());
    }
    if let Some(attribute) = offer.attributes.iter().find(|attribute| attribute.value().is_none()) {
        return Err(format!("attribute `{}`: its `type` does not match its value", attribute.name));
    }
    let mut role = offer.allocation_info.as_ref().and_then(|info| info.role.as_ref());
    let mut totals = Totals::default();
    for (index, resource) in offer.resources.iter().enumerate() {
        let own = resource.allocation_info.as_ref().and_then(|info| info.role.as_ref());
        if let (Some(role), Some(other)) = (role, own)
            && role != other
        {
            return Err(format!("it is allocated to both `{other}` and `{role}`"));
        }
        role = role.or(own);
        let scalar = resource
            .scalar_amount()
            .map_err(|cause| format!("resources[{index}] (`{}`): {cause}", resource.name))?;
        totals.add(&resource.name, scalar);
    }
    Ok((role, totals))
}

/// Whether any task in `role` may take any part of `resource`.
#[inline]
fn is_plain(resource: &Resource, role: &str) -> bool {
    if resource.revocable.is_some() || resource.disk.is_some() || resource.shared.is_some() {
        return false;
    }
    if !resource.is_reserved() {
        return true;
    }
    resource.reservation_stack().all(|level| level.labels.is_empty()) && resource.is_open_to(role)
}

/// Whether Mesos would make an offer of so many `cpus` and so many MiB of `mem`. It needs 0.01 cpus or 32 MiB.
pub fn is_enough_to_offer(cpus: f64, mem: f64) -> bool {
    cpus >= 0.01 || mem >= 32.0
}
