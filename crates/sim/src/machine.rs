//! A simulated agent, and how one is described in text.

use haggle_mesos::proto::resource::{AllocationInfo, ReservationInfo, reservation_info};
use haggle_mesos::proto::{AgentId, Offer, OfferId, Resource, Unavailability};
use haggle_mesos::{Attribute, Resources};
use haggle_resources::{Amount, Ranges, Scalar};

/// A simulated agent.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The agent's id, which is also its hostname.
    pub id: AgentId,
    /// The agent's attributes.
    pub attributes: Vec<Attribute>,
    /// The resources that are neither in use nor on offer.
    pub free: Resources,
    /// When the agent is due for maintenance.
    pub unavailability: Option<Unavailability>,
    /// False while the agent is cut off from the master.
    pub(crate) reachable: bool,
}

impl Machine {
    /// An agent as its flags would describe it, with `resources` such as
    /// `cpus:4;mem(web):512;ports:31000-32000` and `attributes` such as `rack:a;level:3`. Returns
    /// `None` if either is malformed.
    pub fn new(hostname: &str, resources: &str, attributes: &str) -> Option<Self> {
        let mut machine = Self {
            id: hostname.into(),
            attributes: Vec::new(),
            free: Resources::default(),
            unavailability: None,
            reachable: true,
        };
        for entry in resources.split_terminator(';') {
            machine.free.add(&parse_resource(entry)?);
        }
        for entry in attributes.split_terminator(';') {
            let (name, value) = entry.split_once(':')?;
            machine.attributes.push(Attribute::new(name, value));
        }
        Some(machine)
    }

    /// An offer to `role` of the free resources that are unreserved or reserved for that role.
    pub fn offer(&self, id: OfferId, role: &str) -> Offer {
        let allocation_info = Some(AllocationInfo { role: Some(role.into()) });
        let mut resources = Vec::new();
        for resource in self.free.resources() {
            if ["*", role].contains(&resource.reserved_role()) {
                resources.push(Resource {
                    allocation_info: allocation_info.clone(),
                    ..resource.clone()
                });
            }
        }
        Offer {
            id,
            agent_id: self.id.clone(),
            hostname: self.id.value.clone(),
            attributes: self.attributes.clone(),
            unavailability: self.unavailability,
            resources,
            allocation_info,
            ..Offer::default()
        }
    }
}

/// Parses `NAME:AMOUNT`, or `NAME(ROLE):AMOUNT` for a static reservation.
fn parse_resource(entry: &str) -> Option<Resource> {
    let (name, amount) = entry.split_once(':')?;
    let amount = parse_amount(amount)?;
    let Some((name, role)) = name.trim_end_matches(')').split_once('(') else {
        return Some(Resource::new(name, &amount));
    };
    let reservation = ReservationInfo {
        role: Some(role.into()),
        r#type: Some(reservation_info::Type::Static.into()),
        ..ReservationInfo::default()
    };
    Some(Resource { reservations: vec![reservation], ..Resource::new(name, &amount) })
}

/// Parses a number, or one range with or without its brackets.
fn parse_amount(text: &str) -> Option<Amount> {
    if let Some((begin, end)) = text.trim_matches(['[', ']']).split_once('-') {
        let range = (begin.parse().ok()?, end.parse().ok()?);
        return Ranges::try_from(vec![range]).ok().map(Amount::Ranges);
    }
    let number: f64 = text.parse().ok()?;
    Scalar::try_from(number).ok().map(Amount::Scalar)
}
