//! The scheduler's side of a subscription: calls, pipelined in order on one connection.

use std::collections::VecDeque;

use haggle_mesos::Raw;
use haggle_mesos::http::{
    Decoder, {self as wire},
};
use http::{HeaderMap, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::http::{Stream, Trust, Url, dial};
use crate::subscription::RESPONSE_TIMEOUT;
use crate::{Error, within};

/// How many calls may be unanswered. Their answers fit in a socket's buffer, so a master never
/// waits to write while haggle does.
const WINDOW: usize = 128;

/// Where one subscription's calls go.
pub struct Calls {
    /// The leading master's endpoint.
    pub leader: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) trust: Trust,
}

/// A master's answer to a call.
#[derive(Clone, Debug)]
pub struct CallResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its body, which explains a refusal.
    pub body: bytes::Bytes,
}

impl Calls {
    /// The id by which the master knows this subscription.
    pub fn stream_id(&self) -> Option<&str> {
        self.headers.get(crate::STREAM_ID)?.to_str().ok()
    }

    /// Sends the calls in `queue`, and gives each one's tag to `answered` with its answer, until
    /// that or the connection fails, or there can be no more calls.
    pub async fn run<T>(
        &self,
        mut queue: mpsc::UnboundedReceiver<(Raw, T)>,
        mut answered: impl FnMut(T, CallResponse) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut unanswered, mut fresh) = (VecDeque::new(), Vec::new());
        loop {
            if unanswered.is_empty() {
                let Some(call) = queue.recv().await else { return Ok(()) };
                unanswered.push_back(call);
            }
            let (mut stream, mut decoder) =
                (dial(&self.leader, &self.trust).await?, Decoder::default());
            self.write(&mut stream, &unanswered).await?;
            let mut deadline = Instant::now() + RESPONSE_TIMEOUT;
            'connection: loop {
                let (idle, room) = (unanswered.is_empty(), WINDOW.saturating_sub(unanswered.len()));
                tokio::select! {
                    biased;
                    read = timeout_at(deadline, stream.read_buf(decoder.buffer())) => match read {
                        Ok(Ok(1..)) => deadline = Instant::now() + RESPONSE_TIMEOUT,
                        _ if idle => break,
                        Ok(Ok(0)) => return Err(Error::Protocol("the master hung up on a call".to_owned())),
                        Ok(Err(error)) => return Err(error.into()),
                        Err(_) => return Err(Error::Timeout("an answer to a call")),
                    },
                    count = queue.recv_many(&mut fresh, room), if room > 0 => {
                        if count == 0 {
                            return Ok(());
                        }
                        self.write(&mut stream, &fresh).await?;
                        unanswered.extend(fresh.drain(..));
                        deadline = if idle { Instant::now() + RESPONSE_TIMEOUT } else { deadline };
                    }
                }
                while let Some(response) = decoder.next_message()? {
                    let (Some((_, tag)), Ok(status)) =
                        (unanswered.pop_front(), response.status.try_into())
                    else {
                        return Err(Error::Protocol("the master answered no call".to_owned()));
                    };
                    let closing = response
                        .header("connection")
                        .is_some_and(|it| it.eq_ignore_ascii_case("close"));
                    answered(tag, CallResponse { status, body: response.body })?;
                    // A server that says so acts on no later request, so those can be sent again.
                    if closing {
                        break 'connection;
                    }
                }
            }
        }
    }

    async fn write<'a, T: 'a>(
        &self,
        stream: &mut Box<dyn Stream>,
        calls: impl IntoIterator<Item = &'a (Raw, T)>,
    ) -> Result<(), Error> {
        let (mut requests, host) = (Vec::new(), self.leader.authority());
        for (call, _) in calls {
            let own = [
                ("host", host.as_bytes()),
                ("content-type", call.encoding.content_type().as_bytes()),
            ];
            let headers =
                self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            wire::post(&self.leader.path, headers.chain(own), &call.bytes, &mut requests);
        }
        within(RESPONSE_TIMEOUT, "the master to take a call", async {
            stream.write_all(&requests).await?;
            Ok(stream.flush().await?)
        })
        .await
    }
}
