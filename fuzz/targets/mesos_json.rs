//! What is read as Mesos' JSON survives protobuf, and an edit leaves it readable.
#![no_main]

use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::raw::field;
use haggle_mesos::{Encoding, Offer, Raw};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let raw = Raw { encoding: Encoding::Json, bytes: text.to_vec().into() };
    if let Ok(call) = raw.decode::<Call>() {
        let bytes = Raw::new(Encoding::Protobuf, &call);
        assert_eq!(Raw::new(Encoding::Protobuf, &bytes.decode::<Call>().unwrap()), bytes);
    }
    let Ok(event) = raw.decode::<Event>() else { return };
    let offers = event.offers.unwrap_or_default().offers;
    if let Ok(parts) = raw.get(field::EVENT_OFFERS).and_then(|it| it.list(field::OFFERS_OFFERS)) {
        assert_eq!(parts.len(), offers.len());
    }
    for offer in offers.into_iter().flat_map(Offer::try_from) {
        for resource in offer.resources() {
            assert_eq!(resource.canonical().amount(), resource.amount(), "{resource}");
        }
    }
});
