//! Agents as a master lists them: in `/master/state`, in `/master/slaves`, or for GET_AGENTS.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use haggle_mesos::proto::master::response::GetAgents;
use haggle_mesos::proto::{DomainInfo, Offer, Resource};
use haggle_mesos::{Attribute, AttributeValue, Bag};
use haggle_resources::{Amount, Millis, Ranges};
use serde::Deserialize;
use serde_json::Value;

/// An agent, all that it has, and what of that is in use.
pub(crate) struct Inventory {
    /// The agent, as an offer of nothing.
    pub(crate) agent: Offer,
    pub(crate) active: bool,
    pub(crate) total: Bag,
    pub(crate) used: Bag,
    /// The list does not say whose reservations are in use, and it matters here.
    pub(crate) is_guess: bool,
}

/// What `/master/state` and `/master/slaves` have in common.
#[derive(Deserialize)]
pub(crate) struct State {
    slaves: Vec<Listed>,
}

type Summary = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct Listed {
    id: String,
    hostname: String,
    #[serde(default)]
    attributes: Summary,
    domain: Option<DomainInfo>,
    active: Option<bool>,
    #[serde(default)]
    deactivated: bool,
    #[serde(default)]
    used_resources: Summary,
    #[serde(default)]
    reserved_resources: BTreeMap<String, Summary>,
    unreserved_resources: Option<Summary>,
    #[serde(default)]
    resources: Summary,
    /// These three are only in `/master/slaves`.
    used_resources_full: Option<Vec<Resource>>,
    #[serde(default)]
    reserved_resources_full: BTreeMap<String, Vec<Resource>>,
    unreserved_resources_full: Option<Vec<Resource>>,
}

impl Inventory {
    pub(crate) fn of_agents(list: GetAgents) -> Vec<Self> {
        let inventory = |it: haggle_mesos::proto::master::response::get_agents::Agent| {
            let info = it.agent_info;
            Self {
                agent: blank(
                    &info.id.unwrap_or_default().value,
                    &info.hostname,
                    info.attributes,
                    info.domain,
                ),
                active: it.active && it.deactivated != Some(true),
                total: bag(&it.total_resources),
                used: bag(&it.allocated_resources),
                is_guess: false,
            }
        };
        list.agents.into_iter().map(inventory).collect()
    }

    pub(crate) fn of_state(state: State) -> Result<Vec<Self>> {
        let inventory = |it: Listed| {
            let place = format!("agent `{}`", haggle_engine::text::one_line(&it.hostname, 100));
            it.inventory().context(place)
        };
        state.slaves.into_iter().map(inventory).collect()
    }

    /// All that is free, and unreserved or reserved for one of `roles`. What is on offer is free.
    pub(crate) fn offer(self, roles: &BTreeSet<&str>) -> Offer {
        // A shared volume that is in use is still there for others.
        let spent = self.used.resources().iter().filter(|it| it.shared.is_none());
        let free = spent.fold(self.total, |free, used| free.without([used]).unwrap_or(free));
        let is_open = |it: &&Resource| roles.iter().chain([&"*"]).any(|role| it.is_open_to(role));
        let mut resources = Vec::from_iter(free.resources().iter().filter(is_open).cloned());
        resources.sort_by_cached_key(|it| (it.name.clone(), it.reservations.len(), it.to_string()));
        Offer { resources, ..self.agent }
    }
}

impl Listed {
    fn inventory(self) -> Result<Inventory> {
        let attributes =
            self.attributes.iter().map(|(name, value)| attribute(name, value)).collect();
        let agent = blank(&self.id, &self.hostname, attributes, self.domain);
        let active = self.active != Some(false) && !self.deactivated;
        if let Some((unreserved, used)) =
            self.unreserved_resources_full.zip(self.used_resources_full)
        {
            let total =
                bag(unreserved.iter().chain(self.reserved_resources_full.values().flatten()));
            return Ok(Inventory { agent, active, total, used: bag(&used), is_guess: false });
        }
        let mut all =
            resources(self.unreserved_resources.as_ref().unwrap_or(&self.resources), None)?;
        for (role, summary) in &self.reserved_resources {
            all.extend(resources(summary, Some(role))?);
        }
        // Without a word on whose they are, what is used is taken from unreserved resources first.
        let (mut used, mut is_guess) = (Bag::default(), false);
        for spent in resources(&self.used_resources, None)? {
            let mut left = spent.amount()?;
            let alike = Vec::from_iter(
                all.iter().filter(|it| it.name == spent.name && it.revocable == spent.revocable),
            );
            is_guess |= alike.len() > 1 && matches!(left, Amount::Scalar(_));
            for resource in alike {
                let part = overlap(&resource.amount()?, &left);
                left = left.checked_sub(&part).unwrap_or(left);
                used.add(&resource.with_amount(&part));
            }
        }
        Ok(Inventory { agent, active, total: bag(&all), used, is_guess })
    }
}

fn blank(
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

fn bag<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Bag {
    Bag::from_iter(&Vec::from_iter(resources.into_iter().map(Resource::canonical)))
}

/// Those in a summary such as `{"cpus": 4, "cpus_revocable": 1, "ports": "[80-89]"}`.
fn resources(summary: &Summary, role: Option<&String>) -> Result<Vec<Resource>> {
    let mut all = Vec::new();
    for (key, value) in summary {
        let amount = amount(value).ok_or_else(|| anyhow!("`{key}` is not an amount"))?;
        let name = key.strip_suffix("_revocable");
        let resource = Resource {
            role: role.map(Into::into),
            revocable: name.map(|_| Default::default()),
            ..Resource::new(name.unwrap_or(key), &amount)
        };
        all.extend((!amount.is_empty()).then(|| resource.refined()));
    }
    Ok(all)
}

fn amount(value: &Value) -> Option<Amount> {
    let Some(text) = value.as_str() else {
        return Millis::try_from(value.as_f64()?).ok().map(Amount::Scalar);
    };
    let items = |open, close| {
        Some(
            text.strip_prefix(open)?
                .strip_suffix(close)?
                .split(',')
                .map(str::trim)
                .filter(|it| !it.is_empty()),
        )
    };
    if let Some(items) = items('{', '}') {
        return Some(Amount::Set(items.map(str::to_owned).collect()));
    }
    let span = |span: &str| {
        span.split_once('-').and_then(|(begin, end)| begin.parse().ok().zip(end.parse().ok()))
    };
    Ranges::try_from(items('[', ']')?.map(span).collect::<Option<Vec<_>>>()?)
        .ok()
        .map(Amount::Ranges)
}

fn attribute(name: &str, value: &Value) -> Attribute {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let read = amount(value).filter(|_| value.is_string()).map(|it| Resource::new(name, &it));
    let value = match read {
        Some(Resource { ranges: Some(all), .. }) => AttributeValue::Ranges(all.range.into()),
        Some(Resource { set: Some(all), .. }) => AttributeValue::Set(all.item.into()),
        _ => {
            value.as_f64().map_or_else(|| AttributeValue::Text(text.into()), AttributeValue::Scalar)
        }
    };
    Attribute::with(name, value)
}

/// As much of `wanted` as `there` has.
fn overlap(there: &Amount, wanted: &Amount) -> Amount {
    match (there, wanted) {
        (Amount::Ranges(there), Amount::Ranges(wanted)) => {
            let pairs = there
                .spans()
                .iter()
                .flat_map(|a| wanted.spans().iter().map(|b| (a.0.max(b.0), a.1.min(b.1))));
            Amount::Ranges(
                Vec::from_iter(pairs.filter(|span| span.0 <= span.1))
                    .try_into()
                    .unwrap_or_default(),
            )
        }
        (Amount::Set(there), Amount::Set(wanted)) => Amount::Set(there & wanted),
        _ => Amount::Scalar(there.scalar().min(wanted.scalar())),
    }
}
