//! The subcommands of `haggle agent`.

use std::num::NonZeroU32;

use clap::Subcommand;

use super::WaitFlags;

#[derive(Subcommand)]
pub(crate) enum AgentCommand {
    /// List the agents, with their states and how full they are
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show an agent's tasks, its reservations and what was done with its last offer
    Show {
        /// The agent's hostname or its id
        host: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Start nothing new on an agent, for jobs and the gateway's frameworks alike
    Cordon {
        /// The agent's hostname or its id
        host: String,
        /// A note on why, for other operators
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Use a cordoned or drained agent again
    Uncordon {
        /// The agent's hostname or its id
        host: String,
    },
    /// Cordon an agent, move its restartable tasks elsewhere a few at a time, and say what cannot move
    #[command(mut_arg("wait", |flag| flag.help("Wait until nothing more can move; the status is 1 if a task is left")))]
    Drain {
        /// The agent's hostname or its id
        host: String,
        /// A note on why, for other operators
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// How many instances may be on their way at once [default: 4]
        #[arg(long, value_name = "N")]
        parallel: Option<NonZeroU32>,
        /// Also stop the restartable tasks that no other agent can take at present
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: WaitFlags,
    },
}
