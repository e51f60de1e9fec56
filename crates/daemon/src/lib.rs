//! The daemon: the engine, with sockets, storage and threads around it.
//!
//! A daemon leads alone or by [`election`]. For each [`term`] as leader it starts:
//!
//! - the [`actor`], one task that owns the scheduler and takes typed commands and queries;
//! - the [`store_writer`], which holds calls and replies back until what they rest on is stored;
//! - the manager of the [`policies`], which checks, stores and publishes each swap;
//! - the runner of [`rounds`], which also feeds the shadows and the recorder;
//! - the gateway, which sees all this only through [`gateway_services`].

mod actor;
mod election;
mod gateway_services;
mod heartbeat;
mod leadership;
mod policies;
mod rounds;
mod size;
mod store_writer;
mod telemetry;
mod term;

use std::sync::Arc;

use anyhow::Result;
use haggle_gateway::GatewaySettings;
use haggle_store::StateDir;
use tokio::sync::watch;

pub use self::actor::{DriverState, DriverStatus, ReleaseKind, WithDryRun, driver_id};
pub use self::election::ElectionSettings;
pub use self::heartbeat::Heartbeats;
pub use self::leadership::{Addresses, Leader, Leadership, LeadershipWatch};
pub use self::policies::{ChangeContext, PolicyArg, PolicySource, SetPolicies, StageChange};
pub use self::rounds::Recorder;
pub use self::telemetry::{DecisionLog, FrameworkOffer, RecentOffer, Telemetry, Timeline};

/// Everything that a daemon is started with. It outlives each term as leader.
pub struct Daemon {
    /// The scheduler's settings.
    pub scheduler: haggle_engine::Config,
    /// How to reach the master.
    pub client: haggle_client::Config,
    /// Where the policies come from.
    pub policy_source: PolicySource,
    /// The gateway's settings, if there is to be one.
    pub gateway: Option<GatewaySettings>,
    /// Where rounds are recorded, if they are.
    pub recorder: Option<Recorder>,
    /// Where decisions and warnings go.
    pub telemetry: Arc<Telemetry>,
    /// Whether the event loop and the store are making progress.
    pub heartbeats: Heartbeats,
    /// Tells the daemon's ports what it is doing.
    pub leadership: watch::Sender<Leadership>,
    /// Becomes true when it is time to stop.
    pub stop: watch::Receiver<bool>,
}

impl Daemon {
    /// Leads alone, on the state in `state_dir`, until it is stopped or cannot store.
    pub async fn run_alone(&self, state_dir: StateDir) -> Result<()> {
        let store = tokio::task::spawn_blocking(|| state_dir.open()).await??;
        self.lead(self.open(store).await?, std::future::pending()).await
    }

    /// A way for a port to follow what the daemon is doing.
    pub fn watch_leadership(&self) -> LeadershipWatch {
        LeadershipWatch(self.leadership.subscribe())
    }

    async fn stopped(&self) {
        // If the sender has gone, nothing could ever stop the daemon, so it stops now.
        _ = self.stop.clone().wait_for(|stop| *stop).await;
    }
}
