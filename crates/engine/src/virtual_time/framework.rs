//! A framework behind the gateway of a [`Cluster`](super::Cluster), together with its proxy.

use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{Offer, TaskStatus};
use haggle_mesos::{Raw, call};

use crate::grant::GatewayOrders;
use crate::proxy::FrameworkProxy;
use crate::reservations::ReservationInterest;
use crate::round::Planner;

/// A framework's own logic: the calls that it makes on receiving an event.
pub type Script = Box<dyn FnMut(&Event) -> Vec<Call>>;

/// A framework behind the gateway. It acknowledges status updates by itself. Its other calls come
/// from its [`Script`], or from the test through [`Self::call`].
pub struct Framework {
    /// The proxy that stands between the framework and the master.
    pub proxy: FrameworkProxy,
    /// The framework's logic, unless the test answers its offers.
    pub script: Option<Script>,
    /// The offers that the framework holds, the oldest first.
    pub offers: Vec<Offer>,
    /// Every offer that the framework has been shown.
    pub shown: Vec<Offer>,
    /// Every status update that the framework has received.
    pub updates: Vec<TaskStatus>,
    /// Every event of another type that the framework has received.
    pub other_events: Vec<Event>,
    /// Every call that the proxy has sent towards the master.
    pub sent: Vec<Raw>,

    pub(super) planner: Planner,
    /// What the proxy was last told that the reservation manager wants.
    pub(super) reservation_interest: ReservationInterest,
    /// The orders that the proxy was last given.
    pub(super) orders: GatewayOrders,
    /// Whether the proxy has been handed something since its output was last polled.
    pub(super) has_input: bool,
}

impl Framework {
    /// Makes a call. It reaches the master, if the proxy lets it, when the cluster next runs.
    pub fn call(&mut self, call: Call) {
        let accepted = call.accept.iter().flat_map(|accept| &accept.offer_ids);
        let declined = call.decline.iter().flat_map(|decline| &decline.offer_ids);
        for id in accepted.chain(declined) {
            self.offers.retain(|offer| offer.id != *id);
        }
        let raw = Raw::new(self.proxy.registration().subscribe.encoding, &call);
        self.proxy.handle_call(call, raw, None);
        self.has_input = true;
    }

    /// The calls in [`Self::sent`], decoded.
    pub fn sent_calls(&self) -> impl DoubleEndedIterator<Item = Call> {
        self.sent.iter().filter_map(|raw| raw.decode().ok())
    }

    pub(super) fn new(proxy: FrameworkProxy) -> Self {
        Self {
            proxy,
            script: None,
            offers: Vec::new(),
            shown: Vec::new(),
            updates: Vec::new(),
            other_events: Vec::new(),
            sent: Vec::new(),
            planner: Planner::default(),
            reservation_interest: ReservationInterest::default(),
            orders: GatewayOrders::default(),
            has_input: true,
        }
    }

    /// Takes an event that the proxy has let through.
    pub(super) fn receive(&mut self, event: Event) {
        let mut calls = match &mut self.script {
            Some(script) => script(&event),
            None => Vec::new(),
        };
        if let Some(rescind) = &event.rescind {
            self.offers.retain(|offer| offer.id != rescind.offer_id);
        }
        if let Some(offers) = event.offers {
            self.shown.extend_from_slice(&offers.offers);
            self.offers.extend(offers.offers);
        } else if let Some(update) = event.update {
            if let Some(acknowledgement) = call::acknowledge(&update.status) {
                calls.push(acknowledgement);
            }
            self.updates.push(update.status);
        } else {
            self.other_events.push(event);
        }
        for call in calls {
            self.call(call);
        }
    }
}
