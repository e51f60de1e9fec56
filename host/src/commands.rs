//! What each command does.

mod author;
mod bench;
mod check;
mod comparison;
mod control;
mod demo;
mod eval;
mod framework;
mod job;
mod policy;
mod replay;
mod reservation;
mod scenario;
mod serve;
mod state;

use anyhow::Result;
use clap::CommandFactory;
use tracing::Level;

use crate::cli::{Cli, Command, Format, PolicyCommand, Settings, WithServer};
use crate::logging;

pub(crate) fn run(
    Cli { command }: Cli,
    component_override: crate::ComponentOverride,
) -> Result<()> {
    let mut _daemon_log = None;
    match &command {
        Command::Serve(serve) => {
            _daemon_log = Some(logging::start_for_daemon(serve.log_format, serve.log_level)?);
        }
        Command::Eval { .. } | Command::Policy(_) | Command::Replay { .. } => {
            logging::start(Level::INFO)
        }
        _ => logging::start(Level::WARN),
    }
    match command {
        Command::Eval { inputs, format, json } => {
            eval::run(&inputs, if json { Format::Json } else { format })
        }
        Command::Bench { inputs, json } => bench::run(&inputs, json, component_override),
        Command::Demo { keep, listen, agents } => {
            block_on(demo::run(listen, keep.then_some(agents)))
        }
        Command::Check { file, settings } => {
            check::run(&Settings { config: file.or(settings.config.clone()), ..settings })
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "haggle", &mut script);
            Ok(crate::output::line(&String::from_utf8_lossy(&script))?)
        }
        Command::Serve(arguments) => block_on(serve::run(*arguments)),
        Command::Job(it) => block_on(job::run(&it.server.client()?, it.command)),
        Command::Replay { file, policy, settings, json } => {
            replay::run(&file, &policy, &settings, json)
        }
        Command::Policy(WithServer { command: PolicyCommand::Author(command), .. }) => {
            author::run(command)
        }
        Command::Policy(it) => block_on(policy::run(&it.server.client()?, it.command)),
        Command::Reservation(it) => block_on(reservation::run(&it.server.client()?, it.command)),
        Command::Status { server, json } => block_on(control::status(&server.client()?, json)),
        Command::Pause(server) => block_on(control::set_paused(&server.client()?, true)),
        Command::Resume(server) => block_on(control::set_paused(&server.client()?, false)),
        Command::Teardown { server, .. } => block_on(control::tear_down(&server.client()?)),
        Command::Renew(server) => block_on(control::renew(&server.client()?)),
        Command::Framework(it) => block_on(framework::run(&it.server.client()?, it.command)),
        Command::State(command) => block_on(state::run(command)),
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder
        .worker_threads(2)
        .max_blocking_threads(64)
        .thread_stack_size(haggle_sandbox::STACK_SIZE)
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    // A compile that is still under way is of no use any more.
    runtime.shutdown_background();
    result
}
