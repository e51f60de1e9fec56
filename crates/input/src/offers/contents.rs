//! Finds the offers and the agents in a file. Anything that is not understood is an error, so that
//! the wrong file is never mistaken for one with no offers.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use haggle_mesos::proto::master::response::{GetAgents, GetState};
use haggle_mesos::proto::{DomainInfo, Offer, OfferId, master, scheduler};
use haggle_mesos::{Encoding, utf8};
use haggle_model::text;
use haggle_model::text::count;

use super::records;
use crate::agents::operator::Cluster;
use crate::agents::state::State;
use crate::agents::{Inventory, operator};
use crate::file::decode;
use crate::format::{Expected, Format};
use crate::json::{self, Item, Object};

/// The first byte of every event and response in protobuf: the key of its `type` field.
const TYPE_KEY: u8 = 0x08;
/// How many unknown keys get a warning.
const MAX_UNKNOWN_KEYS: usize = 10;

/// The offers and the agents that a file holds.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) offers: Vec<Offer>,
    pub(super) agents: Vec<Inventory>,
    /// The master's fault domain, if the file names it.
    pub(super) master_domain: Option<DomainInfo>,
    pub(super) warnings: Vec<String>,
}

/// Accumulates [`Contents`] from the messages of one file.
#[derive(Default)]
struct Reader {
    offers: Vec<Offer>,
    /// For each offer that was rescinded, how many offers had been read by then.
    rescinded: HashMap<OfferId, usize>,
    agents: Vec<Inventory>,
    /// How many agents the master knows from before a failover, and has not heard from since.
    recovered_agents: usize,
    master_domain: Option<DomainInfo>,
    /// The cluster as the operator API's events have described it so far, if there were any.
    cluster: Option<Cluster>,
    /// Whether any event of the operator API has listed agents.
    cluster_is_listed: bool,
    unknown_keys: BTreeSet<String>,
}

impl Contents {
    /// Reads a protobuf message, a RecordIO stream, or JSON in any layout.
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::default();
        if bytes.first() == Some(&TYPE_KEY) {
            reader.read_protobuf(bytes)?;
        } else if records::is_stream(bytes) {
            reader.read_stream(bytes)?;
        } else {
            let text = decode(bytes)?;
            if text.trim().is_empty() {
                let warnings = vec!["the file of offers is empty".to_owned()];
                return Ok(Self { warnings, ..Self::default() });
            }
            // A byte order mark or UTF-16 hides a stream from the check above.
            if records::is_stream(text.as_bytes()) {
                reader.read_stream(text.as_bytes())?;
            } else {
                reader.read_json(&text)?;
            }
        }
        reader.finish()
    }
}

impl Reader {
    fn read_stream(&mut self, bytes: &[u8]) -> Result<()> {
        for (number, record) in (1..).zip(records::split(bytes)?) {
            self.read_record(record).with_context(|| format!("record {number}"))?;
        }
        Ok(())
    }

    fn read_record(&mut self, record: &[u8]) -> Result<()> {
        let text = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        if text.trim_ascii_start().starts_with(b"{") {
            return self.read_json(&utf8::escape(text));
        }
        // The scheduler API and the operator API use the same field numbers for different events.
        // Only a stream's first event, SUBSCRIBED, tells them apart.
        if self.cluster.is_some() || is_operator_subscribed(record) {
            return self.add_operator_event(Encoding::Protobuf.decode(record)?);
        }
        let event: scheduler::Event = Encoding::Protobuf.decode(record)?;
        ensure!(event.r#type.is_some(), "it is not an event");
        self.add_scheduler_event(event);
        Ok(())
    }

    /// Reads one message with no framing: an answer of the operator API, or a single event.
    fn read_protobuf(&mut self, bytes: &[u8]) -> Result<()> {
        if is_operator_subscribed(bytes) || is_offers_event(bytes) {
            return self.read_record(bytes);
        }
        let response: master::Response = Encoding::Protobuf.decode(bytes).context(
            "it is protobuf, but not a master's whole answer to GET_AGENTS or GET_STATE",
        )?;
        let name = response.r#type().as_str_name();
        let state = response
            .get_state
            .unwrap_or(GetState { get_agents: response.get_agents, ..GetState::default() });
        if state.get_agents.is_none() {
            let description =
                format!("protobuf that lists no agents: by its type, a {name} answer");
            return Err(Expected::Offers.refuse(&description));
        }
        self.add_operator_state(state)
    }

    fn read_json(&mut self, text: &str) -> Result<()> {
        let items = json::items(text).map_err(|error| {
            if let Some(mismatch) = Expected::Offers.mismatch(text) {
                mismatch
            } else if text.trim_start().starts_with(['{', '[']) {
                error
            } else {
                let start = text::one_line(text, 60);
                Expected::Offers.refuse(&format!("not JSON, but text that starts `{start}`"))
            }
        })?;
        items.iter().try_for_each(|item| self.read_item(item))
    }

    fn read_item(&mut self, item: &Item<'_>) -> Result<()> {
        let refuse = |description: &str| Expected::Offers.refuse(description).context(item.place());
        let Some(object) = Object::of(item.text) else {
            return Err(refuse(&format!("`{}`, and not an object", text::one_line(item.text, 40))));
        };
        match Format::of_object(&object) {
            Some(Format::Offer) => self.read_offer(item)?,
            Some(Format::OfferList) => {
                self.offers.extend(item.parse::<scheduler::event::Offers>()?.offers);
            }
            Some(Format::SchedulerEvent) => {
                if let Some(body) = object.object("offers")
                    && !body.is_empty()
                    && !body.has_any(&["offers", "inverse_offers"])
                {
                    return Err(refuse("an OFFERS event without a list under `offers.offers`"));
                }
                self.add_scheduler_event(item.parse()?);
            }
            Some(Format::MasterState) => self.add_state(item.parse()?)?,
            Some(Format::StateAgent) => self.add_state(State::of_agent(item.parse()?))?,
            Some(Format::OperatorState) => {
                let response: master::Response = item.parse()?;
                self.add_operator_state(response.get_state.unwrap_or_default())?;
            }
            Some(Format::OperatorAgents) => self.add_operator_state(item.parse()?)?,
            Some(Format::AgentList) => {
                let get_agents = Some(item.parse::<GetAgents>()?);
                self.add_operator_state(GetState { get_agents, ..GetState::default() })?;
            }
            Some(Format::OperatorAgent) => self.agents.push(operator::inventory(item.parse()?)?),
            Some(Format::OperatorEvent) => self.add_operator_event(item.parse()?)?,
            Some(other) => return Err(refuse(other.description())),
            // This is probably an incomplete offer, and parsing it as one names the missing key.
            None if object.has_any(&["id", "agent_id", "slave_id", "hostname", "resources"]) => {
                self.read_offer(item)?;
            }
            None if object.is_empty() => return Err(refuse("an empty object")),
            None => {
                let keys: Vec<&str> = object.keys().collect();
                let keys = text::one_line(&keys.join(", "), 100);
                return Err(refuse(&format!("an object of no known kind, with the keys {keys}")));
            }
        }
        Ok(())
    }

    /// Reads one offer, and records its unknown keys for a warning. A master would ignore such keys,
    /// but in a file they are probably typos.
    fn read_offer(&mut self, item: &Item<'_>) -> Result<()> {
        let note_key = |path: serde_ignored::Path<'_>| {
            if let serde_ignored::Path::Map { key, .. } = path
                && self.unknown_keys.len() < MAX_UNKNOWN_KEYS
            {
                self.unknown_keys.insert(key);
            }
        };
        let mut deserializer = serde_json::Deserializer::from_str(item.text);
        let offer = match serde_ignored::deserialize(&mut deserializer, note_key) {
            Ok(offer) => offer,
            // Parse it again, in the slower way that names the line and the key of the error.
            Err(_) => item.parse()?,
        };
        self.offers.push(offer);
        Ok(())
    }

    fn add_scheduler_event(&mut self, event: scheduler::Event) {
        if let Some(master) = event.subscribed.and_then(|subscribed| subscribed.master_info) {
            self.master_domain = master.domain;
        }
        if let Some(body) = event.offers {
            self.offers.extend(body.offers);
        }
        if let Some(rescind) = event.rescind {
            self.rescinded.insert(rescind.offer_id, self.offers.len());
        }
    }

    fn add_state(&mut self, state: State) -> Result<()> {
        self.recovered_agents += state.recovered_agents();
        if state.domain.is_some() {
            self.master_domain.clone_from(&state.domain);
        }
        self.agents.extend(Inventory::of_state(state)?);
        Ok(())
    }

    fn add_operator_state(&mut self, state: GetState) -> Result<()> {
        if let Some(list) = &state.get_agents {
            self.recovered_agents += list.recovered_agents.len();
        }
        self.agents.extend(Cluster::of_state(state)?.into_agents());
        Ok(())
    }

    fn add_operator_event(&mut self, event: master::Event) -> Result<()> {
        self.cluster_is_listed |= event.subscribed.is_some() || event.agent_added.is_some();
        self.cluster.get_or_insert_default().apply(event)
    }

    fn finish(mut self) -> Result<Contents> {
        if let Some(cluster) = self.cluster {
            ensure!(
                self.cluster_is_listed,
                "it has events of the operator API, but not the SUBSCRIBED that lists the agents"
            );
            self.agents.extend(cluster.into_agents());
        }
        // A rescind removes only the offers that came before it.
        let mut position = 0;
        self.offers.retain(|offer| {
            position += 1;
            self.rescinded.get(&offer.id).is_none_or(|&read_by_then| position > read_by_then)
        });

        let mut warnings = Vec::new();
        for key in &self.unknown_keys {
            let key = text::one_line(key, 80);
            warnings.push(format!("ignoring the unknown key `{key}` in the offers"));
        }
        if self.recovered_agents > 0 {
            let agents = count(self.recovered_agents, "agent");
            warnings.push(format!("leaving out {agents} not seen since the master's failover"));
        }
        let Self { offers, agents, master_domain, .. } = self;
        Ok(Contents { offers, agents, master_domain, warnings })
    }
}

/// Whether `protobuf` is the operator API's SUBSCRIBED event, which lists the agents.
fn is_operator_subscribed(protobuf: &[u8]) -> bool {
    // SUBSCRIBED has the `type` 1. Checking that first saves decoding every other event twice.
    if !protobuf.starts_with(&[TYPE_KEY, 1]) {
        return false;
    }
    let Ok(event) = Encoding::Protobuf.decode::<master::Event>(protobuf) else { return false };
    let state = event.subscribed.and_then(|subscribed| subscribed.get_state);
    state.is_some_and(|state| state.get_agents.is_some())
}

/// Whether `protobuf` is the scheduler API's OFFERS event, with at least one offer.
fn is_offers_event(protobuf: &[u8]) -> bool {
    let Ok(event) = Encoding::Protobuf.decode::<scheduler::Event>(protobuf) else { return false };
    let first = event.offers.as_ref().and_then(|body| body.offers.first());
    event.r#type() == scheduler::event::Type::Offers
        && first.is_some_and(|offer| !offer.agent_id.value.is_empty())
}
