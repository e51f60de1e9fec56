//! Decoding messages that were recorded from a real v0 driver.

use haggle_mesos::http::Decoder;
use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::raw::field;
use haggle_mesos::v0;

use crate::support::fixture;

#[test]
fn a_real_drivers_recorded_messages_are_understood() {
    let mut decoder = Decoder::default();
    decoder
        .buffer()
        .extend_from_slice(&std::fs::read(fixture("mesos-wire/v0-driver-auth.bin")).unwrap());
    let messages = std::iter::from_fn(|| decoder.next_message().unwrap());
    let names = messages.map(|message| match v0::Incoming::decode(&message).unwrap() {
        v0::Incoming::Subscribe(raw, _) => {
            raw.get(field::CALL_SUBSCRIBE)
                .unwrap()
                .get(field::SUBSCRIBE_FRAMEWORK_INFO)
                .unwrap()
                .decode::<FrameworkInfo>()
                .unwrap()
                .name
        }
        v0::Incoming::Call(raw) => raw.decode::<Call>().unwrap().r#type().as_str_name().into(),
        other => format!("{other:?}").split('(').next().unwrap().into(),
    });
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "Authenticate AuthenticationStart AuthenticationStep v0-framework ACCEPT DECLINE ACKNOWLEDGE ACKNOWLEDGE ACKNOWLEDGE TEARDOWN"
    );
}
