//! Storing first, and acting second.
//!
//! Every call to the master but a DECLINE, and every reply to a user, passes through here in order,
//! behind the changes that came before it. Whatever has piled up during one commit shares the next.

use std::sync::{Arc, OnceLock};
use std::{iter, thread};

use haggle_engine::SchedulerChange;
use haggle_store::{Batch, Store};
use tokio::sync::oneshot;

use super::{Heartbeat, size};
use crate::{RequestError, queue};

/// About how many bytes may wait for the store.
const BACKLOG: usize = 64 << 20;

/// Something to do once all that came before it is stored.
pub(super) type AfterCommit = Box<dyn FnOnce(&mut dyn Store) + Send>;

pub(super) struct StoreWriter {
    items: queue::Sender<(Vec<SchedulerChange>, Batch, Vec<AfterCommit>)>,
    /// How the thread ended, until that has been heard.
    outcome: Option<oneshot::Receiver<haggle_store::Error>>,
}

impl StoreWriter {
    /// After an error nothing more is stored or released, and `failure` says why. `heartbeat` is
    /// overdue while a write takes too long.
    pub(super) fn start(
        mut store: Box<dyn Store>,
        failure: Arc<OnceLock<String>>,
        heartbeat: Heartbeat,
    ) -> std::io::Result<Self> {
        let (items, incoming) =
            queue::bounded::<(Vec<SchedulerChange>, Batch, Vec<AfterCommit>)>(BACKLOG);
        let (report, outcome) = oneshot::channel();
        thread::Builder::new().name("journal".to_owned()).spawn(move || {
            while let Some(first) = incoming.wait() {
                let (mut batch, mut after_commit) = (Batch::default(), Vec::new());
                for (changes, more, then) in
                    [first].into_iter().chain(iter::from_fn(|| incoming.try_next()).take(4096))
                {
                    changes.into_iter().for_each(|change| batch.add_scheduler_change(change));
                    batch.extend(more);
                    after_commit.extend(then);
                }
                heartbeat.beat();
                let written = store.write(&batch);
                heartbeat.end();
                if let Err(error) = written {
                    failure.get_or_init(|| error.to_string());
                    drop(store);
                    _ = report.send(error);
                    return;
                }
                after_commit.into_iter().for_each(|release| release(&mut *store));
            }
            drop(store);
        })?;
        Ok(Self { items, outcome: Some(outcome) })
    }

    /// Queues a write, even if the journal [is full](Self::is_full). `after_commit` hold about
    /// `after_commit_bytes` of calls and decisions.
    pub(super) fn write(
        &self,
        changes: Vec<SchedulerChange>,
        batch: Batch,
        after_commit: Vec<AfterCommit>,
        after_commit_bytes: usize,
    ) {
        if changes.is_empty() && batch == Batch::default() && after_commit.is_empty() {
            return;
        }
        let bytes = changes.iter().map(size::of_change).sum::<usize>()
            + batch.bytes()
            + after_commit.len() * size::SMALL
            + after_commit_bytes;
        self.items.send((changes, batch, after_commit), bytes);
    }

    /// Whether so much waits for the store that the caller must stop adding to it.
    pub(super) fn is_full(&self) -> bool {
        self.items.is_full()
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.items.queued_bytes() >= BACKLOG / 2
    }

    /// Waits for a write to fail.
    pub(super) async fn failed(&mut self) -> anyhow::Error {
        let Some(outcome) = &mut self.outcome else { return std::future::pending().await };
        let error = outcome.await;
        self.outcome = None;
        error.map_or_else(
            |_| RequestError::Unavailable("the thread that stores has stopped".to_owned()).into(),
            Into::into,
        )
    }

    /// Waits, though not for ever, until what has been written is stored and the store is closed.
    pub(super) async fn finish(self) {
        drop(self.items);
        if let Some(outcome) = self.outcome {
            _ = tokio::time::timeout(std::time::Duration::from_secs(5), outcome).await;
        }
    }
}
