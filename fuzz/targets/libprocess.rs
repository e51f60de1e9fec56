//! Framing does not depend on the pieces, and whatever is framed can be translated or refused.
#![no_main]

use haggle_engine::proxy::Registration;
use haggle_mesos::http::{Decoder, Message};
use haggle_mesos::v0::{Incoming, Outgoing, Pid};
use haggle_mesos::{Encoding, Raw};

fn messages(stream: &[u8], piece: usize) -> Vec<Message> {
    let (mut decoder, mut messages) = (Decoder::default(), Vec::new());
    for piece in stream.chunks(piece) {
        decoder.buffer().extend_from_slice(piece);
        loop {
            match decoder.next_message() {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(_) => return messages,
            }
        }
    }
    messages
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let whole = messages(stream, usize::MAX);
    assert_eq!(whole, messages(stream, 7));
    for message in whole {
        if let Ok(Incoming::Subscribe(call, _)) = Incoming::decode(&message)
            && let Ok(registration) = Registration::new(call, Encoding::Protobuf)
        {
            registration.failover_timeout();
            _ = registration.upstream(Some(&"id".into()));
        }
        let event = Raw { encoding: Encoding::Protobuf, bytes: message.body.clone() };
        if let Ok(pid) = Pid::of_sender(&message)
            && let Ok(Some(event)) = Outgoing::event(&event, &"id".into(), &pid)
        {
            assert_eq!(messages(&event.request(&pid, &pid), usize::MAX).len(), 1);
        }
    }
});
