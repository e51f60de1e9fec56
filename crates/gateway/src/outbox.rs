//! What is on its way to one framework, up to a limit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};

/// How far a framework may fall behind, in bytes. One larger message still passes, alone.
const BUDGET: usize = 32 << 20;
/// For how long what is left is still delivered once the outbox is gone.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Outbox {
    queue: mpsc::UnboundedSender<(Bytes, Option<OwnedSemaphorePermit>)>,
    budget: Arc<Semaphore>,
    hangup: Hangup,
}

/// The connection's end of an [`Outbox`].
pub(super) struct Deliveries(mpsc::UnboundedReceiver<(Bytes, Option<OwnedSemaphorePermit>)>);

/// Tells a connection, even one that is stuck writing, that its outbox is gone.
#[derive(Clone, Default)]
pub(super) struct Hangup(Arc<Notify>);

impl Outbox {
    pub(super) fn new(hangup: Hangup) -> (Self, Deliveries) {
        let (queue, deliveries) = mpsc::unbounded_channel();
        (Self { queue, budget: Arc::new(Semaphore::new(BUDGET)), hangup }, Deliveries(deliveries))
    }

    /// False if the framework is too far behind.
    #[must_use]
    pub(super) fn send(&self, bytes: Bytes) -> bool {
        let permit =
            self.budget.clone().try_acquire_many_owned((bytes.len() + 64).min(BUDGET) as u32);
        permit.map(|permit| _ = self.queue.send((bytes, Some(permit)))).is_ok()
    }

    /// Sends `bytes` whatever the backlog, as the last thing.
    pub(super) fn finish(self, bytes: Bytes) {
        _ = self.queue.send((bytes, None));
    }

    /// Waits until the connection has ended.
    pub(super) async fn closed(&self) {
        self.queue.closed().await;
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.hangup.0.notify_one();
    }
}

impl Deliveries {
    pub(super) async fn next(&mut self) -> Option<Bytes> {
        self.0.recv().await.map(|delivery| delivery.0)
    }
}

impl Hangup {
    pub(super) async fn due(&self) {
        self.0.notified().await;
        tokio::time::sleep(LINGER).await;
    }
}
