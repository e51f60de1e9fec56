//! The gateway during one term as leader: starting and stopping the frameworks' sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use haggle_api::FrameworkView;
use haggle_engine::proxy::{Allocations, Registration};
use haggle_mesos::proto::FrameworkId;
use tokio::sync::{Semaphore, oneshot};

use crate::context::{Context, GatewaySettings};
use crate::limits::{INBOUND_PER_FRAMEWORK, OUTBOUND_PER_FRAMEWORK};
use crate::mailbox::{self, Control, Inbox, Mailbox, NewScheduler};
use crate::registry::Registry;
use crate::services::Services;
use crate::session::{Session, SessionEnd};

/// The most frameworks, counting those that are still subscribing and those that await their teardown.
const MAX_FRAMEWORKS: usize = 2048;
/// The most short-lived outgoing connections of one kind that may be open at once.
const MAX_SHORT_REQUESTS: usize = 32;

/// The gateway of a daemon that leads.
pub struct Gateway {
    pub(crate) context: Arc<Context>,
    /// How many SUBSCRIBEs are on their way to the master.
    pub(crate) subscribing: AtomicUsize,
    /// Limits how many read-only requests are being passed on to the master.
    pub(crate) read_only_permits: Arc<Semaphore>,
    /// Limits how many messages are being sent to v0 drivers that have no session.
    pub(crate) single_message_permits: Semaphore,
}

impl Gateway {
    /// Opens the gateway, and starts a session for each `stored` framework.
    pub fn open(
        settings: GatewaySettings,
        client: haggle_client::Config,
        daemon: Services,
        stored: BTreeMap<FrameworkId, (Registration, Allocations)>,
    ) -> Arc<Self> {
        let gateway = Arc::new(Self {
            context: Arc::new(Context::new(settings, client, daemon)),
            subscribing: AtomicUsize::new(0),
            read_only_permits: Arc::new(Semaphore::new(MAX_SHORT_REQUESTS)),
            single_message_permits: Semaphore::new(MAX_SHORT_REQUESTS),
        });
        for (id, (registration, allocations)) in stored {
            gateway.ensure_session(&mut gateway.context.registry(), id, registration, allocations);
        }
        gateway
    }

    /// Stops every session at once. The frameworks' tasks are left running.
    pub fn close(&self) {
        *self.context.registry() = Registry::default();
        self.context.daemon.observer.set_framework_count(0);
    }

    /// Asks every session for the state of its framework.
    pub async fn frameworks(&self) -> Vec<FrameworkView> {
        let mailboxes = self.context.registry().mailboxes();
        let mut views = Vec::new();
        for mailbox in mailboxes {
            let (reply, view) = oneshot::channel();
            _ = mailbox.control.send(Control::Inspect(reply)).await;
            // A session that has ended meanwhile does not reply.
            if let Ok(view) = view.await {
                views.push(view);
            }
        }
        views
    }

    /// Warnings for `haggle status` about frameworks that haggle could not safely tear down or take back.
    pub fn warnings(&self) -> Vec<String> {
        self.context.notices.current()
    }

    /// How many frameworks have a session or are subscribing.
    pub(crate) fn framework_count(&self) -> usize {
        self.context.registry().session_count() + self.subscribing.load(Ordering::Relaxed)
    }

    /// How many frameworks there may be, given the gateway's share of file descriptors.
    pub(crate) fn max_frameworks(&self) -> usize {
        let per_framework = INBOUND_PER_FRAMEWORK + OUTBOUND_PER_FRAMEWORK;
        MAX_FRAMEWORKS.min(self.context.settings.descriptors / per_framework)
    }

    pub(crate) fn mailbox(&self, id: &FrameworkId) -> Option<Mailbox> {
        self.context.registry().mailbox(id).cloned()
    }

    /// Hands a scheduler that the master has just accepted to its framework's session, which is started if
    /// there is none.
    pub(crate) fn register(self: &Arc<Self>, scheduler: NewScheduler) {
        let NewScheduler { registration, subscription, downstream } = &scheduler;
        let id = subscription.framework_id.clone();
        // A new session waits for this lock before it looks in its inbox, so it will find the scheduler.
        let mut registry = self.context.registry();
        self.ensure_session(&mut registry, id.clone(), registration.clone(), Allocations::new());
        registry.set_scheduler(&id, registration.driver.as_ref(), downstream.stream_id.as_deref());
        // If the gateway has closed or the mailbox is full, the scheduler is dropped. It then sees its
        // connection close, and subscribes again.
        if let Some(mailbox) = registry.mailbox(&id) {
            _ = mailbox.control.try_send(Control::Subscribed(Box::new(scheduler)));
        }
    }

    /// Starts a session for a framework, unless it has one or the gateway has closed.
    pub(crate) fn ensure_session(
        self: &Arc<Self>,
        registry: &mut Registry,
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
    ) {
        if registry.is_closed() || registry.mailbox(&id).is_some() {
            return;
        }
        registry.set_scheduler(&id, registration.driver.as_ref(), None);
        let proxy = self.context.new_proxy(id.clone(), registration, allocations);
        let session = Session::new(self.context.clone(), proxy);
        let (mailbox, inbox) = mailbox::channels();
        registry.spawn_session(id.clone(), mailbox, self.clone().run_session(id, session, inbox));
        self.context.daemon.observer.set_framework_count(registry.session_count());
    }

    /// Runs a session, and removes it from the registry once its framework has been forgotten.
    async fn run_session(self: Arc<Self>, id: FrameworkId, session: Session, mut inbox: Inbox) {
        match session.run(&mut inbox).await {
            SessionEnd::FrameworkForgotten => self.remove_session(&id),
            SessionEnd::CannotStore => return,
        }
        // A scheduler that subscribed while the session was ending gets a new session.
        while let Ok(control) = inbox.control.try_recv() {
            if let Control::Subscribed(scheduler) = control {
                self.register(*scheduler);
            }
        }
    }

    fn remove_session(&self, id: &FrameworkId) {
        let observer = &self.context.daemon.observer;
        observer.forget_framework(id);
        let mut registry = self.context.registry();
        registry.remove(id);
        observer.set_framework_count(registry.session_count());
    }
}
