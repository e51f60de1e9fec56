//! Reading a driver's messages from its connection, within the limits that every port has.

use std::io;

use haggle_mesos::http::{Decoder, FramingError, MAX_BODY, Message};
use haggle_net::body::{BODY_TIMEOUT, Upload, too_large};
use haggle_net::connection::{Connection, Phase};
use haggle_util::RequestError;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};

pub(super) struct Inbound {
    pub(super) connection: Connection,
    decoder: Decoder,
}

impl Inbound {
    /// `start` is what has been read from the connection already.
    pub(super) fn new(connection: Connection, start: &[u8]) -> Self {
        let mut decoder = Decoder::default();
        decoder.buffer().extend_from_slice(start);
        Self { connection, decoder }
    }

    /// The next message, or `None` once the driver has hung up. `limit` is shown its head, and gives the
    /// most that its body may be or refuses it.
    pub(super) async fn next(
        &mut self,
        limit: impl Fn(&Message) -> Result<usize, RequestError>,
    ) -> Result<Option<Message>, RequestError> {
        let mut arriving: Option<(Upload, Instant)> = None;
        loop {
            if let Some(mut message) = self.decoder.next_message().map_err(refusal)? {
                let mut upload = match arriving {
                    Some((upload, _)) => upload,
                    None => Upload::new(limit(&message)?),
                };
                upload.push(&message.body)?;
                message.body = upload.finish()?;
                self.connection.activity.enter(Phase::Working);
                return Ok(Some(message));
            }
            let Some((head, declared)) = self.decoder.unfinished() else {
                let phase = if self.decoder.is_mid_message() { Phase::Head } else { Phase::Idle };
                self.connection.activity.enter(phase);
                match self.read().await {
                    Ok(1..) => continue,
                    _ => return Ok(None),
                }
            };
            let limit = limit(head)?;
            if declared > limit {
                return Err(too_large(limit));
            }
            self.connection.activity.enter(Phase::Body);
            let start = || (Upload::new(limit), Instant::now() + BODY_TIMEOUT);
            let (upload, deadline) = arriving.get_or_insert_with(start);
            upload.push(&self.decoder.take_unfinished_body())?;
            if !matches!(timeout_at(*deadline, self.read()).await, Ok(Ok(1..))) {
                return Ok(None);
            }
        }
    }

    async fn read(&mut self) -> io::Result<usize> {
        self.connection.read_buf(self.decoder.buffer()).await
    }
}

fn refusal(error: FramingError) -> RequestError {
    match error {
        FramingError::TooLarge => too_large(MAX_BODY),
        _ => RequestError::unusable(error),
    }
}
