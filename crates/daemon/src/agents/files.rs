//! Reading a file of a task's sandbox, through its agent's files API.

use std::time::Duration;

use bytes::Bytes;
use haggle_client::http::{Url, read_body, send};
use haggle_mesos::{Agent, utf8};
use haggle_util::RequestError;
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::{AgentList, Agents, login_headers};

/// How many bytes are asked for at once. An agent gives at most 16 pages of memory.
const CHUNK_BYTES: usize = 64 << 10;
/// The largest answer that is read. JSON takes up to six bytes for one.
const MAX_ANSWER: usize = 8 * CHUNK_BYTES;
/// How long an agent may take to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A part of a file.
#[derive(Default)]
pub struct FileChunk {
    /// The number of the part's first byte, from 0.
    pub offset: u64,
    /// How many bytes the whole file has.
    pub size: u64,
    /// The part's bytes.
    pub bytes: Vec<u8>,
}

/// An agent's answer to `/files/read`.
#[derive(Deserialize)]
struct Answer {
    /// Where `data` starts. If no offset was asked for, this is the size of the file.
    offset: u64,
    data: String,
}

impl Agents {
    /// Reads a part of the file at `path` on `agent`, which `list` must have. `start` is given the size of the file, and
    /// returns the offset to read from. A file that does not exist gives `None`.
    pub async fn read_file(
        &self,
        list: &AgentList,
        agent: &Agent,
        path: &str,
        start: impl FnOnce(u64) -> u64,
    ) -> Result<Option<FileChunk>, RequestError> {
        let hostname = &agent.hostname;
        let url = list.url(&agent.id).ok_or_else(|| {
            RequestError::Unavailable(format!("the master has no address for the task's agent, {hostname}, which may have been removed"))
        })?;
        let route = format!("/files/read?path={}", utf8_percent_encode(path, NON_ALPHANUMERIC));
        let ask = async |range: String| {
            let url = url.join(&format!("{route}&{range}"));
            let answer = tokio::time::timeout(TIMEOUT, self.ask_agent(&url)).await;
            answer
                .unwrap_or_else(|_| {
                    Err(format!("it has not answered within {} s", TIMEOUT.as_secs()))
                })
                .map_err(|why| {
                    RequestError::Unavailable(format!(
                        "cannot read from the agent {hostname} at {}: {why}",
                        url.origin()
                    ))
                })
        };

        let Some(Answer { offset: size, .. }) = ask("offset=-1".to_owned()).await? else {
            return Ok(None);
        };
        let offset = start(size).min(size);
        if offset == size {
            return Ok(Some(FileChunk { offset, size, bytes: Vec::new() }));
        }
        let answer = ask(format!("offset={offset}&length={CHUNK_BYTES}")).await?;
        Ok(answer.map(|answer| {
            let bytes = utf8::unescape(&answer.data).into_owned();
            FileChunk { offset, size: size.max(offset.saturating_add(bytes.len() as u64)), bytes }
        }))
    }

    /// Sends one request, and follows no redirect. The error is a message.
    async fn ask_agent(&self, url: &Url) -> Result<Option<Answer>, String> {
        let headers = login_headers(self.agent_credentials.as_ref());
        let response = send(Method::GET, url, &self.client.trust, headers, Bytes::new()).await;
        let response = response.map_err(|error| error.to_string())?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                return Err(format!(
                    "it answers {status}; give `haggle serve` a login for it with --agent-credential"
                ));
            }
            status => return Err(format!("it answers {status}")),
        }
        let body = read_body(response, MAX_ANSWER).await.map_err(|error| error.to_string())?;
        // An agent puts the file's bytes into its JSON as they are, whether or not they are UTF-8.
        let answer = serde_json::from_str(&utf8::escape(&body));
        answer.map(Some).map_err(|_| "its answer is not that of Mesos' files API".to_owned())
    }
}
