//! Sending events to a session's scheduler.

use bytes::Bytes;
use haggle_engine::proxy::Driver;
use haggle_mesos::proto::scheduler::event::Type;
use haggle_mesos::v0::Outgoing;
use haggle_mesos::{Raw, event, recordio};

use super::Session;
use super::lifecycle::RECONNECT_GRACE;

impl Session {
    /// Sends `event` to the scheduler, if one is connected. A scheduler that is too far behind in reading
    /// is disconnected instead.
    pub(super) fn send_event(&mut self, event: &Raw) {
        let Some(downstream) = &self.downstream else { return };
        let Some(message) = self.encode_for_scheduler(event) else { return };
        if downstream.outbox.send(message).is_err() {
            tracing::warn!(
                framework = self.framework_id(),
                "a framework is not reading its events; disconnecting it"
            );
            self.close_downstream(&self.error_event("Framework disconnected"));
            self.handle_departure(RECONNECT_GRACE);
        }
    }

    pub(super) fn send_subscribed_if_owed(&mut self) {
        if self.owes_subscribed_event
            && let Some(event) = self.subscribed_event.clone()
        {
            self.owes_subscribed_event = false;
            self.send_event(&event);
        }
    }

    pub(super) fn send_heartbeat(&mut self) {
        let encoding = self.proxy.registration().events;
        self.send_event(&Raw::new(encoding, &event::of(Type::Heartbeat)));
    }

    /// Closes the connection to the scheduler, with `error` as its last event.
    pub(super) fn close_downstream(&mut self, error: &Raw) {
        if let Some(downstream) = self.downstream.take()
            && let Some(message) = self.encode_for_scheduler(error)
        {
            downstream.outbox.finish(message);
        }
    }

    /// Builds an ERROR event in the encoding that the scheduler asked for.
    pub(super) fn error_event(&self, message: &str) -> Raw {
        Raw::new(self.proxy.registration().events, &event::error(message))
    }

    /// Frames `event` as a RecordIO record for v1, or as a libprocess request for v0. Returns `None` for an
    /// event that has no v0 form.
    fn encode_for_scheduler(&self, event: &Raw) -> Option<Bytes> {
        let Some(Driver { pid, master, .. }) = &self.proxy.registration().driver else {
            return Some(recordio::encode(&event.bytes).into());
        };
        match Outgoing::event(event, self.proxy.id(), master) {
            Ok(Some(message)) => Some(message.request(master, pid)),
            Ok(None) | Err(_) => None,
        }
    }
}
