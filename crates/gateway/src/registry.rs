//! The gateway's table of sessions, and the indexes that lead from a request to its session.

use std::collections::{BTreeMap, HashMap, HashSet};

use haggle_engine::proxy::Driver;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::v0::Pid;
use tokio::task::JoinSet;

use crate::cram_md5::Authenticator;
use crate::mailbox::Mailbox;

/// Every framework that has a session. The default value is a closed registry, which is empty and starts
/// no sessions.
#[derive(Default)]
pub(crate) struct Registry {
    sessions: BTreeMap<FrameworkId, Mailbox>,
    /// Every session's task. It is `None` once the daemon has stopped leading.
    tasks: Option<JoinSet<()>>,
    /// The framework of each v0 driver.
    drivers: HashMap<Pid, FrameworkId>,
    /// The framework of each v1 stream, by the stream's id. Only a framework's latest stream is here.
    streams: HashMap<String, FrameworkId>,
    /// The v0 drivers whose first SUBSCRIBE is on its way to the master.
    pub(crate) subscribing_drivers: HashSet<Pid>,
    pub(crate) authenticator: Authenticator,
}

impl Registry {
    /// Creates an empty registry that can start sessions.
    pub(crate) fn open() -> Self {
        Self { tasks: Some(JoinSet::new()), ..Self::default() }
    }

    /// Spawns a framework's `session`, and keeps its mailbox. A closed registry drops both.
    pub(crate) fn spawn_session(
        &mut self,
        id: FrameworkId,
        mailbox: Mailbox,
        session: impl Future<Output = ()> + Send + 'static,
    ) {
        let Some(tasks) = &mut self.tasks else { return };
        // A task that has ended takes up memory until it is joined.
        while tasks.try_join_next().is_some() {}
        tasks.spawn(session);
        self.sessions.insert(id, mailbox);
    }

    /// Removes a framework whose session has ended.
    pub(crate) fn remove(&mut self, id: &FrameworkId) {
        self.forget_scheduler(id);
        self.sessions.remove(id);
    }

    /// Notes how a framework's scheduler is recognised: by its v0 `driver`, or by its v1 `stream_id`. The
    /// framework's previous scheduler is no longer recognised.
    pub(crate) fn set_scheduler(
        &mut self,
        id: &FrameworkId,
        driver: Option<&Driver>,
        stream_id: Option<&str>,
    ) {
        self.forget_scheduler(id);
        if let Some(driver) = driver {
            self.drivers.insert(driver.pid.clone(), id.clone());
        }
        if let Some(stream_id) = stream_id {
            self.streams.insert(stream_id.to_owned(), id.clone());
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.tasks.is_none()
    }

    pub(crate) fn session_count(&self) -> usize {
        self.sessions.len()
    }

    pub(crate) fn mailbox(&self, id: &FrameworkId) -> Option<&Mailbox> {
        self.sessions.get(id)
    }

    /// Every session's mailbox, in the order of the frameworks' ids.
    pub(crate) fn mailboxes(&self) -> Vec<Mailbox> {
        self.sessions.values().cloned().collect()
    }

    /// The mailbox of the framework whose current v0 driver has this pid.
    pub(crate) fn driver_mailbox(&self, pid: &Pid) -> Option<&Mailbox> {
        self.sessions.get(self.drivers.get(pid)?)
    }

    /// Whether `pid` is that of some framework's current v0 driver.
    pub(crate) fn has_driver(&self, pid: &Pid) -> bool {
        self.drivers.contains_key(pid)
    }

    /// Whether `stream_id` is that of some framework's current v1 stream.
    pub(crate) fn has_stream(&self, stream_id: &str) -> bool {
        self.streams.contains_key(stream_id)
    }

    fn forget_scheduler(&mut self, id: &FrameworkId) {
        self.streams.retain(|_, framework| framework != id);
        self.drivers.retain(|_, framework| framework != id);
    }
}
