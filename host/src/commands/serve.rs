//! `haggle serve`: checking the flags, opening the ports, and running the daemon.

mod gateway;
mod login;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use haggle_client::http::{Trust, Url};
use haggle_client::{Credentials, MasterDetector};
use haggle_daemon::{
    Addresses, Daemon, DecisionLog, ElectionSettings, Heartbeats, Leadership, PolicySource,
    Recorder, Telemetry,
};
use haggle_input::MAX_DOCUMENT;
use haggle_net::descriptors::Shares;
use haggle_net::http::serve_router;
use haggle_net::listener::Acceptor;
use haggle_server::Api;
use haggle_server::explain::Agents;
use haggle_server::spark_rest::SparkRest;
use haggle_spark::{Dispatcher, Properties};
use haggle_store::StateDir;
use haggle_util::RequestError;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::cli::Serve;

/// For how long a connection to the API or to Spark's port may wait for its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn run(arguments: Serve) -> Result<()> {
    Started::new(arguments).await?.run().await
}

/// A daemon whose ports are open.
pub(super) struct Started {
    pub(super) api: SocketAddr,
    arguments: Serve,
    daemon: Daemon,
    folder: StateDir,
    addresses: Addresses,
    servers: JoinSet<()>,
    stop: watch::Sender<bool>,
    recording: Option<std::thread::JoinHandle<()>>,
}

impl Started {
    pub(super) async fn new(arguments: Serve) -> Result<Self> {
        let Serve { settings, listen, spark_rest, spark_rest_allow, .. } = &arguments;
        let token = haggle_input::token(arguments.token_file.as_deref())?;
        if token.is_none() && !listen.ip().is_loopback() {
            bail!(
                "--listen {listen} is not loopback, so it needs a token; give one with --token-file or HAGGLE_TOKEN"
            );
        }
        if let Some(address) =
            spark_rest.filter(|it| !it.ip().is_loopback() && spark_rest_allow.is_empty())
        {
            bail!(
                "--spark-rest {address} is not loopback, and spark-submit sends no token; list the networks that may submit with --spark-rest-allow"
            );
        }
        let mut properties = settings.properties()?;
        if let Ok(home) = std::env::var("SPARK_HOME") {
            properties.0.entry("spark.home".to_owned()).or_insert(home);
        }
        let mut dispatcher = Dispatcher::new(properties.clone())?;
        let scheduler = scheduler_config(&arguments, &properties, &dispatcher)?;
        dispatcher.roles.clone_from(&scheduler.roles);
        let client = client_config(&arguments, &properties, scheduler.principal.clone())?;

        let folder = StateDir::lock(&arguments.state_dir).map_err(RequestError::unavailable)?;
        if arguments.state_zk.is_some() && StateDir::has_state(&arguments.state_dir) {
            bail!(
                "{} has state of its own, which --state-zk would ignore; move that with `haggle state`, and give a new --state-dir",
                arguments.state_dir.display()
            );
        }
        let (stop, hangup) = (watch::Sender::new(false), Arc::new(Notify::new()));
        watch_signals(stop.clone(), hangup.clone())?;
        let sandbox = haggle_catalog::sandbox(Some(&arguments.state_dir))?;
        let limit = arguments.record_limit.get() / 1000 * (1 << 20);
        let (recorder, recording) =
            arguments.record.clone().map(|path| Recorder::start(path, limit)).transpose()?.unzip();
        let mut daemon = Daemon {
            scheduler,
            client,
            policy_source: PolicySource {
                sandbox,
                config: settings.config.clone(),
                properties,
                hangup,
            },
            telemetry: Arc::new(Telemetry::new(
                arguments.decision_log.clone().map(DecisionLog::start).transpose()?,
            )),
            recorder,
            heartbeats: Heartbeats::default(),
            gateway: None,
            leadership: watch::Sender::new(Leadership::Waiting("starting".to_owned())),
            stop: stop.subscribe(),
        };

        let (mut servers, shares) = (JoinSet::new(), Shares::claim());
        let router = Api {
            leadership: daemon.watch_leadership(),
            telemetry: daemon.telemetry.clone(),
            heartbeats: daemon.heartbeats.clone(),
            token: token.map(Into::into),
            agents: Arc::new(Agents::new(daemon.client.clone())),
        }
        .router();
        let api = open(&mut servers, "the API", *listen, router, shares, &stop).await?;
        let mut addresses =
            Addresses { api: Some(advertised(&arguments, api)?), ..Addresses::default() };
        if let Some(address) = *spark_rest {
            let router = SparkRest {
                leadership: daemon.watch_leadership(),
                dispatcher,
                allowed: spark_rest_allow.clone(),
            }
            .router();
            let address =
                open(&mut servers, "Spark's REST port", address, router, shares, &stop).await?;
            addresses.spark_rest = Some(advertised(&arguments, address)?);
        }
        if let Some(address) = arguments.gateway {
            let socket = bind(address).await?;
            let address = socket.local_addr()?;
            let (settings, door, public) =
                gateway::configure(&arguments, &daemon, address, shares)?;
            (daemon.gateway, addresses.gateway) = (Some(settings), Some(public));
            tracing::info!("the gateway is at {address}");
            servers.spawn(door.serve(socket, stop.subscribe()));
        }
        Ok(Self { api, arguments, daemon, folder, addresses, servers, stop, recording })
    }

    /// Runs until SIGTERM or SIGINT, which leave tasks running, or until it cannot go on.
    pub(super) async fn run(self) -> Result<()> {
        let result = match &self.arguments.state_zk {
            Some(address) => {
                let settings = ElectionSettings {
                    address: address.clone(),
                    session_timeout: self.arguments.zk_session_timeout,
                    own_addresses: self.addresses,
                };
                self.daemon.run_elected(&self.folder, &settings).await
            }
            None => self.daemon.run_alone(self.folder).await,
        };
        self.stop.send_replace(true);
        // Time enough for those who are waiting to hear what happened.
        _ = tokio::time::timeout(Duration::from_secs(1), self.servers.join_all()).await;
        if let Some((recorder, thread)) = self.daemon.recorder.clone().zip(self.recording) {
            let closing = tokio::task::spawn_blocking(move || {
                recorder.finish();
                _ = thread.join();
            });
            _ = tokio::time::timeout(Duration::from_secs(10), closing).await;
        }
        tracing::info!("stopped; tasks are left running");
        result.map_err(|error| {
            if error.is::<haggle_store::Error>() {
                RequestError::unavailable(error).into()
            } else {
                error
            }
        })
    }
}

fn scheduler_config(
    arguments: &Serve,
    properties: &Properties,
    dispatcher: &Dispatcher,
) -> Result<haggle_engine::Config> {
    let mut roles = arguments.role.clone();
    if roles.is_empty() {
        roles.push(
            properties
                .get("spark.mesos.role")
                .filter(|role| !role.is_empty())
                .unwrap_or("*")
                .to_owned(),
        );
    }
    roles.sort();
    roles.dedup();
    if let Some(role) = roles.iter().find(|role| {
        role.is_empty() || role.contains(|c: char| c.is_whitespace() || c.is_control())
    }) {
        bail!("`{}` cannot be a role; repeat --role for several", role.escape_debug());
    }
    let own_user = || uzers::get_effective_username().and_then(|name| name.into_string().ok());
    Ok(haggle_engine::Config {
        name: arguments.name.clone(),
        user: arguments
            .user
            .clone()
            .or_else(own_user)
            .context("cannot tell which user this is; give --user")?,
        principal: login::principal(arguments, properties)?,
        roles,
        unreachable_grace: arguments.unreachable_grace,
        handlers: vec![Arc::new(dispatcher.handler)],
        has_gateway: arguments.gateway.is_some(),
        ..haggle_engine::Config::default()
    })
}

fn client_config(
    arguments: &Serve,
    properties: &Properties,
    principal: Option<String>,
) -> Result<haggle_client::Config> {
    let secret = login::secret(arguments, properties)?;
    ensure!(secret.is_none() || principal.is_some(), "a secret needs a --principal");
    let trust = match &arguments.ca_file {
        Some(path) => Trust::only(&haggle_input::read(path, MAX_DOCUMENT)?)
            .with_context(|| path.display().to_string())?,
        None => Trust::default(),
    };
    Ok(haggle_client::Config {
        masters: arguments.master.clone(),
        credentials: principal
            .zip(secret)
            .map(|(principal, secret)| Credentials { principal, secret }),
        trust,
        elected_tls: arguments.ca_file.is_some(),
        election: MasterDetector::default(),
    })
}

/// Serves `router` until it is time to stop, and gives the address that it got.
async fn open(
    servers: &mut JoinSet<()>,
    name: &'static str,
    address: SocketAddr,
    router: Router,
    shares: Shares,
    stop: &watch::Sender<bool>,
) -> Result<SocketAddr> {
    let socket = bind(address).await?;
    let address = socket.local_addr()?;
    tracing::info!("{name} is at http://{address}");
    let listener = Acceptor { name, socket, idle_timeout: IDLE_TIMEOUT, stop: stop.subscribe() };
    servers.spawn(listener.run(move || shares.api, move |it| serve_router(it, router.clone())));
    Ok(address)
}

async fn bind(address: SocketAddr) -> Result<TcpListener, RequestError> {
    let listener = TcpListener::bind(address).await;
    listener
        .map_err(|error| RequestError::Unavailable(format!("cannot listen on {address}: {error}")))
}

/// The URL by which others reach the port at `address`.
fn advertised(arguments: &Serve, address: SocketAddr) -> Result<String> {
    let Some(advertise) = &arguments.advertise else {
        let ambiguous = arguments.state_zk.is_some() && address.ip().is_unspecified();
        ensure!(
            !ambiguous,
            "standbys cannot send clients to {address}; give this machine's name with --advertise"
        );
        return Ok(format!("http://{address}"));
    };
    Ok(format!(
        "http://{}:{}",
        Url::parse(advertise, 0).context("--advertise")?.host(),
        address.port()
    ))
}

fn watch_signals(stop: watch::Sender<bool>, hangup: Arc<Notify>) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut reload = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => stop.send_modify(|stop| *stop = true),
                _ = interrupt.recv() => stop.send_modify(|stop| *stop = true),
                _ = reload.recv() => hangup.notify_one(),
            }
        }
    });
    Ok(())
}
