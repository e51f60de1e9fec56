//! The subcommands of `haggle job`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::values::file;

#[derive(Subcommand)]
pub(crate) enum JobCommand {
    /// Queue a new job from a TOML or JSON file
    #[command(mut_arg("wait", |flag| flag.help("Wait until the job has ended, as `job wait` does")))]
    Submit {
        /// `-` is standard input
        #[arg(value_parser = file())]
        file: PathBuf,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Create a job from a file, or change it to that file, replacing its tasks a few at a time
    Apply {
        /// `-` is standard input
        #[arg(value_parser = file())]
        file: PathBuf,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Return a job to its last good version
    Rollback {
        name: String,
        /// Do nothing unless the job's rollout has stopped at a bad version
        #[arg(long)]
        if_stopped: bool,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Replace a job's tasks a few at a time, or run it again if it has ended
    Restart {
        name: String,
        /// Restart only this instance, at once
        #[arg(conflicts_with = "wait")]
        instance: Option<u32>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Wait until a job has ended; the status is 0 if it has finished, and otherwise 1
    Wait {
        name: String,
        /// Stop waiting after this long, with the status 124
        #[arg(long, value_name = "DURATION", value_parser = haggle_input::duration)]
        timeout: Option<Duration>,
    },
    /// Print what one of a job's tasks has written to its standard output
    Logs(LogFlags),
    /// List the jobs
    List(ListFlags),
    /// Show a job, why it waits, and each attempt's agent, exit message and sandbox
    Show {
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Explain, by each agent's latest offer, why a job waits or what a framework sees
    Why {
        /// A job, or a framework behind the gateway
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Set how many instances a job has
    Scale {
        name: String,
        #[arg(value_name = "N")]
        instances: u32,
    },
    /// Stop a job and keep its record
    Kill { name: String },
    /// Stop a job, release its reservations, destroy its volumes and forget it
    Delete {
        name: String,
        /// Keep its volumes, for the next job of this name
        #[arg(long)]
        keep_volumes: bool,
        /// Do not ask before destroying volumes; only a terminal is ever asked
        #[arg(long, short)]
        yes: bool,
    },
}

/// Whether to wait for a command's effect, and for how long.
#[derive(Args)]
pub(crate) struct WaitFlags {
    /// Wait until every instance is healthy on the new version; the status is 1 if the rollout stops
    #[arg(long)]
    pub(crate) wait: bool,
    /// With --wait: stop waiting after this long, with the status 124
    #[arg(long, value_name = "DURATION", value_parser = haggle_input::duration, requires = "wait")]
    pub(crate) timeout: Option<Duration>,
}

/// Which jobs to list.
#[derive(Args)]
pub(crate) struct ListFlags {
    /// Only jobs in these states, separated by commas
    #[arg(long, value_name = "STATES")]
    pub(crate) state: Option<String>,
    /// Only jobs that have not ended
    #[arg(long)]
    pub(crate) active: bool,
    /// Only jobs that have a problem, and have not ended or ended within the last hour
    #[arg(long)]
    pub(crate) trouble: bool,
    /// Only the jobs of this queue
    #[arg(long, value_name = "NAME")]
    pub(crate) queue: Option<String>,
    /// Only the jobs that the token of this name submitted
    #[arg(long, value_name = "NAME")]
    pub(crate) owner: Option<String>,
    /// Only jobs that have each of these words in their name, kind, state, owner or queue
    #[arg(long, value_name = "WORDS")]
    pub(crate) search: Option<String>,
    /// List the latest submission first
    #[arg(long)]
    pub(crate) newest: bool,
    /// List at most this many
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    /// Skip this many
    #[arg(long, value_name = "N")]
    pub(crate) offset: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// Which output to print.
#[derive(Args)]
pub(crate) struct LogFlags {
    pub(crate) name: String,
    /// The instance, from 0 [default: the first that has failed, or else the first]
    pub(crate) instance: Option<u32>,
    /// The instance's attempt, from 0 [default: the latest]
    #[arg(long, value_name = "N")]
    pub(crate) attempt: Option<u32>,
    /// Print standard error instead
    #[arg(long)]
    pub(crate) stderr: bool,
    /// Wait for the task to start, and go on printing until it ends
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Print only the last BYTES bytes of the output so far
    #[arg(long, value_name = "BYTES")]
    pub(crate) tail_bytes: Option<u64>,
}
