//! The daemon: the engine, with sockets, storage and threads around it.
//!
//! A [`Daemon`] leads alone or by `election`. Start reading at `term`, which starts these parts each
//! time that the daemon begins to lead:
//!
//! - the `actor`, one task that owns the scheduler and takes typed commands and queries;
//! - the `store_writer`, which holds calls and replies back until the changes behind them are stored;
//! - the manager of the `policies`, which checks, stores and publishes each swap;
//! - the manager of the named `tokens`, and the `audit` log;
//! - the runner of `rounds`, which also feeds the shadows and the recorder;
//! - the task that keeps the agents' `totals`, from the master's list of `agents`;
//! - the gateway, which reaches the other parts only through `gateway_services`.
//!
//! The HTTP servers reach a daemon through its [`Leadership`], its [`Authenticator`] and its [`Telemetry`].

mod actor;
mod agents;
mod audit;
mod authenticator;
mod daemon;
mod election;
mod gateway_services;
mod heartbeat;
mod leadership;
mod policies;
mod requester;
mod rounds;
mod size;
mod store_writer;
mod telemetry;
mod term;
mod tokens;
mod totals;

pub use self::actor::{
    CordonChange, DriverState, DriverStatus, HostContents, JobPage, JobWait, ReleaseKind, Sandbox,
    WithDryRun, driver_id,
};
pub use self::agents::{AgentList, Agents, FileChunk, Freshness};
pub use self::audit::Action;
pub use self::authenticator::Authenticator;
pub use self::daemon::Daemon;
pub use self::election::ElectionSettings;
pub use self::heartbeat::Heartbeats;
pub use self::leadership::{Addresses, Leader, Leadership, LeadershipWatch};
pub use self::policies::{ChangeContext, PolicyArg, PolicySource, SetPolicies, StageChange};
pub use self::requester::Requester;
pub use self::rounds::Recorder;
pub use self::telemetry::{DecisionLog, FrameworkOffer, RecentOffer, Telemetry};
