//! The gateway: a port on which frameworks take haggle for the master.
//!
//! The [`door`] tells the two protocols apart, and [`v1`] or [`v0`] subscribes to the master with the
//! framework's own credentials. From then on each framework has a [`session`]: a task of its own
//! around a [`Gate`](haggle_engine::gateway::Gate), with its own policy instances and its own
//! bounded buffers, so that it can hold up no other.

mod auth;
pub(crate) mod door;
mod outbox;
pub(crate) mod publish;
mod session;
mod upstream;
mod v0;
mod v1;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use haggle_client::Credentials;
use haggle_engine::gateway::{Charges, Driver, Enrolment, Gate, Regime};
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::v0::Pid;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use self::auth::Challenges;
use self::session::{Arrival, Control, Incoming, Session};
use crate::api::views::FrameworkView;
use crate::daemon::Observer;
use crate::daemon::core::Handle;

/// The most frameworks, counting those that are subscribing and those that have gone.
const MAX_FRAMEWORKS: usize = 2048;

/// How the gateway is set up.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The secrets that a v0 driver can prove that it knows.
    pub(crate) credentials: Vec<Credentials>,
    /// What the dispatcher's drivers are pointed at.
    pub(crate) url: String,
    pub(crate) publication: Option<publish::Publication>,
}

/// The gateway of a daemon that leads.
pub(crate) struct Gateway {
    settings: Settings,
    client: haggle_client::Config,
    core: Handle,
    regime: watch::Receiver<Arc<Regime>>,
    observer: Observer,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    sessions: BTreeMap<FrameworkId, Mailbox>,
    /// The framework of each v0 driver, and the drivers whose first SUBSCRIBE is on its way.
    drivers: HashMap<Pid, FrameworkId>,
    subscribing: HashSet<Pid>,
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
    pub(crate) fn open(
        settings: Settings,
        client: haggle_client::Config,
        core: Handle,
        regime: watch::Receiver<Arc<Regime>>,
        observer: Observer,
        stored: BTreeMap<FrameworkId, (Enrolment, Charges)>,
    ) -> Arc<Self> {
        let registry = Registry { tasks: Some(JoinSet::new()), ..Registry::default() }.into();
        let gateway = Arc::new(Self { settings, client, core, regime, observer, registry });
        for (id, (enrolment, charges)) in stored {
            gateway.start(&mut gateway.registry(), id, enrolment, charges);
        }
        gateway
    }

    /// Stops every session at once. Their frameworks' tasks are left running.
    pub(crate) fn close(&self) {
        *self.registry() = Registry::default();
        self.observer.metrics.frameworks.set(0);
    }

    /// How each framework stands.
    pub(crate) async fn frameworks(&self) -> Vec<FrameworkView> {
        let (mailboxes, mut views) =
            (Vec::from_iter(self.registry().sessions.values().cloned()), Vec::new());
        for mailbox in mailboxes {
            let (sender, view) = oneshot::channel();
            _ = mailbox.control.send(Control::Inspect(sender)).await;
            views.extend(view.await);
        }
        views
    }

    /// There is always room for a framework that is on record.
    fn has_room_for(&self, enrolment: &Enrolment) -> bool {
        let (id, registry) = (enrolment.info().id, self.registry());
        registry.sessions.len() + registry.subscribing.len() < MAX_FRAMEWORKS
            || id.is_some_and(|id| registry.sessions.contains_key(&id))
    }

    fn mailbox(&self, id: &FrameworkId) -> Option<Mailbox> {
        self.registry().sessions.get(id).cloned()
    }

    /// Hands a framework that the master has just accepted to its session.
    fn welcome(self: &Arc<Self>, arrival: Arrival) {
        let (mut registry, id) = (self.registry(), arrival.opened.id.clone());
        if !registry.sessions.contains_key(&id) {
            self.start(&mut registry, id.clone(), arrival.enrolment.clone(), Charges::new());
        }
        registry.assign(&id, arrival.enrolment.driver.as_ref());
        // A framework that is dropped here sees its connection close, and subscribes again.
        _ = registry
            .sessions
            .get(&id)
            .map(|it| it.control.try_send(Control::Arrive(Box::new(arrival))).is_ok());
    }

    fn start(
        self: &Arc<Self>,
        registry: &mut Registry,
        id: FrameworkId,
        enrolment: Enrolment,
        charges: Charges,
    ) {
        let ((control, controls), (calls, incoming)) = (mpsc::channel(16), mpsc::channel(16));
        let Some(tasks) = &mut registry.tasks else { return };
        while tasks.try_join_next().is_some() {}
        let gate = Gate::new(id.clone(), enrolment.clone(), charges, self.regime.borrow().clone());
        tasks.spawn(Session::new(self.clone(), gate).run(controls, incoming));
        registry.assign(&id, enrolment.driver.as_ref());
        registry.sessions.insert(id, Mailbox { control, calls });
        self.observer.metrics.frameworks.set(registry.sessions.len() as i64);
    }

    fn remove(&self, id: &FrameworkId) {
        self.observer.atlas().forget_framework(id);
        let mut registry = self.registry();
        registry.assign(id, None);
        registry.sessions.remove(id);
        self.observer.metrics.frameworks.set(registry.sessions.len() as i64);
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        crate::lock(&self.registry)
    }
}

impl Registry {
    fn assign(&mut self, id: &FrameworkId, driver: Option<&Driver>) {
        self.drivers.retain(|_, framework| framework != id);
        self.drivers.extend(driver.map(|driver| (driver.pid.clone(), id.clone())));
    }
}

/// 128 bits that nobody can guess, in hexadecimal.
fn nonce() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok().map(|()| hex::encode(bytes))
}
