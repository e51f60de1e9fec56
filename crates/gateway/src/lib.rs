//! The gateway: a port on which frameworks take haggle for the master.
//!
//! The [`listener`] tells the two protocols apart, and [`v1`] or [`v0`] subscribes to the master with the
//! framework's own credentials. From then on each framework has a [`session`]: a task of its own
//! around a [`FrameworkProxy`](haggle_engine::proxy::FrameworkProxy), with its own policy instances and its own
//! bounded buffers, so that it can hold up no other.

mod arrival;
mod auth;
pub mod listener;
mod notices;
mod outbox;
mod ownership;
pub mod publish;
mod read_only;
mod services;
mod session;
mod upstream;
mod v0;
mod v1;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use haggle_api::FrameworkView;
use haggle_client::Credentials;
use haggle_engine::proxy::{Allocations, Driver, FrameworkProxy, Registration};
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::v0::Pid;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use self::auth::Challenges;
pub use self::listener::{FindLeader, GatewayLocation};
use self::notices::Notices;
pub use self::services::{Commit, Observe, Reserve, Services};
use self::session::{Arrival, Control, Incoming, Session};

/// The most frameworks, counting those that are subscribing and those that have gone.
const MAX_FRAMEWORKS: usize = 2048;
/// The connections that a framework has to the gateway, and that haggle makes for it.
const INBOUND_PER_FRAMEWORK: usize = 2;
const OUTBOUND_PER_FRAMEWORK: usize = 3;
/// The most read-only requests at the master at once, and the most single messages to drivers.
const MAX_SHORT_REQUESTS: usize = 32;
/// The largest body from a caller that has not subscribed, and so the largest SUBSCRIBE.
const MAX_STRANGERS_BODY: usize = 1 << 20;
/// For how long a peer may take over one step, such as accepting a connection.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// How the gateway is set up.
#[derive(Clone, Default)]
pub struct GatewaySettings {
    /// The secrets that a v0 driver can prove that it knows.
    pub credentials: Vec<Credentials>,
    /// What the dispatcher's drivers are pointed at.
    pub url: String,
    /// How many file descriptors its connections may use.
    pub descriptors: usize,
    /// For how long an unreachable task goes on counting against its framework's caps.
    pub unreachable_grace: Duration,
    pub publication: Option<publish::Publication>,
}

/// The gateway of a daemon that leads.
pub struct Gateway {
    settings: GatewaySettings,
    client: haggle_client::Config,
    daemon: Services,
    registry: Mutex<Registry>,
    /// How many SUBSCRIBEs are on their way to the master.
    arriving: AtomicUsize,
    /// Turns to pass a read-only request on, and to send a driver a single message.
    reads: Arc<Semaphore>,
    single_messages: Semaphore,
    notices: Notices,
}

#[derive(Default)]
struct Registry {
    sessions: BTreeMap<FrameworkId, Mailbox>,
    /// The framework of each v0 driver, and the drivers whose first SUBSCRIBE is on its way.
    drivers: HashMap<Pid, FrameworkId>,
    subscribing: HashSet<Pid>,
    /// The id of each v1 framework's latest stream.
    streams: HashMap<String, FrameworkId>,
    challenges: Challenges,
    /// Every session's task. `None` once the daemon has stopped leading.
    tasks: Option<JoinSet<()>>,
}

/// The ways into a session.
#[derive(Clone)]
struct Mailbox {
    control: mpsc::Sender<Control>,
    /// A session that is behind takes no more of these, which slows only their sender.
    calls: mpsc::Sender<Incoming>,
}

impl Gateway {
    /// Starts a session for each framework that is on record.
    pub fn open(
        settings: GatewaySettings,
        client: haggle_client::Config,
        daemon: Services,
        stored: BTreeMap<FrameworkId, (Registration, Allocations)>,
    ) -> Arc<Self> {
        let registry = Registry { tasks: Some(JoinSet::new()), ..Registry::default() }.into();
        let gateway = Arc::new(Self {
            settings,
            client,
            daemon,
            registry,
            arriving: AtomicUsize::new(0),
            reads: Arc::new(Semaphore::new(MAX_SHORT_REQUESTS)),
            single_messages: Semaphore::new(MAX_SHORT_REQUESTS),
            notices: Notices::default(),
        });
        for (id, (registration, allocations)) in stored {
            gateway.start(&mut gateway.registry(), id, registration, allocations);
        }
        gateway
    }

    /// Stops every session at once. Their frameworks' tasks are left running.
    pub fn close(&self) {
        *self.registry() = Registry::default();
        self.daemon.observer.set_framework_count(0);
    }

    /// How each framework stands.
    pub async fn frameworks(&self) -> Vec<FrameworkView> {
        let (mailboxes, mut views) =
            (Vec::from_iter(self.registry().sessions.values().cloned()), Vec::new());
        for mailbox in mailboxes {
            let (sender, view) = oneshot::channel();
            _ = mailbox.control.send(Control::Inspect(sender)).await;
            views.extend(view.await);
        }
        views
    }

    /// What an operator should know of the frameworks that haggle has left alone.
    pub fn warnings(&self) -> Vec<String> {
        self.notices.current()
    }

    /// The frameworks that are on record or are subscribing.
    fn framework_count(&self) -> usize {
        self.registry().sessions.len() + self.arriving.load(Ordering::Relaxed)
    }

    fn max_frameworks(&self) -> usize {
        let per_framework = INBOUND_PER_FRAMEWORK + OUTBOUND_PER_FRAMEWORK;
        MAX_FRAMEWORKS.min(self.settings.descriptors / per_framework)
    }

    fn mailbox(&self, id: &FrameworkId) -> Option<Mailbox> {
        self.registry().sessions.get(id).cloned()
    }

    /// Hands a framework that the master has just accepted to its session.
    fn register(self: &Arc<Self>, arrival: Arrival) {
        let (mut registry, id) = (self.registry(), arrival.opened.id.clone());
        self.start(&mut registry, id.clone(), arrival.registration.clone(), Allocations::new());
        registry.assign(&id, arrival.registration.driver.as_ref());
        registry
            .streams
            .extend(arrival.downstream.stream_id.clone().map(|stream| (stream, id.clone())));
        // A framework that is dropped here sees its connection close, and subscribes again.
        _ = registry
            .sessions
            .get(&id)
            .map(|it| it.control.try_send(Control::Arrive(Box::new(arrival))).is_ok());
    }

    /// Starts a session for a framework, unless it has one.
    fn start(
        self: &Arc<Self>,
        registry: &mut Registry,
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
    ) {
        if registry.sessions.contains_key(&id) {
            return;
        }
        let ((control, controls), (calls, incoming)) = (mpsc::channel(16), mpsc::channel(16));
        let Some(tasks) = &mut registry.tasks else { return };
        while tasks.try_join_next().is_some() {}
        let proxy = self.new_proxy(id.clone(), registration.clone(), allocations);
        tasks.spawn(Session::new(self.clone(), proxy).run(controls, incoming));
        registry.assign(&id, registration.driver.as_ref());
        registry.sessions.insert(id, Mailbox { control, calls });
        self.daemon.observer.set_framework_count(registry.sessions.len());
    }

    fn new_proxy(
        &self,
        id: FrameworkId,
        registration: Registration,
        allocations: Allocations,
    ) -> FrameworkProxy {
        let policy_set = self.daemon.policy_set.borrow().clone();
        FrameworkProxy::new(
            id,
            registration,
            allocations,
            policy_set,
            self.settings.unreachable_grace,
        )
    }

    fn remove(&self, id: &FrameworkId) {
        self.daemon.observer.forget_framework(id);
        let mut registry = self.registry();
        registry.assign(id, None);
        registry.sessions.remove(id);
        self.daemon.observer.set_framework_count(registry.sessions.len());
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        haggle_util::lock(&self.registry)
    }
}

impl Registry {
    /// Forgets how the framework's last scheduler was known, and notes its new driver if it has one.
    fn assign(&mut self, id: &FrameworkId, driver: Option<&Driver>) {
        self.streams.retain(|_, framework| framework != id);
        self.drivers.retain(|_, framework| framework != id);
        self.drivers.extend(driver.map(|driver| (driver.pid.clone(), id.clone())));
    }
}
