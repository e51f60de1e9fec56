//! The `haggle` command: its command line, its daemon and the daemon's API.
//!
//! This is a library so that the tests can reach into it. It is not an interface to build on.

mod api;
pub mod catalog;
mod cli;
mod clock;
mod commands;
mod daemon;
mod gateway;
pub mod input;
mod output;
mod problem;
mod remote;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::Cli;
use crate::problem::Problem;

/// Runs the command that the arguments name. The status is 0 for done, 1 for refused or failed,
/// and 2 for unusable input.
pub fn main() -> ExitCode {
    let Err(error) = commands::run(Cli::parse()) else { return ExitCode::SUCCESS };
    if output::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    output::note(&format!("error: {error:#}"));
    match error.downcast_ref::<Problem>() {
        Some(Problem::Unusable(_)) | None => ExitCode::from(2),
        Some(_) => ExitCode::FAILURE,
    }
}
