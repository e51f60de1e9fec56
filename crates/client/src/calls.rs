//! Sending a subscription's calls. They are pipelined on one connection, so that the master takes them in
//! order and no call waits for the response to the one before it.

use std::collections::VecDeque;

use haggle_mesos::Raw;
use haggle_mesos::http::{self as wire, Decoder};
use http::HeaderMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::http::{Stream, Trust, Url, dial};
use crate::timeout::{RESPONSE_TIMEOUT, within};
use crate::{CallResponse, Error, STREAM_ID};

/// How many calls may be unanswered at once. That many responses fit in a socket's buffer, so the master
/// and haggle are never both blocked in writing.
const MAX_UNANSWERED: usize = 128;

/// The sending side of a [`Subscription`](crate::Subscription).
pub struct Calls {
    /// The leading master's endpoint.
    pub(crate) leader: Url,
    /// The headers of every call, which include the stream's id and any credentials.
    pub(crate) headers: HeaderMap,
    pub(crate) trust: Trust,
}

/// Why a connection for calls was left, when nothing has failed.
enum ConnectionEnd {
    /// The connection was idle, or the server closed it in good order. Later calls need a new one.
    Closed,
    /// The queue has no senders, so there will be no more calls.
    NoMoreCalls,
}

impl Calls {
    /// The id by which the master knows this subscription.
    pub fn stream_id(&self) -> Option<&str> {
        self.headers.get(STREAM_ID)?.to_str().ok()
    }

    /// Sends the calls in `queue`, in order. Each call has a tag of the caller's, which is passed to
    /// `on_response` with the call's response.
    ///
    /// Runs until the queue has no senders, or until the connection or `on_response` fails.
    pub async fn run<T>(
        &self,
        mut queue: mpsc::UnboundedReceiver<(Raw, T)>,
        mut on_response: impl FnMut(T, CallResponse) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut unanswered = VecDeque::new();
        loop {
            if unanswered.is_empty() {
                let Some(call) = queue.recv().await else { return Ok(()) };
                unanswered.push_back(call);
            }
            match self.run_connection(&mut queue, &mut unanswered, &mut on_response).await? {
                ConnectionEnd::Closed => {}
                ConnectionEnd::NoMoreCalls => return Ok(()),
            }
        }
    }

    /// Opens a connection, and sends on it the `unanswered` calls and then those from `queue`.
    async fn run_connection<T>(
        &self,
        queue: &mut mpsc::UnboundedReceiver<(Raw, T)>,
        unanswered: &mut VecDeque<(Raw, T)>,
        on_response: &mut impl FnMut(T, CallResponse) -> Result<(), Error>,
    ) -> Result<ConnectionEnd, Error> {
        let mut stream = dial(&self.leader, &self.trust).await?;
        self.write(&mut stream, &*unanswered).await?;

        let mut decoder = Decoder::default();
        let mut new_calls = Vec::new();
        let mut deadline = Instant::now() + RESPONSE_TIMEOUT;
        loop {
            let is_idle = unanswered.is_empty();
            let room = MAX_UNANSWERED.saturating_sub(unanswered.len());
            tokio::select! {
                biased;
                read = timeout_at(deadline, stream.read_buf(decoder.buffer())) => match read {
                    Ok(Ok(1..)) => deadline = Instant::now() + RESPONSE_TIMEOUT,
                    _ if is_idle => return Ok(ConnectionEnd::Closed),
                    Ok(Ok(0)) => {
                        return Err(Error::Protocol("the master hung up on a call".to_owned()));
                    }
                    Ok(Err(error)) => return Err(error.into()),
                    Err(_) => return Err(Error::Timeout("an answer to a call")),
                },
                count = queue.recv_many(&mut new_calls, room), if room > 0 => {
                    if count == 0 {
                        return Ok(ConnectionEnd::NoMoreCalls);
                    }
                    self.write(&mut stream, &new_calls).await?;
                    unanswered.extend(new_calls.drain(..));
                    if is_idle {
                        deadline = Instant::now() + RESPONSE_TIMEOUT;
                    }
                }
            }
            while let Some(response) = decoder.next_message()? {
                let unexpected = || Error::Protocol("the master answered no call".to_owned());
                let (_, tag) = unanswered.pop_front().ok_or_else(unexpected)?;
                let status = response.status.try_into().map_err(|_| unexpected())?;
                let is_closing = response
                    .header("connection")
                    .is_some_and(|value| value.eq_ignore_ascii_case("close"));
                on_response(tag, CallResponse { status, body: response.body })?;
                // A server that announces a close acts on no later request, so those can be sent again.
                if is_closing {
                    return Ok(ConnectionEnd::Closed);
                }
            }
        }
    }

    async fn write<'a, T: 'a>(
        &self,
        stream: &mut Box<dyn Stream>,
        calls: impl IntoIterator<Item = &'a (Raw, T)>,
    ) -> Result<(), Error> {
        let host = self.leader.authority();
        let mut requests = Vec::new();
        for (call, _) in calls {
            let common_headers =
                self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            let headers = common_headers.chain([
                ("host", host.as_bytes()),
                ("content-type", call.encoding.content_type().as_bytes()),
            ]);
            wire::post(&self.leader.path, headers, &call.bytes, &mut requests);
        }
        within(RESPONSE_TIMEOUT, "the master to take a call", async {
            stream.write_all(&requests).await?;
            Ok(stream.flush().await?)
        })
        .await
    }
}
