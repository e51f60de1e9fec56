//! Decoding streams of events that were recorded from a real master, in protobuf and in JSON.

use std::fs;

use haggle_mesos::proto::Resource;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::recordio::Decoder;
use haggle_mesos::{Encoding, Offer, proto};
use serde_json::Value;

use crate::support::fixture;

/// Each encoding, with the suffix that it has in the recordings' names.
const ENCODINGS: [(&str, Encoding); 2] = [("pb", Encoding::Protobuf), ("json", Encoding::Json)];

/// The RecordIO records in the recording with this file name.
fn records(name: &str) -> Vec<bytes::Bytes> {
    let mut decoder = Decoder::default();
    decoder.push(&fs::read(fixture(&format!("mesos-wire/{name}"))).unwrap());
    let records = std::iter::from_fn(|| decoder.next_record().unwrap()).collect();
    assert!(!decoder.is_mid_record(), "{name}");
    records
}

/// Every offer in the recording with this file name.
fn offers(name: &str, encoding: Encoding) -> Vec<proto::Offer> {
    let events = records(name).into_iter().map(|record| encoding.decode::<Event>(&record).unwrap());
    events.flat_map(|event| event.offers).flat_map(|event| event.offers).collect()
}

/// The names of the scenarios. Each was recorded in both encodings.
fn scenarios() -> Vec<String> {
    let names =
        fs::read_dir(fixture("mesos-wire")).unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> = names
        .filter_map(|name| Some(name.to_str()?.strip_suffix(".pb.recordio")?.to_owned()))
        .collect();
    assert_eq!(names.len(), 9);
    names
}

#[test]
fn every_event_stream_decodes_in_both_encodings() {
    for scenario in scenarios() {
        for (suffix, encoding) in ENCODINGS {
            for record in records(&format!("{scenario}.{suffix}.recordio")) {
                let event: Event = encoding.decode(&record).unwrap();
                // An event's type names the field that holds its body. A heartbeat has no body.
                let kind = event.r#type().as_str_name().to_lowercase();
                let fields = serde_json::to_value(&event).unwrap();
                assert!(kind == "heartbeat" || fields[&kind].is_object(), "{scenario}: {fields}");
                assert_eq!(
                    Encoding::Json.decode::<Event>(&Encoding::Json.encode(&event)).unwrap(),
                    event
                );
                for offer in event.offers.unwrap_or_default().offers {
                    Offer::try_from(offer).unwrap();
                }
            }
        }
    }
}

#[test]
fn both_encodings_give_the_same_resources() {
    for scenario in ["reserved-old", "reserved-new", "volume-refined"] {
        let [protobuf, json] = ENCODINGS.map(|(suffix, encoding)| {
            let mut resources =
                offers(&format!("{scenario}.{suffix}.recordio"), encoding).pop().unwrap().resources;
            resources.sort_by_key(|resource| format!("{resource:?}"));
            resources
        });
        assert_eq!(protobuf, json, "{scenario}");
    }
}

#[test]
fn a_resource_is_written_back_as_the_master_wrote_it() {
    for scenario in scenarios() {
        for record in records(&format!("{scenario}.json.recordio")) {
            let event: Value = serde_json::from_slice(&record).unwrap();
            let offers = event["offers"]["offers"].as_array().into_iter().flatten();
            for original in offers.flat_map(|offer| offer["resources"].as_array().unwrap()) {
                let resource: Resource = serde_json::from_value(original.clone()).unwrap();
                let copy = resource.with_amount(&resource.amount().unwrap());
                let mut sorted = original.clone();
                // haggle keeps a set's items sorted, and the master does not.
                if let Some(Value::Array(items)) = sorted.pointer_mut("/set/item") {
                    items.sort_by_key(Value::to_string);
                }
                assert_eq!(serde_json::to_value(copy).unwrap(), sorted);
            }
        }
    }
}

#[test]
fn both_reservation_formats_mean_the_same() {
    let [old, new] = ["old", "new"].map(|format| {
        let offer =
            offers(&format!("reserved-{format}.pb.recordio"), Encoding::Protobuf).pop().unwrap();
        let describe = |resource: &Resource| {
            format!("{resource} {:?}", resource.reservation_stack().collect::<Vec<_>>())
        };
        offer.resources.iter().map(describe).collect::<std::collections::BTreeSet<_>>()
    });
    assert_eq!(old, new);
    assert!(
        old.iter()
            .any(|text| text.starts_with("cpus(spark-role,dynamic):2")
                && text.contains(r#"Some("")"#))
    );
}
