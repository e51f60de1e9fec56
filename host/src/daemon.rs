//! The daemon: the engine, with sockets, storage and threads around it.
//!
//! One task, the [`actor`], owns the scheduler and never waits for anything. Rounds run on a thread
//! of their own. So does the [`store_writer`], which holds back calls and replies until what they rest on
//! is stored. The [`policy_manager`] compiles and checks policies before the core sees them.

pub(crate) mod actor;
pub(crate) mod audit_log;
pub(crate) mod decision_history;
mod decision_log;
mod heartbeat;
pub(crate) mod metrics;
pub(crate) mod policy_manager;
pub(crate) mod policy_state;
mod quarantine;
mod recorder;
mod reload;
pub(crate) mod shadow;
mod size;
mod store_writer;
mod telemetry;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haggle_client::zk;
use haggle_engine::Scheduler;
use haggle_store::{Election, Loaded, StateDir, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::actor::{Handle, SchedulerActor};
pub(crate) use self::decision_log::DecisionLog;
pub(crate) use self::heartbeat::Heartbeat;
use self::policy_manager::PolicyManager;
use self::policy_state::PolicyState;
pub(crate) use self::recorder::Recorder;
use self::reload::Reloader;
pub(crate) use self::reload::Source;
pub(crate) use self::telemetry::{PolicyStats, Telemetry};
use crate::gateway::{self, Gateway};
use crate::{RequestError, secrets};

/// Everything that a daemon is started with.
pub(crate) struct Daemon {
    pub(crate) scheduler: haggle_engine::Config,
    pub(crate) client: haggle_client::Config,
    pub(crate) source: Source,
    pub(crate) telemetry: Telemetry,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) store_heartbeat: Heartbeat,
    pub(crate) gateway: Option<gateway::GatewaySettings>,
    pub(crate) leadership: watch::Sender<Leadership>,
    /// Becomes true when it is time to stop.
    pub(crate) stop: watch::Receiver<bool>,
}

/// What the daemon is doing, which decides how its API answers.
#[derive(Clone)]
pub(crate) enum Leadership {
    /// Neither leading nor following, for this reason.
    Waiting(String),
    /// Another daemon leads.
    Standby(Addresses),
    Leader(Leader),
}

/// The ways into a daemon that leads.
#[derive(Clone)]
pub(crate) struct Leader {
    pub(crate) actor: Handle,
    pub(crate) policy_manager: Arc<PolicyManager>,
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
    pub(crate) async fn run_alone(&self, folder: StateDir) -> Result<()> {
        let store = tokio::task::spawn_blocking(|| folder.open()).await??;
        self.lead(store, || Ok(()), std::future::pending()).await
    }

    /// Stands for election, leads when it wins, and stands again when it is deposed.
    pub(crate) async fn run_elected(
        &self,
        folder: &StateDir,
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
            self.leadership.send_replace(Leadership::Standby(leader));
        };
        loop {
            let election = async {
                Election::enter(address, session_timeout, &about).await?.win(follow).await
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
            self.leadership.send_replace(Leadership::Waiting(error.to_string()));
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn lead(
        &self,
        mut store: Box<dyn Store>,
        opened: impl FnOnce() -> Result<(), haggle_store::Error>,
        deposed: impl Future<Output = ()>,
    ) -> Result<()> {
        self.leadership.send_replace(Leadership::Waiting("reading the state".to_owned()));
        let source = self.source.clone();
        let (store, mut stored, frameworks, state, catalog) =
            tokio::task::spawn_blocking(move || {
                let Loaded { scheduler: stored, gateway, policies, components } =
                    Loaded::open(&mut *store)?;
                let (state, catalog) =
                    PolicyState::open(policies, components, &source, &mut *store)?;
                anyhow::Ok((store, stored, gateway.frameworks, state, catalog))
            })
            .await??;

        opened()?;
        // A policy that is named by its URL has any secret in that name masked. A holding with the
        // unmasked name would seem to have lost its policy, and would be released.
        for holding in stored.holdings.values_mut() {
            holding.policy = secrets::shown_name(&holding.policy).into();
        }
        let policies = Arc::new(state.active()?);
        if self.gateway.is_none() && !(frameworks.is_empty() && state.rules.is_empty()) {
            tracing::warn!("there are frameworks or rules for the gateway, but no --gateway");
        }
        let scheduler = Scheduler::new(self.scheduler.clone(), policies.clone(), stored);
        tracing::info!(
            "starting with {} on record",
            crate::output::count(scheduler.jobs().count(), "job")
        );
        let (mut actor, handle) = SchedulerActor::start(self, scheduler, store)?;
        let policy_manager = Arc::new(PolicyManager::new(
            state,
            policies,
            catalog,
            handle.clone(),
            self.telemetry.clone(),
        ));
        let serve = async {
            // Before the first offer, so that a config file which changed meanwhile is in force.
            let reloader = Reloader::start(&policy_manager, &self.source).await;
            _ = handle.run(|actor, _| actor.connect()).await;
            let gateway = self.gateway.clone().map(|settings| {
                let (client, policy_set) =
                    (self.client.clone(), policy_manager.policy_set.subscribe());
                Gateway::open(
                    settings,
                    client,
                    handle.clone(),
                    policy_set,
                    self.telemetry.clone(),
                    frameworks,
                )
            });
            self.leadership.send_replace(Leadership::Leader(Leader {
                actor: handle.clone(),
                policy_manager: policy_manager.clone(),
                gateway,
            }));
            let announce = async {
                if let Some(publication) =
                    self.gateway.as_ref().and_then(|it| it.publication.as_ref())
                {
                    publication.keep_up().await;
                }
            };
            let quarantine =
                quarantine::watch(&policy_manager, &self.telemetry, self.telemetry.fault_reports());
            tokio::join!(reloader.watch(), announce, quarantine);
        };
        let result = tokio::select! {
            error = actor.run() => Err(error),
            () = serve => Err(RequestError::Unavailable("cannot watch the config file".to_owned()).into()),
            () = deposed => Err(haggle_store::Error::Deposed.into()),
            () = self.stopped() => Ok(()),
        };
        if let Leadership::Leader(leader) =
            self.leadership.send_replace(Leadership::Waiting("stopping".to_owned()))
        {
            leader.gateway.iter().for_each(|gateway| gateway.close());
        }
        actor.finish().await;
        result
    }

    async fn stopped(&self) {
        _ = self.stop.clone().wait_for(|stop| *stop).await;
    }
}
