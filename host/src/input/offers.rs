//! Offers as people have them: a JSON array, one offer or event after another, a master's event
//! stream, or a list of agents, from a file or from a live master.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use haggle_client::Credentials;
use haggle_client::http::Url;
use haggle_engine::text;
use haggle_mesos::Encoding;
use haggle_mesos::proto::Offer;
use haggle_mesos::proto::master::Response;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::recordio::Decoder;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::agents::Inventory;
use super::{MAX_COLLECTION, decode, document};
use crate::{Problem, output, source};

/// Reads the offers in a file or at a master's URL, and checks each. Those that a file goes on to
/// rescind are left out. A list of agents gives an offer of what each has free for `roles`.
pub fn read(path: &Path, roles: &BTreeSet<&str>) -> Result<Vec<Offer>> {
    let bytes = match path.to_str().filter(|text| source::is_url(text)) {
        Some(url) => fetch(url)?,
        None if !path.exists() && has_port(path) => {
            bail!("there is no file {0}; for a master, write http://{0}", path.display())
        }
        None => super::read(path, MAX_COLLECTION)?,
    };
    parse(&bytes, roles)
        .with_context(|| path.to_string_lossy().rsplit('@').next().unwrap_or_default().to_owned())
}

fn has_port(path: &Path) -> bool {
    path.to_string_lossy().rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Asks only for the list of agents. A user and a password in the URL are sent as basic authentication.
fn fetch(url: &str) -> Result<Vec<u8>> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (login, place) =
        rest.rsplit_once('@').map_or((None, rest), |(login, place)| (login.split_once(':'), place));
    let login = login.map(|(principal, secret)| Credentials {
        principal: principal.to_owned(),
        secret: secret.to_owned(),
    });
    let mut url = Url::parse(&format!("{scheme}://{place}"), 5050)?;
    for part in ["/state.json", "/state", "/slaves", "/api/v1", "/master"] {
        url.path = url.path.trim_end_matches(part).to_owned();
    }
    let headers = login
        .and_then(|it| Some((http::header::AUTHORIZATION, it.authorization().try_into().ok()?)));
    let body =
        source::download(url.join("/master/slaves"), headers.into_iter().collect(), MAX_COLLECTION);
    body.map_err(|error| Problem::unavailable(error).into())
}

fn parse(bytes: &[u8], roles: &BTreeSet<&str>) -> Result<Vec<Offer>> {
    let (mut offers, mut agents) = (Vec::new(), Vec::new());
    match bytes.first() {
        Some(b'0'..=b'9') => stream(bytes, &mut offers)?,
        // The key of a response's type.
        Some(0x08) => {
            let response: Response =
                Encoding::Protobuf.decode(bytes).context("it is not an answer to GET_AGENTS")?;
            agents = Inventory::of_agents(
                response.get_agents.context("it is not an answer to GET_AGENTS")?,
            );
        }
        _ => documents(&decode(bytes)?, &mut offers, &mut agents)?,
    }
    if let Some(agent) = agents.iter().find(|it| it.is_guess) {
        output::note(&format!(
            "warning: this list does not say whether reserved resources are in use, as on `{}`, so unreserved ones are taken to be; /master/slaves and GET_AGENTS are exact",
            text::one_line(&agent.agent.hostname, 100)
        ));
    }
    offers.extend(agents.into_iter().filter(|it| it.active).map(|it| it.offer(roles)));
    let mut ids = HashSet::new();
    for offer in &offers {
        ensure!(ids.insert(&offer.id), "offer `{}` is there twice", offer.id);
        haggle_mesos::Offer::check(offer)?;
    }
    Ok(offers)
}

fn stream(bytes: &[u8], offers: &mut Vec<Offer>) -> Result<()> {
    let mut decoder = Decoder::default();
    decoder.push(bytes);
    for number in 1.. {
        let Some(record) = decoder.next_record()? else {
            ensure!(!decoder.is_mid_record(), "the stream is cut short in record {number}");
            break;
        };
        let encoding = if record.starts_with(b"{") { Encoding::Json } else { Encoding::Protobuf };
        take(encoding.decode(&record).with_context(|| format!("record {number}"))?, offers);
    }
    Ok(())
}

fn documents(text: &str, offers: &mut Vec<Offer>, agents: &mut Vec<Inventory>) -> Result<()> {
    /// Just enough of an object to tell what it is.
    #[derive(Deserialize)]
    #[serde(expecting = "an offer, an event, or an array of offers")]
    struct Outline {
        r#type: Option<IgnoredAny>,
        offers: Option<IgnoredAny>,
        slaves: Option<IgnoredAny>,
        get_agents: Option<IgnoredAny>,
    }

    if text.trim_start().starts_with('[') {
        *offers = written(text, 0, &mut HashSet::new())?;
        return Ok(());
    }
    let mut outlines = serde_json::Deserializer::from_str(text).into_iter::<Outline>();
    let (mut start, mut lines_before, mut warned) = (0, 0, HashSet::new());
    while let Some(outline) = outlines.next() {
        let outline = outline.map_err(|error| document::json_error(&error, None, 0))?;
        let object = text.get(start..outlines.byte_offset()).unwrap_or_default();
        match (outline.r#type, outline.offers) {
            _ if outline.slaves.is_some() => {
                agents.extend(Inventory::of_state(document::json(object, lines_before)?)?)
            }
            _ if outline.get_agents.is_some() => {
                let response: Response = document::json(object, lines_before)?;
                agents.extend(response.get_agents.into_iter().flat_map(Inventory::of_agents));
            }
            (Some(_), _) => take(document::json(object, lines_before)?, offers),
            (None, Some(_)) => {
                offers.extend(
                    document::json::<haggle_mesos::proto::scheduler::event::Offers>(
                        object,
                        lines_before,
                    )?
                    .offers,
                );
            }
            (None, None) => offers.push(written(object, lines_before, &mut warned)?),
        }
        start = outlines.byte_offset();
        lines_before += document::line_of(object, object.len()) - 1;
    }
    Ok(())
}

/// Reads offers, with a warning for each unknown key. A master would ignore those too, but in a file
/// they are more likely slips.
fn written<T: DeserializeOwned>(
    text: &str,
    lines_before: usize,
    warned: &mut HashSet<String>,
) -> Result<T> {
    let warn = |path: serde_ignored::Path<'_>| {
        if let serde_ignored::Path::Map { key, .. } = path
            && warned.len() < 10
            && warned.insert(key.clone())
        {
            output::note(&format!(
                "warning: ignoring the unknown key `{}` in the offers",
                text::one_line(&key, 80)
            ));
        }
    };
    let mut reader = serde_json::Deserializer::from_str(text);
    match serde_ignored::deserialize(&mut reader, warn) {
        Ok(offers) if reader.end().is_ok() => Ok(offers),
        // The slower way names the place.
        _ => document::json(text, lines_before),
    }
}

fn take(event: Event, offers: &mut Vec<Offer>) {
    offers.extend(event.offers.into_iter().flat_map(|event| event.offers));
    if let Some(rescind) = event.rescind {
        offers.retain(|offer| offer.id != rescind.offer_id);
    }
}
