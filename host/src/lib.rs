//! The `haggle` command: its command line, its daemon and the daemon's API.
//!
//! This is a library so that the tests can reach into it. It is not an interface to build on.

mod allocator;
mod cli;
mod commands;
mod logging;
mod output;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use clap::error::ErrorKind;
use haggle_model::policy::Component;
use haggle_util::{RequestError, secrets};

use crate::cli::Cli;

/// Runs the command that the arguments name. The status is 0 for done, 1 for refused or failed,
/// and 2 for unusable input.
pub fn main() -> ExitCode {
    main_with(|component| component)
}

/// Gives what `haggle bench` is to time in a component's place.
pub type ComponentOverride = fn(Arc<dyn Component>) -> Arc<dyn Component>;

/// [`main`], for a benchmark of policies that are not sandboxed.
pub fn main_with(component_override: ComponentOverride) -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == haggle_sandbox::COMPILE) {
        return haggle_sandbox::compile_for_parent(std::env::args().skip(2));
    }
    allocator::keep_freed_memory();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap quotes an argument that it does not expect, which may be an address with a password.
        Err(error) if error.use_stderr() => {
            let message = match error.kind() {
                ErrorKind::UnknownArgument => secrets::masked_arguments(&error.to_string()),
                _ => secrets::masked(&error.to_string()),
            };
            output::note(message.trim_end());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let Err(error) = commands::run(cli, component_override) else { return ExitCode::SUCCESS };
    if output::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    output::note(&secrets::masked(&format!("error: {error:#}")));
    match error.downcast_ref::<RequestError>() {
        Some(RequestError::Unusable(_) | RequestError::TooLarge(_)) | None => ExitCode::from(2),
        Some(_) => ExitCode::FAILURE,
    }
}
