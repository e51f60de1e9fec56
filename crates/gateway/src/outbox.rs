//! The queue of encoded events between a session and the connection to its scheduler. It is bounded in
//! bytes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};

/// How far a scheduler may fall behind, in bytes. A single larger message is accepted by an empty queue.
const BUDGET: usize = 32 << 20;
/// How many bytes a message counts for beyond its length, so that tiny messages cannot pile up.
const MESSAGE_OVERHEAD: usize = 64;
/// For how long queued messages are still delivered after the outbox has been dropped.
const LINGER: Duration = Duration::from_secs(5);

/// The session's end of the queue. Dropping it closes the connection.
pub(crate) struct Outbox {
    queue: mpsc::UnboundedSender<Queued>,
    /// Has one permit for each byte that may still be queued.
    budget: Arc<Semaphore>,
    hangup: Hangup,
}

/// The connection's end of the queue.
pub(crate) struct OutboxReceiver {
    queue: mpsc::UnboundedReceiver<Queued>,
}

/// Tells a connection that its [`Outbox`] has been dropped, even if the connection is stuck in writing.
#[derive(Clone, Default)]
pub(crate) struct Hangup {
    outbox_dropped: Arc<Notify>,
}

struct Queued {
    message: Bytes,
    /// Gives the message's share of the budget back when it leaves the queue.
    _permit: Option<OwnedSemaphorePermit>,
}

/// The error when a scheduler is too far behind in reading its events.
pub(crate) struct OutboxFull;

impl Outbox {
    pub(crate) fn new(hangup: Hangup) -> (Self, OutboxReceiver) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let outbox = Self { queue: sender, budget: Arc::new(Semaphore::new(BUDGET)), hangup };
        (outbox, OutboxReceiver { queue: receiver })
    }

    /// Queues `message`, if the budget has room for it.
    pub(crate) fn send(&self, message: Bytes) -> Result<(), OutboxFull> {
        let cost = (message.len() + MESSAGE_OVERHEAD).min(BUDGET) as u32;
        let permit = self.budget.clone().try_acquire_many_owned(cost).map_err(|_| OutboxFull)?;
        // The session learns from `closed` that the connection has ended.
        _ = self.queue.send(Queued { message, _permit: Some(permit) });
        Ok(())
    }

    /// Queues a last `message`, even if the budget is used up, and closes the outbox.
    pub(crate) fn finish(self, message: Bytes) {
        _ = self.queue.send(Queued { message, _permit: None });
    }

    /// Waits until the connection has ended.
    pub(crate) async fn closed(&self) {
        self.queue.closed().await;
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.hangup.outbox_dropped.notify_one();
    }
}

impl OutboxReceiver {
    /// Waits for the next message. Returns `None` once the outbox has been dropped and the queue is empty.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        Some(self.queue.recv().await?.message)
    }
}

impl Hangup {
    /// Waits until the connection must be closed, which is [`LINGER`] after the outbox was dropped.
    pub(crate) async fn due(&self) {
        self.outbox_dropped.notified().await;
        tokio::time::sleep(LINGER).await;
    }
}
