//! The flags of `haggle serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use haggle_client::{Masters, zk};
use haggle_resources::Scalar;
use ipnet::IpNet;

use super::values::{SensitiveParser, file, network, record_limit, socket_address, value_or_file};
use super::{DEFAULT_LISTEN, Settings};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(Parser)]
pub(crate) struct Serve {
    /// The masters: HOST:PORT or an http(s) URL, several of those with commas, zk://HOSTS/PATH, or a file:// that holds one
    #[arg(long, value_name = "ADDR", value_parser = SensitiveParser::<Masters>::default())]
    pub(crate) master: Masters,
    /// The folder for the state, which one daemon has to itself
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: PathBuf,
    /// Keep the state in ZooKeeper instead, and elect a leader among the daemons that share it
    #[arg(long, value_name = "zk://HOSTS/PATH", value_parser = SensitiveParser::<zk::Address>::default())]
    pub(crate) state_zk: Option<zk::Address>,
    /// How long a leader may be silent before ZooKeeper lets another lead
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = haggle_input::duration)]
    pub(crate) zk_session_timeout: Duration,
    /// Where the API listens; anywhere but loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_LISTEN, value_parser = socket_address)]
    pub(crate) listen: SocketAddr,
    /// The host by which others reach this daemon, if not the one that it listens on; a port is the gateway's
    #[arg(long, value_name = "ADDR")]
    pub(crate) advertise: Option<String>,
    /// A file that holds the bootstrap token, an admin's, which is read again on SIGHUP; or set HAGGLE_TOKEN
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) token_file: Option<PathBuf>,
    /// Speak TLS on the API and the gateway, with this PEM chain; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key", value_parser = file())]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", value_parser = file())]
    pub(crate) tls_key: Option<PathBuf>,
    /// A role to take offers in; several go with commas or repeats [default: spark.mesos.role, or *]
    #[arg(long, value_delimiter = ',')]
    pub(crate) role: Vec<String>,
    /// The framework's name
    #[arg(long, default_value = "haggle")]
    pub(crate) name: String,
    /// The user that tasks run as [default: the user that runs haggle]
    #[arg(long)]
    pub(crate) user: Option<String>,
    /// The framework's principal
    #[arg(long, value_name = "NAME", value_parser = value_or_file)]
    pub(crate) principal: Option<String>,
    /// A file that holds the principal's secret
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) secret_file: Option<PathBuf>,
    /// A file with the principal and the secret that `job logs` gives the agents, if they ask for a login
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) agent_credential: Option<PathBuf>,
    /// For masters and agents: trust only the authorities in this PEM file, and speak TLS to masters found in ZooKeeper
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) ca_file: Option<PathBuf>,
    /// How long to wait for a task on an unreachable agent before it counts as lost, behind the gateway too
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = haggle_input::duration)]
    pub(crate) unreachable_grace: Duration,
    /// Delete the jobs that have ended, except for the last N and those that have volumes [default: keep all]
    #[arg(long, value_name = "N")]
    pub(crate) keep_ended_jobs: Option<usize>,
    /// Delete a job this long after it has ended, unless it has volumes [default: never]
    #[arg(long, value_name = "DURATION", value_parser = haggle_input::duration)]
    pub(crate) keep_ended_jobs_for: Option<Duration>,
    /// Take spark-submit's cluster-mode submissions here
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    pub(crate) spark_rest: Option<SocketAddr>,
    /// The networks that may use --spark-rest, besides loopback; required anywhere else
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network, requires = "spark_rest")]
    pub(crate) spark_rest_allow: Vec<IpNet>,
    /// Refuse a submission to --spark-rest that has no token in its `spark.haggle.token`
    #[arg(long, requires = "spark_rest")]
    pub(crate) spark_rest_require_token: bool,
    /// Refuse a kill on --spark-rest that has no token, as none from spark-submit has
    #[arg(long, requires = "spark_rest")]
    pub(crate) spark_rest_no_kill: bool,
    /// Stand in for the master here, so that frameworks see only what the policies allow
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    pub(crate) gateway: Option<SocketAddr>,
    /// The secrets that v0 frameworks authenticate with, in the format of a master's --credentials
    #[arg(long, value_name = "FILE", requires = "gateway", value_parser = file())]
    pub(crate) gateway_credentials: Option<PathBuf>,
    /// Announce the gateway here, for zk:// frameworks [default: `gateway` under --state-zk]
    #[arg(long, value_name = "zk://HOSTS/PATH", value_parser = SensitiveParser::<zk::Address>::default(), requires = "gateway")]
    pub(crate) gateway_zk: Option<zk::Address>,
    /// Answer a v0 framework at the address that it names, even if it connects from another
    #[arg(long, requires = "gateway")]
    pub(crate) gateway_any_pid: bool,
    /// With --tls-cert: also serve v1 frameworks that speak no TLS
    #[arg(long, requires = "gateway", requires = "tls_cert")]
    pub(crate) gateway_plain_v1: bool,
    /// Append each decision to this file as a line of JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) decision_log: Option<PathBuf>,
    /// Record every round here, for `haggle replay`; older segments become FILE.1 and so on
    #[arg(long, value_name = "FILE")]
    pub(crate) record: Option<PathBuf>,
    /// The most that the recording's segments may take together
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = record_limit, requires = "record")]
    pub(crate) record_limit: Scalar,
    /// The least important messages to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub(crate) log_level: tracing::Level,
    /// How to write the log
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
    #[command(flatten)]
    pub(crate) settings: Settings,
}
