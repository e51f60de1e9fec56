//! The event loop's connection to the master.

use std::collections::HashMap;
use std::time::Instant;

use haggle_client::http::Url;
use haggle_client::{Caller, Masters, Update};
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::{FrameworkInfo, OfferId, TaskState};
use tokio::sync::{mpsc, oneshot};

/// The most updates that are taken together before the scheduler's output is polled.
pub(super) const MAX_UPDATES_AT_ONCE: usize = 256;

/// The client that talks to the master, and what is known of the current subscription.
pub(super) struct MasterConnection {
    config: haggle_client::Config,
    /// The gateway's `mesos://` URL, if there is a gateway.
    gateway_url: Option<String>,
    /// What the client reports. `None` until [`Self::connect`] is called.
    updates: Option<mpsc::Receiver<Update>>,
    /// The master that haggle last subscribed to.
    url: Option<Url>,
    /// Sends calls on the current subscription, while there is one.
    pub(super) caller: Option<Caller>,
    /// The client's request for the `FrameworkInfo` to subscribe with, until it is answered.
    pub(super) subscribe_request: Option<oneshot::Sender<FrameworkInfo>>,
    /// When each unanswered offer arrived.
    offer_arrivals: HashMap<OfferId, Instant>,
}

impl MasterConnection {
    pub(super) fn new(config: haggle_client::Config, gateway_url: Option<String>) -> Self {
        Self {
            config,
            gateway_url,
            updates: None,
            url: None,
            caller: None,
            subscribe_request: None,
            offer_arrivals: HashMap::new(),
        }
    }

    /// Starts the client, which subscribes now and whenever the subscription is lost.
    pub(super) fn connect(&mut self) {
        self.updates = Some(haggle_client::connect(self.config.clone()));
    }

    /// Stops the client, which ends the subscription.
    pub(super) fn close(&mut self) {
        self.updates = None;
    }

    /// The master that haggle last subscribed to.
    pub(super) fn url(&self) -> Option<&Url> {
        self.url.as_ref()
    }

    /// Waits for updates, and adds them to `updates`. False if the client has stopped.
    pub(super) async fn receive(&mut self, updates: &mut Vec<Update>) -> bool {
        match &mut self.updates {
            Some(receiver) => receiver.recv_many(updates, MAX_UPDATES_AT_ONCE).await > 0,
            None => std::future::pending().await,
        }
    }

    /// An update that has arrived already, if there is one.
    pub(super) fn try_receive(&mut self) -> Option<Update> {
        self.updates.as_mut()?.try_recv().ok()
    }

    /// Notes a new subscription to `master`. Gives the URL at which tasks that start frameworks of
    /// their own should find the master.
    pub(super) fn handle_connected(&mut self, master: Url, caller: Caller) -> String {
        // Spark's driver follows ZooKeeper by itself, but not a redirect. It needs no password, since
        // masters let anyone read their nodes.
        let url_for_tasks = match (&self.gateway_url, &self.config.masters) {
            (Some(gateway), _) => gateway.clone(),
            (None, Masters::Elected(address)) => format!("mesos://{address}"),
            (None, Masters::Listed(_)) => format!("mesos://{}", master.authority()),
        };
        self.url = Some(master);
        self.caller = Some(caller);
        url_for_tasks
    }

    pub(super) fn handle_disconnected(&mut self) {
        self.caller = None;
        self.offer_arrivals.clear();
    }

    /// Logs `event`, and notes when its offers came.
    pub(super) fn note_event(&mut self, event: &Event) {
        if let Some(subscribed) = &event.subscribed
            && let Some(master) = &self.url
        {
            let framework = subscribed.framework_id.value.as_str();
            tracing::info!(framework, "subscribed to {}", master.authority());
        }
        if let Some(offers) = &event.offers {
            let now = Instant::now();
            self.offer_arrivals.extend(offers.offers.iter().map(|offer| (offer.id.clone(), now)));
        }
        if let Some(rescind) = &event.rescind {
            self.offer_arrivals.remove(&rescind.offer_id);
        }
        if let Some(update) = &event.update {
            let status = &update.status;
            let (task, state) = (status.task_id.value.as_str(), status.state());
            // An update without a uuid is the master's own, and mostly answers a reconciliation.
            let is_news = status.uuid.is_some()
                || (status.message.is_some() && state != TaskState::TaskRunning);
            if is_news {
                tracing::info!(task, "{}", state.as_str_name());
            } else {
                tracing::debug!(task, "{}", state.as_str_name());
            }
        }
    }

    /// Forgets an offer that is being answered, and returns when it arrived.
    pub(super) fn take_arrival(&mut self, offer: &OfferId) -> Option<Instant> {
        self.offer_arrivals.remove(offer)
    }
}
