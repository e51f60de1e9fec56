use haggle_mesos::proto::resource::{AllocationInfo, ReservationInfo, reservation_info};
use haggle_mesos::proto::{
    AgentId, OfferId, Resource, {self},
};
use haggle_mesos::{Attribute, Resources};
use haggle_resources::{Amount, Ranges, Scalar};

/// A simulated agent.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Its id, which is also its hostname.
    pub id: AgentId,
    /// Its attributes.
    pub attributes: Vec<Attribute>,
    /// What is neither in use nor on offer.
    pub free: Resources,
    /// When it is due for maintenance.
    pub unavailability: Option<proto::Unavailability>,
    pub(crate) reachable: bool,
}

impl Machine {
    /// An agent as its flags would describe it: `cpus:4;mem(web):512;ports:31000-32000` and
    /// `rack:a;level:3`. `None` if that is malformed.
    pub fn new(hostname: &str, resources: &str, attributes: &str) -> Option<Self> {
        let entries = |text: &'_ str| -> Option<Vec<(String, String)>> {
            let pairs = text.split_terminator(';').map(|entry| entry.split_once(':'));
            pairs
                .map(|pair| pair.map(|(name, value)| (name.to_owned(), value.to_owned())))
                .collect()
        };
        let resources: Option<Vec<_>> =
            entries(resources)?.iter().map(|(name, it)| resource(name, it)).collect();
        Some(Self {
            id: hostname.into(),
            attributes: entries(attributes)?
                .iter()
                .map(|(name, value)| Attribute::new(name, value))
                .collect(),
            free: resources?.iter().collect(),
            unavailability: None,
            reachable: true,
        })
    }

    /// An offer to `role` of all that is free and that the role may use.
    pub fn offer(&self, id: OfferId, role: &str) -> proto::Offer {
        let allocation_info = Some(AllocationInfo { role: Some(role.into()) });
        let usable =
            self.free.resources().iter().filter(|it| ["*", role].contains(&it.reserved_role()));
        proto::Offer {
            id,
            agent_id: self.id.clone(),
            hostname: self.id.value.clone(),
            attributes: self.attributes.clone(),
            unavailability: self.unavailability,
            resources: usable
                .map(|it| Resource { allocation_info: allocation_info.clone(), ..it.clone() })
                .collect(),
            allocation_info,
            ..proto::Offer::default()
        }
    }
}

fn resource(name: &str, value: &str) -> Option<Resource> {
    let amount = match value.trim_matches(['[', ']']).split_once('-') {
        Some((begin, end)) => {
            Amount::Ranges(Ranges::try_from(vec![(begin.parse().ok()?, end.parse().ok()?)]).ok()?)
        }
        None => Amount::Scalar(Scalar::try_from(value.parse::<f64>().ok()?).ok()?),
    };
    let (name, role) =
        name.trim_end_matches(')').split_once('(').map_or((name, None), |(n, r)| (n, Some(r)));
    let reservation = role.map(|role| ReservationInfo {
        role: Some(role.into()),
        r#type: Some(reservation_info::Type::Static.into()),
        ..ReservationInfo::default()
    });
    Some(Resource { reservations: Vec::from_iter(reservation), ..Resource::new(name, &amount) })
}
