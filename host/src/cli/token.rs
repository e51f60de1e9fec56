//! The subcommands of `haggle token`, and their flags.

use clap::{Subcommand, ValueEnum};

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token and print it; it cannot be shown again
    Create {
        /// The token's name, which becomes the owner of its jobs
        name: String,
        /// What kind of requests it allows
        #[arg(long, value_enum)]
        scope: Scope,
        /// With `submit`: a Mesos role that its jobs may run in; several go with commas or repeats [default: any]
        #[arg(long, value_delimiter = ',')]
        role: Vec<String>,
        /// With `submit`: a user that its tasks may run as; several go with commas or repeats [default: any]
        #[arg(long, value_delimiter = ',')]
        user: Vec<String>,
        /// With `submit`: a queue that its jobs may be in; a job that names none gets the first [default: any]
        #[arg(long, value_delimiter = ',')]
        queue: Vec<String>,
        /// With `submit`: the highest priority that its jobs may have [default: any]
        #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = priority)]
        max_priority: Option<f64>,
    },
    /// List the named tokens, without their secrets
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a token useless at once; its jobs go on
    Revoke { name: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scope {
    /// Sees listings and metrics
    Read,
    /// Also runs jobs, and changes its own
    Submit,
    /// Does everything
    Admin,
}

impl From<Scope> for haggle_api::Scope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Read => Self::Read,
            Scope::Submit => Self::Submit,
            Scope::Admin => Self::Admin,
        }
    }
}

/// Parses a finite number. JSON would carry any other as `null`, which means no limit.
fn priority(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a number")
}
