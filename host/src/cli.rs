//! The commands and their flags.
//!
//! clap turns the doc comments here into `--help`, so notes for readers of the code use `//`.

mod agent;
mod job;
pub(crate) mod open;
mod policy;
mod serve;
mod simulate;
mod token;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use haggle_client::zk;
use haggle_model::policy::Stage;
use haggle_model::{Options, Timestamp};

pub(crate) use self::agent::AgentCommand;
pub(crate) use self::job::{JobCommand, ListFlags, LogFlags, WaitFlags};
pub(crate) use self::policy::{
    AuthorCommand, ChainEdit, ManageCommand, PolicyArgs, PolicyCommand, PublishCommand,
};
pub(crate) use self::serve::{LogFormat, Serve};
pub(crate) use self::simulate::Simulate;
pub(crate) use self::token::TokenCommand;
use self::values::{
    SensitiveParser, data_choice, file, pair, settings, socket_address, stage_choice,
};

const DEFAULT_LISTEN: &str = "127.0.0.1:5070";

/// Judges Mesos resource offers with hot-swappable WebAssembly policies.
#[derive(Parser)]
#[command(name = "haggle", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Watch haggle place jobs and swap a policy, on a simulated cluster
    Demo {
        /// Keep it all running afterwards with work flowing, to try the dashboard and commands on
        #[arg(long)]
        keep: bool,
        /// Where its API and its dashboard listen
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = socket_address)]
        listen: SocketAddr,
        /// With --keep: how many agents the cluster then has
        #[arg(long, value_name = "N", default_value = "12", value_parser = clap::value_parser!(u32).range(4..=20_000), requires = "keep")]
        agents: u32,
    },
    /// Judge the offers in a file, without a cluster
    Eval {
        #[command(flatten)]
        inputs: Inputs,
        /// What to print
        #[arg(long, value_enum, default_value = "table")]
        format: Format,
        /// The same as `--format json`
        #[arg(long, conflicts_with = "format")]
        json: bool,
        /// Also show each policy's verdict, score and fuel on each agent, and why each task went where it did
        #[arg(long)]
        explain: bool,
    },
    /// Time one round over the offers in a file
    Bench {
        #[command(flatten)]
        inputs: Inputs,
        /// Also time rounds in which the offers' order and free amounts keep changing, decoding included
        #[arg(long)]
        steady: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Judge a recording's rounds again, and show what would change; the status is 1 if anything would
    Replay {
        /// What `serve --record` wrote; its older segments are read too
        file: PathBuf,
        /// Use these policies for a stage, instead of the recorded ones
        #[arg(long, value_name = "STAGE=POLICY[,POLICY]", value_parser = stage_choice)]
        policy: Vec<(Stage, Vec<String>)>,
        #[command(flatten)]
        settings: Settings,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Forecast how long a workload would wait under a config, and how full the cluster would be
    Simulate(Box<Simulate>),
    /// Check a config file, its policies and its rules, without a daemon
    Check {
        /// The config file
        #[arg(required_unless_present = "config", conflicts_with = "config", value_parser = file())]
        file: Option<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Run the daemon
    Serve(Box<Serve>),
    /// Submit and manage jobs
    Job(WithServer<JobCommand>),
    /// Look at the agents, and cordon or drain one
    Agent(WithServer<AgentCommand>),
    /// See how the teams' queues share the cluster
    Queue(WithServer<QueueCommand>),
    /// Write, test and publish policies; list, shadow and swap the daemon's
    Policy {
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        registries: Registries,
        #[command(subcommand)]
        command: PolicyCommand,
    },
    /// List what is reserved, and free what is left over
    Reservation(WithServer<ReservationCommand>),
    /// Show how the daemon stands with the master
    Status {
        #[command(flatten)]
        server: Server,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop launching tasks; those that run are left alone
    Pause(Server),
    /// Launch tasks again
    Resume(Server),
    /// Kill every job, queued ones too, and remove haggle's framework from Mesos
    Teardown {
        #[command(flatten)]
        server: Server,
        /// Yes, kill every job
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Register as a new framework, after the master has removed the old one
    Renew(Server),
    /// Look at the frameworks behind the gateway
    Framework(WithServer<FrameworkCommand>),
    /// Make, list and revoke named tokens
    Token(WithServer<TokenCommand>),
    /// Show who changed what, and who was refused
    Audit {
        #[command(flatten)]
        server: Server,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Back up or restore the daemon's state
    #[command(subcommand)]
    State(StateCommand),
}

/// Offers, and what asks for them.
#[derive(Args)]
#[command(group = ArgGroup::new("demand").required(true).args(["job", "spark"]))]
pub(crate) struct Inputs {
    /// Offers as JSON or an event stream, /master/state, GET_AGENTS, GET_STATE, or a master's URL; `-` is standard input
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) offers: PathBuf,
    /// Job files, in their order of arrival
    #[arg(long, value_name = "FILE", num_args = 1.., value_parser = file())]
    pub(crate) job: Vec<PathBuf>,
    /// Ask for what this scheduler of Spark's would
    #[arg(long, value_enum, value_name = "SCHEDULER")]
    pub(crate) spark: Option<Spark>,
    /// With `--spark fine`: how many tasks are pending [default: 1]
    #[arg(long, value_name = "N")]
    pub(crate) tasks: Option<u32>,
    /// With `--spark cluster`: CreateSubmissionRequest bodies, one after another or in an array
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) submissions: Option<PathBuf>,
    /// Use these policies for a stage: stock names, names from the config file, .wasm files or oci:// references
    #[arg(long, value_name = "STAGE=POLICY[,POLICY]", value_parser = stage_choice)]
    pub(crate) policy: Vec<(Stage, Vec<String>)>,
    /// Settings, each for those of the policies that take it: a JSON object, or @FILE
    #[arg(long = "settings", value_name = "JSON", value_parser = settings)]
    pub(crate) policy_settings: Option<Options>,
    /// A policy's data file, in place of the config file's
    #[arg(long, value_name = "POLICY=FILE", value_parser = data_choice)]
    pub(crate) data: Vec<(String, PathBuf)>,
    /// Treat the jobs as if the token of this name had submitted them
    #[arg(long, value_name = "NAME")]
    pub(crate) owner: Option<String>,
    /// The time of the round, such as 2030-12-24T23:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = haggle_input::timestamp)]
    pub(crate) time: Option<Timestamp>,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

/// Where policies get their settings.
#[derive(Args, Clone, Default)]
pub(crate) struct Settings {
    /// The config file, which chooses policies and their settings
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) config: Option<PathBuf>,
    /// A file of Spark properties
    #[arg(long, value_name = "FILE", value_parser = file())]
    pub(crate) properties_file: Option<PathBuf>,
    /// A Spark property, over those of the file
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub(crate) conf: Vec<(String, String)>,
    #[command(flatten)]
    pub(crate) registries: Registries,
}

/// How to reach registries.
#[derive(Args, Clone, Default)]
pub(crate) struct Registries {
    /// Also trust the authorities in this PEM file for registries
    #[arg(long, global = true, env = "HAGGLE_REGISTRY_CA_FILE", value_name = "FILE", value_parser = file())]
    pub(crate) registry_ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Spark {
    /// An application's executors
    Coarse,
    /// An application's tasks, in an executor on each agent
    Fine,
    /// The dispatcher's drivers
    Cluster,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// Each offer's outcome, and why jobs wait
    Table,
    /// The same as one JSON object
    Json,
    /// The v1 calls that answer the offers, one JSON object a line
    Mesos,
}

/// How to reach the daemon.
#[derive(Args)]
pub(crate) struct Server {
    /// The daemon's API; with several, separated by commas, the first that answers
    #[arg(long, global = true, env = "HAGGLE_SERVER", hide_env_values = true, value_name = "URL", default_value = DEFAULT_LISTEN)]
    pub(crate) server: String,
    /// A file that holds your token; or set HAGGLE_TOKEN
    #[arg(long, global = true, value_name = "FILE", value_parser = file())]
    pub(crate) token_file: Option<PathBuf>,
    /// Trust only the authorities in this PEM file for the daemon, and speak TLS unless --server says http://
    #[arg(long, global = true, env = "HAGGLE_CA_FILE", value_name = "FILE", value_parser = file())]
    pub(crate) ca_file: Option<PathBuf>,
}

// A subcommand, with the flags that say how to reach the daemon.
#[derive(Args)]
pub(crate) struct WithServer<C: Subcommand> {
    #[command(flatten)]
    pub(crate) server: Server,
    #[command(subcommand)]
    pub(crate) command: C,
}

#[derive(Subcommand)]
pub(crate) enum ReservationCommand {
    /// List what is held and for whom, and anything orphaned
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Free an orphan, or a volume that outlived its reservation
    Release {
        /// Its key in the list
        key: String,
        /// Also destroy its volume, and all the data on it
        #[arg(long)]
        destroy_volume: bool,
        /// Only drop the record, of a reservation that no longer exists
        #[arg(long, conflicts_with = "destroy_volume")]
        forget: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum QueueCommand {
    /// List the queues, with what each uses and what waits in it
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum FrameworkCommand {
    /// List the frameworks behind the gateway
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Explain, by each agent's latest offer, what a framework sees
    Why {
        /// The framework's name or its id, or the name of its Spark driver's job
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// Write the state to a new file: a running daemon's, or that of a store which none is using
    Backup {
        /// `-` is standard output
        file: PathBuf,
        #[command(flatten)]
        store: StoreChoice,
        #[command(flatten)]
        server: Server,
    },
    /// Fill an empty store from a backup
    #[command(mut_group("StoreChoice", |group| group.required(true)))]
    Restore {
        file: PathBuf,
        #[command(flatten)]
        store: StoreChoice,
    },
}

// The store that `haggle state` opens by itself, with no daemon.
#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct StoreChoice {
    /// A state folder
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,
    /// State in ZooKeeper
    #[arg(long, value_name = "zk://HOSTS/PATH", value_parser = SensitiveParser::<zk::Address>::default())]
    pub(crate) state_zk: Option<zk::Address>,
}
