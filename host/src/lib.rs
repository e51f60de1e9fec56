//! The `haggle` command: its command line, its daemon and the daemon's API.
//!
//! This is a library so that the tests can reach into it. It is not an interface to build on.

mod allocator;
mod api;
mod api_client;
mod author;
pub mod catalog;
mod cli;
mod clock;
mod commands;
mod comparison;
mod daemon;
mod error;
mod files;
mod gateway;
pub mod input;
mod logging;
mod net;
mod output;
mod queue;
pub mod recording;
mod secrets;
mod source;
mod views;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::Parser;
use clap::error::ErrorKind;
use haggle_model::policy::Component;

use crate::cli::Cli;
use crate::error::RequestError;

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

/// A random UUID, spelled with dashes. `None` if the system has no randomness to give.
fn random_uuid() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok()?;
    Some(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())
}

/// Nothing that is shared is left half changed by a panic, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block, such as one that runs a policy or reads a file.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    tokio::task::spawn_blocking(work).await.map_err(RequestError::unavailable)
}
