//! Files of offers: a JSON array, one offer or event after another, or a master's event stream.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use haggle_engine::text;
use haggle_mesos::Encoding;
use haggle_mesos::proto::Offer;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::recordio::Decoder;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{MAX_COLLECTION, decode, document};
use crate::output;

/// Reads the offers in a file, and checks each. Those that the file goes on to rescind are left out.
pub fn read(path: &Path) -> Result<Vec<Offer>> {
    parse(&super::read(path, MAX_COLLECTION)?).with_context(|| path.display().to_string())
}

fn parse(bytes: &[u8]) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    if bytes.first().is_some_and(u8::is_ascii_digit) {
        stream(bytes, &mut offers)?;
    } else {
        documents(&decode(bytes)?, &mut offers)?;
    }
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

fn documents(text: &str, offers: &mut Vec<Offer>) -> Result<()> {
    /// Just enough of an object to tell what it is.
    #[derive(Deserialize)]
    #[serde(expecting = "an offer, an event, or an array of offers")]
    struct Outline {
        r#type: Option<IgnoredAny>,
        offers: Option<IgnoredAny>,
    }

    if text.trim_start().starts_with('[') {
        *offers = document::json(text, 0)?;
        warn_of_unknown_keys::<Vec<Offer>>(text, &mut HashSet::new());
        return Ok(());
    }
    let mut outlines = serde_json::Deserializer::from_str(text).into_iter::<Outline>();
    let (mut start, mut lines_before, mut warned) = (0, 0, HashSet::new());
    while let Some(outline) = outlines.next() {
        let outline = outline.map_err(|error| document::json_error(&error, None, 0))?;
        let object = text.get(start..outlines.byte_offset()).unwrap_or_default();
        match (outline.r#type, outline.offers) {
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
            (None, None) => {
                offers.push(document::json(object, lines_before)?);
                warn_of_unknown_keys::<Offer>(object, &mut warned);
            }
        }
        start = outlines.byte_offset();
        lines_before += document::line_of(object, object.len()) - 1;
    }
    Ok(())
}

/// A master would ignore them too, but in a file they are more likely slips.
fn warn_of_unknown_keys<T: DeserializeOwned>(text: &str, warned: &mut HashSet<String>) {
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
    _ = serde_ignored::deserialize::<_, _, T>(&mut serde_json::Deserializer::from_str(text), warn);
}

fn take(event: Event, offers: &mut Vec<Offer>) {
    offers.extend(event.offers.into_iter().flat_map(|event| event.offers));
    if let Some(rescind) = event.rescind {
        offers.retain(|offer| offer.id != rescind.offer_id);
    }
}
