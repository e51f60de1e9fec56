//! `haggle job delete`, the one job command that destroys data.

use std::io;
use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use haggle_api::client::{ApiClient, job_path};
use haggle_api::{Deletion, VolumeView};
use haggle_util::RequestError;
use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::volumes;
use crate::output::line;

/// What the flags say to do with the job's volumes.
#[derive(Clone, Copy)]
pub(super) enum VolumeChoice {
    Keep,
    Destroy,
    /// Destroy them, but ask first if there is a terminal.
    Ask,
}

/// The volumes in a job's details. A daemon that is too old to keep volumes leaves the key out.
#[derive(Deserialize)]
struct Details {
    volumes: Option<Vec<VolumeView>>,
}

impl VolumeChoice {
    /// The choice that `--keep-volumes` and `--yes` make.
    pub(super) fn from_flags(keep_volumes: bool, yes: bool) -> Self {
        if keep_volumes {
            Self::Keep
        } else if yes {
            Self::Destroy
        } else {
            Self::Ask
        }
    }
}

pub(super) async fn run(client: &ApiClient, name: &str, choice: VolumeChoice) -> Result<()> {
    let mut path = job_path(name);
    match choice {
        VolumeChoice::Keep => {
            // An old daemon would ignore the query, and destroy the volumes.
            if client.get::<Details>(&path).await?.volumes.is_none() {
                let why = "this daemon is too old to keep volumes, so nothing was deleted";
                bail!(RequestError::Refused(why.to_owned()));
            }
            path += "?keep_volumes=true";
        }
        VolumeChoice::Ask => {
            if let Some(mut terminal) = terminal() {
                let volumes = client.get::<Details>(&path).await?.volumes.unwrap_or_default();
                if !volumes.is_empty() && !confirm(&mut terminal, name, &volumes)? {
                    bail!(RequestError::Refused("nothing was deleted".to_owned()));
                }
            }
        }
        VolumeChoice::Destroy => {}
    }
    let deletion: Deletion = client.call(Method::DELETE, &path, &json!({})).await?;
    line(&format!("Deleted {name}."))?;
    let out = &mut io::stdout();
    volumes::list(out, "Destroying", ", with all the data", &deletion.destroyed_volumes)?;
    volumes::list(out, "Keeping", ", for the next job of this name", &deletion.kept_volumes)?;
    Ok(())
}

/// The output on which to ask a question, if a user is at a terminal to answer it. Either standard
/// error or standard output may be redirected, but not both.
fn terminal() -> Option<Box<dyn Write>> {
    if !io::stdin().is_terminal() {
        None
    } else if io::stderr().is_terminal() {
        Some(Box::new(io::stderr()))
    } else if io::stdout().is_terminal() {
        Some(Box::new(io::stdout()))
    } else {
        None
    }
}

/// Lists the volumes that deleting the job `name` destroys, and asks whether to go on.
fn confirm(terminal: &mut impl Write, name: &str, destroyed: &[VolumeView]) -> io::Result<bool> {
    volumes::list(
        terminal,
        &format!("Deleting {name} destroys"),
        ", with all the data",
        destroyed,
    )?;
    write!(terminal, "--keep-volumes would keep them. Delete the job and destroy them? [y/N] ")?;
    terminal.flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
