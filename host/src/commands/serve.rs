//! `haggle serve`: checks the flags, opens the ports, and runs the daemon.

mod config;
mod gateway;
mod login;
mod ports;
mod signals;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, bail};
use haggle_daemon::{
    Addresses, Agents, Authenticator, Daemon, DecisionLog, ElectionSettings, Heartbeats,
    Leadership, PolicySource, Recorder, Telemetry,
};
use haggle_server::spark_rest::SparkAccess;
use haggle_spark::Dispatcher;
use haggle_store::StateDir;
use haggle_util::RequestError;
use tokio::sync::{Notify, watch};

use self::ports::Ports;
use crate::cli::Serve;

/// How long the daemon's exit waits for the recording to be written out and closed.
const RECORDING_CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(arguments: Serve) -> Result<()> {
    BoundDaemon::new(arguments).await?.run().await
}

/// A daemon whose ports are open, but which has not yet loaded its state or subscribed.
pub(super) struct BoundDaemon {
    /// The address that the API is bound to.
    pub(super) api: SocketAddr,
    arguments: Serve,
    daemon: Daemon,
    state_dir: StateDir,
    /// The addresses by which others reach the ports.
    addresses: Addresses,
    ports: Ports,
    /// The thread that writes the recording, if there is one.
    recording_thread: Option<JoinHandle<()>>,
}

impl BoundDaemon {
    /// Checks the flags, locks the state folder, and opens the ports.
    pub(super) async fn new(arguments: Serve) -> Result<Self> {
        let token = haggle_input::token(arguments.token_file.as_deref())?;
        config::check_exposure(&arguments, token.as_deref())?;
        let properties = config::properties(&arguments)?;
        let mut dispatcher = Dispatcher::new(properties.clone())?;
        let scheduler = config::scheduler(&arguments, &properties, &dispatcher)?;
        dispatcher.roles.clone_from(&scheduler.roles);
        let client = config::client(&arguments, &properties, scheduler.principal.clone())?;
        let state_dir = lock_state_dir(&arguments)?;

        let stop = watch::Sender::new(false);
        let hangup = Arc::new(Notify::new());
        signals::watch(stop.clone(), hangup.clone())?;
        let sandbox = haggle_catalog::sandbox(Some(&arguments.state_dir))?;
        let (recorder, recording_thread) = start_recorder(&arguments)?.unzip();
        let decision_log = arguments.decision_log.clone().map(DecisionLog::start).transpose()?;
        let config = arguments.settings.config.clone();
        let mut daemon = Daemon {
            scheduler,
            agents: Arc::new(Agents::new(client.clone(), login::for_agents(&arguments)?)),
            client,
            authenticator: Arc::new(Authenticator::new(token.as_deref())),
            policy_source: PolicySource {
                sandbox,
                registries: arguments.settings.registries.open(),
                config,
                properties,
                hangup,
            },
            telemetry: Arc::new(Telemetry::new(decision_log)),
            recorder,
            heartbeats: Heartbeats::default(),
            gateway: None,
            leadership: watch::Sender::new(Leadership::Waiting("starting".to_owned())),
            stop: stop.subscribe(),
        };
        if let Some(path) = &arguments.token_file {
            signals::reload_token_on_hangup(path.clone(), &daemon)?;
        }

        let mut ports = Ports::new(stop, tls::start(&arguments, &daemon)?);
        let mut addresses = Addresses::default();
        let api = ports.open_api(arguments.listen, &daemon).await?;
        addresses.api = Some(format!(
            "{}://{}",
            ports::scheme(arguments.tls_cert.is_some()),
            config::advertised(&arguments, api)?
        ));
        if let Some(address) = arguments.spark_rest {
            let access = SparkAccess {
                networks: arguments.spark_rest_allow.clone(),
                submissions_need_token: arguments.spark_rest_require_token,
                kills_need_token: arguments.spark_rest_no_kill,
            };
            let bound = ports.open_spark_rest(address, &daemon, dispatcher, access).await?;
            addresses.spark_rest =
                Some(format!("http://{}", config::advertised(&arguments, bound)?));
        }
        if let Some(address) = arguments.gateway {
            addresses.gateway = Some(ports.open_gateway(address, &mut daemon, &arguments).await?);
        }
        Ok(Self { api, arguments, daemon, state_dir, addresses, ports, recording_thread })
    }

    /// Runs the daemon until it cannot go on, or until SIGTERM or SIGINT. Tasks are left running.
    pub(super) async fn run(self) -> Result<()> {
        let result = match &self.arguments.state_zk {
            Some(address) => {
                let settings = ElectionSettings {
                    address: address.clone(),
                    session_timeout: self.arguments.zk_session_timeout,
                    own_addresses: self.addresses,
                };
                self.daemon.run_elected(&self.state_dir, &settings).await
            }
            None => self.daemon.run_alone(self.state_dir).await,
        };
        self.ports.close().await;
        if let Some(recorder) = self.daemon.recorder.clone()
            && let Some(thread) = self.recording_thread
        {
            let closing = tokio::task::spawn_blocking(move || {
                recorder.finish();
                _ = thread.join();
            });
            _ = tokio::time::timeout(RECORDING_CLOSE_TIMEOUT, closing).await;
        }
        tracing::info!("stopped; tasks are left running");
        match result {
            // A store that fails is no fault of the input, so the exit status is to be 1 and not 2.
            Err(error) if error.is::<haggle_store::Error>() => {
                Err(RequestError::unavailable(error).into())
            }
            other => other,
        }
    }
}

fn lock_state_dir(arguments: &Serve) -> Result<StateDir> {
    let state_dir = StateDir::lock(&arguments.state_dir).map_err(RequestError::unavailable)?;
    if arguments.state_zk.is_some() && StateDir::has_state(&arguments.state_dir) {
        bail!(
            "{} has state of its own, which --state-zk would ignore; move that with \
             `haggle state`, and give a new --state-dir",
            arguments.state_dir.display()
        );
    }
    Ok(state_dir)
}

/// Starts the recorder and its thread, if `--record` is given.
fn start_recorder(arguments: &Serve) -> Result<Option<(Recorder, JoinHandle<()>)>> {
    let Some(path) = &arguments.record else { return Ok(None) };
    // A `Scalar` counts thousandths, here of a MiB.
    let limit_bytes = arguments.record_limit.get() / 1000 * (1 << 20);
    Ok(Some(Recorder::start(path.clone(), limit_bytes)?))
}
