//! `haggle job delete`, the one job command that destroys data.

use std::io;
use std::io::{IsTerminal, Write};

use anyhow::Result;
use haggle_api::client::{ApiClient, job_path};
use haggle_api::{Deletion, VolumeView};
use haggle_util::RequestError;
use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::volumes;
use crate::output::line;

/// The part of a job's details that matters here. A daemon that cannot keep volumes lists none.
#[derive(Deserialize)]
struct Details {
    volumes: Option<Vec<VolumeView>>,
}

pub(super) async fn run(
    client: &ApiClient,
    name: &str,
    keep_volumes: bool,
    yes: bool,
) -> Result<()> {
    let mut path = job_path(name);
    if keep_volumes {
        if client.get::<Details>(&path).await?.volumes.is_none() {
            let why = "this daemon is too old to keep volumes, so nothing was deleted";
            return Err(RequestError::Refused(why.to_owned()).into());
        }
        path += "?keep_volumes=true";
    } else if !yes && let Some(mut terminal) = terminal() {
        let volumes = client.get::<Details>(&path).await?.volumes.unwrap_or_default();
        if !volumes.is_empty() && !confirm(&mut terminal, name, &volumes)? {
            return Err(RequestError::Refused("nothing was deleted".to_owned()).into());
        }
    }
    let deletion: Deletion = client.call(Method::DELETE, &path, &json!({})).await?;
    line(&format!("Deleted {name}."))?;
    let out = &mut io::stdout();
    volumes::list(out, "Destroying", ", with all the data", &deletion.destroyed_volumes)?;
    volumes::list(out, "Keeping", ", for the next job of this name", &deletion.kept_volumes)?;
    Ok(())
}

/// Where to ask a question, if someone is there to answer it. One of the outputs may be redirected.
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

fn confirm(
    terminal: &mut impl Write,
    name: &str,
    destroy_volume: &[VolumeView],
) -> io::Result<bool> {
    volumes::list(
        terminal,
        &format!("Deleting {name} destroys"),
        ", with all the data",
        destroy_volume,
    )?;
    write!(terminal, "--keep-volumes would keep them. Delete the job and destroy them? [y/N] ")?;
    terminal.flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
