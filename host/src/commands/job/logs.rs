//! `haggle job logs`: printing a task's output.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_api::client::{ApiClient, job_path, with_query};
use haggle_api::{LogChunk, LogQuery, Stream};

use super::wait;
use crate::cli::LogFlags;
use crate::commands::waiting;
use crate::output;

pub(super) async fn run(client: &ApiClient, flags: LogFlags) -> Result<()> {
    let path = format!("{}/logs", job_path(&flags.name));
    let mut query = LogQuery {
        instance: flags.instance,
        attempt: flags.attempt,
        stream: flags.stderr.then_some(Stream::Stderr),
        offset: None,
        tail_bytes: flags.tail_bytes,
    };
    let mut job = wait::status(client, &flags.name).await?;
    let mut chunk: LogChunk = loop {
        let may_yet_start = job.counts.waiting + job.counts.retrying > 0;
        match client.get(&with_query(&path, &query)?).await {
            Err(error) if flags.follow && may_yet_start && waiting::is_missing(&error) => {
                job = wait::poll(client, &job).await?;
            }
            result => break result?,
        }
    };
    if (flags.instance.is_none() && job.instances > 1)
        || (flags.attempt.is_none() && chunk.attempt > 0)
    {
        output::note(&format!(
            "Instance {}, attempt {}, on {}:",
            chunk.instance, chunk.attempt, chunk.hostname
        ));
    }

    // Without --follow, a task that writes faster than this reads must not keep the command going.
    let first_size = chunk.size;
    query.instance = Some(chunk.instance);
    query.attempt = Some(chunk.attempt);
    loop {
        let bytes = BASE64_STANDARD.decode(&chunk.base64)?;
        let end = chunk.offset + bytes.len() as u64;
        let is_at_end = end >= chunk.size || bytes.is_empty();
        print(bytes)?;
        let is_done = if flags.follow {
            is_at_end && chunk.has_ended
        } else {
            is_at_end || end >= first_size
        };
        if is_done {
            return Ok(());
        }
        query.offset = Some(end);
        let route = with_query(&path, &query)?;
        chunk = if is_at_end {
            waiting::poll(client, &route).await?
        } else {
            client.get(&route).await?
        };
    }
}

/// Writes a task's bytes as they are, except that a task may not control a terminal.
fn print(mut bytes: Vec<u8>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        bytes.retain(|&byte| !byte.is_ascii_control() || b"\t\n\r".contains(&byte));
    }
    out.write_all(&bytes)?;
    out.flush()
}
