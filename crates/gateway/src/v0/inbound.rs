//! Reading a driver's messages from its connection, within the limits that every port has.

use haggle_mesos::http::{Decoder, FramingError, MAX_BODY, Message};
use haggle_net::body::{BODY_TIMEOUT, Upload, too_large};
use haggle_net::connection::{Connection, Phase};
use haggle_util::RequestError;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};

/// A connection on which a driver sends messages.
pub(super) struct Inbound {
    pub(super) connection: Connection,
    decoder: Decoder,
}

/// The part of a message's body that has arrived so far.
struct PartialBody {
    upload: Upload,
    /// When the rest must have arrived.
    deadline: Instant,
}

impl Inbound {
    /// `already_read` holds the bytes that have been taken from the connection.
    pub(super) fn new(connection: Connection, already_read: &[u8]) -> Self {
        let mut decoder = Decoder::default();
        decoder.buffer().extend_from_slice(already_read);
        Self { connection, decoder }
    }

    /// Waits for the next message. Returns `None` if the driver hangs up, or is too slow with a body.
    ///
    /// `body_limit` is given the message's head. It returns the most bytes that the body may have, or
    /// refuses the message.
    pub(super) async fn next(
        &mut self,
        body_limit: impl Fn(&Message) -> Result<usize, RequestError>,
    ) -> Result<Option<Message>, RequestError> {
        let mut partial: Option<PartialBody> = None;
        loop {
            if let Some(mut message) = self.decoder.next_message().map_err(refusal)? {
                let mut upload = match partial {
                    Some(partial) => partial.upload,
                    None => Upload::new(body_limit(&message)?),
                };
                upload.push(&message.body)?;
                message.body = upload.finish()?;
                self.connection.activity.enter(Phase::Working);
                return Ok(Some(message));
            }

            let has_read_more = if let Some((head, declared_length)) = self.decoder.unfinished() {
                let limit = body_limit(head)?;
                if declared_length > limit {
                    return Err(too_large(limit));
                }
                self.connection.activity.enter(Phase::Body);
                let partial = partial.get_or_insert_with(|| PartialBody {
                    upload: Upload::new(limit),
                    deadline: Instant::now() + BODY_TIMEOUT,
                });
                // The bytes move out of the decoder, so that they count against the budget for bodies.
                partial.upload.push(&self.decoder.take_unfinished_body())?;
                timeout_at(partial.deadline, self.read_more()).await.unwrap_or(false)
            } else {
                let phase = if self.decoder.is_mid_message() { Phase::Head } else { Phase::Idle };
                self.connection.activity.enter(phase);
                self.read_more().await
            };
            if !has_read_more {
                return Ok(None);
            }
        }
    }

    /// Reads more bytes into the decoder. Returns false if the connection has closed or failed.
    async fn read_more(&mut self) -> bool {
        self.connection.read_buf(self.decoder.buffer()).await.is_ok_and(|length| length > 0)
    }
}

fn refusal(error: FramingError) -> RequestError {
    match error {
        FramingError::TooLarge => too_large(MAX_BODY),
        _ => RequestError::unusable(error),
    }
}
