//! The `haggle` command: its flags, the wiring of the other crates, and printing.
//!
//! `cli` defines the command line, and `commands` has a module for each command. This is a library
//! only so that the benchmarks can link it. It is not an interface to build on.

mod allocator;
mod cli;
mod commands;
mod logging;
mod output;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use haggle_util::{RequestError, secrets};

use crate::cli::Cli;
pub use crate::commands::ComponentOverride;

/// The exit status for input that makes no sense, as opposed to a request that failed.
const UNUSABLE_INPUT: u8 = 2;
/// The exit status when `--timeout` ends a wait. It is the same as that of the command `timeout`.
const TIMED_OUT: u8 = 124;

/// Runs the command that the arguments name. The exit status is 0 if it is done, 1 if it was refused
/// or failed, and 2 if the input was unusable.
pub fn main() -> ExitCode {
    main_with(|component| component)
}

/// Like [`main`], but lets a benchmark replace the components that `haggle bench` times, for example
/// with native code.
pub fn main_with(component_override: ComponentOverride) -> ExitCode {
    // Components are compiled, and registries spoken to, in child processes that run this same program.
    let first_argument = std::env::args_os().nth(1).unwrap_or_default();
    if first_argument == haggle_sandbox::COMPILE {
        return haggle_sandbox::compile_for_parent(std::env::args().skip(2));
    }
    if first_argument == haggle_registry::REGISTRY_CLIENT {
        return haggle_registry::run_for_parent();
    }
    allocator::keep_freed_memory();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return report_usage_error(&error),
        Err(help) => help.exit(),
    };
    match commands::run(cli.command, component_override) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => report_error(&error),
    }
}

fn report_usage_error(error: &clap::Error) -> ExitCode {
    // clap quotes an argument that it does not expect, which may be an address with a password.
    let message = match error.kind() {
        ErrorKind::UnknownArgument => secrets::masked_arguments(&error.to_string()),
        _ => secrets::masked(&error.to_string()),
    };
    output::note(message.trim_end());
    ExitCode::from(UNUSABLE_INPUT)
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    output::note(&secrets::masked(&format!("error: {error:#}")));
    if let Some(snippet) = haggle_input::snippet(error) {
        output::note(&snippet);
    }
    if error.is::<commands::TimedOut>() {
        return ExitCode::from(TIMED_OUT);
    }
    match error.downcast_ref::<RequestError>() {
        Some(RequestError::Unusable(_) | RequestError::TooLarge(_)) | None => {
            ExitCode::from(UNUSABLE_INPUT)
        }
        Some(_) => ExitCode::FAILURE,
    }
}
