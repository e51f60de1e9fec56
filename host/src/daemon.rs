//! The daemon: the engine, with sockets, storage and threads around it.
//!
//! One task, the [`core`], owns the scheduler and never waits for anything. Rounds run on a thread
//! of their own. So does the [`journal`], which holds back calls and replies until what they rest on
//! is stored. The [`desk`] compiles and checks policies before the core sees them.

pub(crate) mod annals;
pub(crate) mod atlas;
pub(crate) mod book;
pub(crate) mod core;
mod decision_log;
pub(crate) mod desk;
mod heartbeat;
mod journal;
pub(crate) mod metrics;
mod observer;
mod recorder;
mod reload;
pub(crate) mod shadow;
mod size;
mod warden;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haggle_client::zk;
use haggle_engine::Scheduler;
use haggle_store::{Candidacy, Folder, Loaded, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::book::Book;
use self::core::{Core, Handle};
pub(crate) use self::decision_log::DecisionLog;
use self::desk::Desk;
pub(crate) use self::heartbeat::Heartbeat;
pub(crate) use self::observer::{Account, Observer};
pub(crate) use self::recorder::Recorder;
use self::reload::Reloader;
pub(crate) use self::reload::Source;
use crate::gateway::{self, Gateway};
use crate::{Problem, secrets};

/// Everything that a daemon is started with.
pub(crate) struct Daemon {
    pub(crate) scheduler: haggle_engine::Config,
    pub(crate) client: haggle_client::Config,
    pub(crate) source: Source,
    pub(crate) observer: Observer,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) store_heartbeat: Heartbeat,
    pub(crate) gateway: Option<gateway::Settings>,
    pub(crate) role: watch::Sender<Role>,
    /// Becomes true when it is time to stop.
    pub(crate) stop: watch::Receiver<bool>,
}

/// What the daemon is doing, which decides how its API answers.
#[derive(Clone)]
pub(crate) enum Role {
    /// Neither leading nor following, for this reason.
    Waiting(String),
    /// Another daemon leads.
    Standby(Addresses),
    Leader(Leader),
}

/// The ways into a daemon that leads.
#[derive(Clone)]
pub(crate) struct Leader {
    pub(crate) core: Handle,
    pub(crate) desk: Arc<Desk>,
    pub(crate) gateway: Option<Arc<Gateway>>,
}

/// Where a daemon's ports are, for standbys to send clients to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub(crate) api: Option<String>,
    pub(crate) spark_rest: Option<String>,
    pub(crate) gateway: Option<String>,
}

impl Daemon {
    /// Leads alone, on the state in `folder`, until it is stopped or cannot store.
    pub(crate) async fn run_alone(&self, folder: Folder) -> Result<()> {
        let store = tokio::task::spawn_blocking(|| folder.open()).await??;
        self.lead(store, || Ok(()), std::future::pending()).await
    }

    /// Stands for election, leads when it wins, and stands again when it is deposed.
    pub(crate) async fn run_elected(
        &self,
        folder: &Folder,
        address: &zk::Address,
        session_timeout: Duration,
        own: &Addresses,
    ) -> Result<()> {
        let about = serde_json::to_vec(own)?;
        let follow = |about: &[u8]| {
            let mut leader: Addresses = serde_json::from_slice(about).unwrap_or_default();
            tracing::info!(
                "standing by; the leader is {}",
                leader.api.as_deref().unwrap_or("a command")
            );
            // This daemon's own from before a crash, or the same loopback port on another machine.
            leader.api.take_if(|it| Some(&*it) == own.api.as_ref());
            leader.spark_rest.take_if(|it| Some(&*it) == own.spark_rest.as_ref());
            leader.gateway.take_if(|it| Some(&*it) == own.gateway.as_ref());
            self.role.send_replace(Role::Standby(leader));
        };
        loop {
            let election = async {
                Candidacy::enter(address, session_timeout, &about).await?.win(follow).await
            };
            let outcome = tokio::select! {
                outcome = election => outcome,
                () = self.stopped() => return Ok(()),
            };
            let error = match outcome {
                Ok(lease) => {
                    tracing::info!("elected leader");
                    let opened = || folder.note_seen(address);
                    let result = self
                        .lead(lease.store(folder.has_seen(address)), opened, lease.lost())
                        .await;
                    lease.resign().await;
                    match result.map_err(anyhow::Error::downcast::<haggle_store::Error>) {
                        Ok(()) => return Ok(()),
                        Err(Ok(
                            error @ (haggle_store::Error::Deposed
                            | haggle_store::Error::ZooKeeper(_)),
                        )) => error,
                        Err(Ok(error)) => return Err(error.into()),
                        Err(Err(error)) => return Err(error),
                    }
                }
                Err(error) => error,
            };
            tracing::warn!("{error}; standing for election again");
            self.role.send_replace(Role::Waiting(error.to_string()));
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn lead(
        &self,
        mut store: Box<dyn Store>,
        opened: impl FnOnce() -> Result<(), haggle_store::Error>,
        deposed: impl Future<Output = ()>,
    ) -> Result<()> {
        self.role.send_replace(Role::Waiting("reading the state".to_owned()));
        let source = self.source.clone();
        let (store, mut stored, book, catalog) = tokio::task::spawn_blocking(move || {
            let Loaded { stored, policies, components } = Loaded::open(&mut *store)?;
            let (book, catalog) = Book::open(policies, components, &source, &mut *store)?;
            anyhow::Ok((store, stored, book, catalog))
        })
        .await??;

        opened()?;
        // A policy that is named by its URL has any secret in that name masked. A holding with the
        // unmasked name would seem to have lost its policy, and would be released.
        for holding in stored.holdings.values_mut() {
            holding.policy = secrets::shown_name(&holding.policy).into();
        }
        let (policies, frameworks) =
            (Arc::new(book.active()?), std::mem::take(&mut stored.frameworks));
        if self.gateway.is_none() && !(frameworks.is_empty() && book.rules.is_empty()) {
            tracing::warn!("there are frameworks or rules for the gateway, but no --gateway");
        }
        let scheduler = Scheduler::new(self.scheduler.clone(), policies.clone(), stored);
        tracing::info!(
            "starting with {} on record",
            crate::output::count(scheduler.jobs().count(), "job")
        );
        let (mut core, handle) = Core::start(self, scheduler, store)?;
        let desk =
            Arc::new(Desk::new(book, policies, catalog, handle.clone(), self.observer.clone()));
        let serve = async {
            // Before the first offer, so that a config file which changed meanwhile is in force.
            let reloader = Reloader::start(&desk, &self.source).await;
            _ = handle.run(|core, _| core.connect()).await;
            let gateway = self.gateway.clone().map(|settings| {
                let (client, regime) = (self.client.clone(), desk.regime.subscribe());
                Gateway::open(
                    settings,
                    client,
                    handle.clone(),
                    regime,
                    self.observer.clone(),
                    frameworks,
                )
            });
            self.role.send_replace(Role::Leader(Leader {
                core: handle.clone(),
                desk: desk.clone(),
                gateway,
            }));
            let announce = async {
                if let Some(publication) =
                    self.gateway.as_ref().and_then(|it| it.publication.as_ref())
                {
                    publication.keep_up().await;
                }
            };
            let warden = warden::watch(&desk, &self.observer, self.observer.complaints());
            tokio::join!(reloader.watch(), announce, warden);
        };
        let result = tokio::select! {
            error = core.run() => Err(error),
            () = serve => Err(Problem::Unavailable("cannot watch the config file".to_owned()).into()),
            () = deposed => Err(haggle_store::Error::Deposed.into()),
            () = self.stopped() => Ok(()),
        };
        if let Role::Leader(leader) = self.role.send_replace(Role::Waiting("stopping".to_owned())) {
            leader.gateway.iter().for_each(|gateway| gateway.close());
        }
        core.finish().await;
        result
    }

    async fn stopped(&self) {
        _ = self.stop.clone().wait_for(|stop| *stop).await;
    }
}
