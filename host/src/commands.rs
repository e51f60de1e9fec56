//! Starts the log, and dispatches to the module of the command that was given.

mod agent;
mod audit;
mod author;
mod bench;
mod check;
mod comparison;
mod control;
mod demo;
mod eval;
mod explain;
mod framework;
mod job;
mod policy;
mod publish;
mod queue;
mod replay;
mod reservation;
mod roles;
mod scenario;
mod serve;
mod simulate;
mod state;
mod token;
mod waiting;
mod why;

use anyhow::Result;
use clap::CommandFactory;
use tracing::Level;

pub use self::bench::ComponentOverride;
pub(crate) use self::waiting::TimedOut;
use crate::cli::{Cli, Command, Format, PolicyCommand, Settings, WithServer};
use crate::logging::{self, DaemonLog};
use crate::output;

pub(crate) fn run(command: Command, component_override: ComponentOverride) -> Result<()> {
    // Dropping this when the command ends flushes the daemon's log.
    let _daemon_log = start_logging(&command)?;
    match command {
        Command::Demo { keep, listen, agents } => {
            block_on(demo::run(listen, keep.then_some(agents)))
        }
        Command::Eval { inputs, format, json, explain } => {
            eval::run(&inputs, if json { Format::Json } else { format }, explain)
        }
        Command::Bench { inputs, steady, json } => {
            bench::run(&inputs, steady, json, component_override)
        }
        Command::Replay { file, policy, settings, json } => {
            replay::run(&file, &policy, &settings, json)
        }
        Command::Simulate(arguments) => simulate::run(&arguments),
        Command::Check { file, settings } => {
            check::run(&Settings { config: file.or(settings.config), ..settings })
        }
        Command::Completions { shell } => print_completions(shell),
        Command::Serve(arguments) => block_on(serve::run(*arguments)),
        Command::Job(WithServer { server, command }) => {
            block_on(job::run(&server.client()?, command))
        }
        Command::Agent(WithServer { server, command }) => {
            block_on(agent::run(&server.client()?, command))
        }
        Command::Policy { server, registries, command } => match command {
            PolicyCommand::Manage(command) => {
                block_on(policy::run(&server.client()?, &registries, command))
            }
            PolicyCommand::Author(command) => author::run(command, &registries),
            PolicyCommand::Publish(command) => {
                block_on(publish::run(&server, &registries, command))
            }
        },
        Command::Queue(WithServer { server, command }) => {
            block_on(queue::run(&server.client()?, command))
        }
        Command::Reservation(WithServer { server, command }) => {
            block_on(reservation::run(&server.client()?, command))
        }
        Command::Status { server, json } => block_on(control::status(&server.client()?, json)),
        Command::Pause(server) => block_on(control::pause(&server.client()?)),
        Command::Resume(server) => block_on(control::resume(&server.client()?)),
        Command::Teardown { server, .. } => block_on(control::tear_down(&server.client()?)),
        Command::Renew(server) => block_on(control::renew(&server.client()?)),
        Command::Framework(WithServer { server, command }) => {
            block_on(framework::run(&server.client()?, command))
        }
        Command::Token(WithServer { server, command }) => {
            block_on(token::run(&server.client()?, command))
        }
        Command::Audit { server, json } => block_on(audit::run(&server.client()?, json)),
        Command::State(command) => block_on(state::run(command)),
    }
}

/// Starts the log that suits `command`. Only `serve` has a log that must be flushed.
fn start_logging(command: &Command) -> Result<Option<DaemonLog>> {
    let level = match command {
        Command::Serve(serve) => {
            return Ok(Some(logging::start_for_daemon(serve.log_format, serve.log_level)?));
        }
        // These commands run policies for their authors, who want to see what the policies log.
        Command::Eval { .. } | Command::Policy { .. } | Command::Replay { .. } => Level::INFO,
        _ => Level::WARN,
    };
    let policy_level = if matches!(command, Command::Eval { .. }) { Level::DEBUG } else { level };
    logging::start(level, policy_level);
    Ok(None)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "haggle", &mut script);
    output::line(&String::from_utf8_lossy(&script))
}

/// Runs `work` on a new runtime, whose threads have stacks that are large enough to run policies.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(64)
        .thread_stack_size(haggle_sandbox::STACK_SIZE)
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    // Do not wait for blocking tasks, such as a compilation whose result nobody needs any more.
    runtime.shutdown_background();
    result
}
