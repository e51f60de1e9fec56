//! Storing first, and acting second.
//!
//! Every call to the master but a DECLINE, and every reply to a command, passes through here in
//! order, behind the changes that came before it. Whatever has piled up during one commit shares the
//! next.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use haggle_client::Caller;
use haggle_engine::{Decision, SchedulerChange};
use haggle_mesos::call;
use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::Call;
use haggle_store::{Batch, Entries, Store};
use haggle_util::{RequestError, queue};
use tokio::sync::oneshot;

use crate::heartbeat::Heartbeat;
use crate::size;
use crate::telemetry::Telemetry;

/// About how many bytes may wait for the store.
const MAX_BACKLOG_BYTES: usize = 64 << 20;
/// The most writes that share one commit.
const MAX_WRITES_PER_COMMIT: usize = 4096;
/// For how long stopping waits for the last writes.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);

/// The event loop's end of the thread that has the store.
pub(crate) struct StoreWriter {
    writes: queue::Sender<Write>,
    /// The error that ended the thread. `None` once that has been taken.
    error: Option<oneshot::Receiver<haggle_store::Error>>,
}

/// Changes to store, and what to do once they are stored.
#[derive(Default)]
pub(crate) struct Write {
    /// The scheduler's changes. They are encoded on the store's thread.
    pub(crate) changes: Vec<SchedulerChange>,
    /// Changes to the policies and to the gateway's state.
    pub batch: Batch,
    pub(crate) after_commit: Vec<AfterCommit>,
}

/// Something to do once everything that came before it is stored.
pub(crate) enum AfterCommit {
    /// Send calls to the master, on the subscription that was current when they were made.
    Send(Caller, Vec<Call>),
    /// Let a command's reply go to its caller.
    Reply(oneshot::Sender<()>),
    /// Tell the client whom to subscribe as. A deposed leader cannot commit, so it cannot take the
    /// subscription back.
    Subscribe(oneshot::Sender<FrameworkInfo>, Box<FrameworkInfo>),
    /// Log decisions, and time the answers to the offers that were accepted.
    Log { decisions: Vec<Decision>, accepted_offers_came: Vec<Instant> },
    /// Read the whole state, for a backup.
    ReadAll(oneshot::Sender<Result<Entries, haggle_store::Error>>),
}

/// The thread that has the store.
struct Worker {
    store: Box<dyn Store>,
    heartbeat: Heartbeat,
    telemetry: Arc<Telemetry>,
}

impl StoreWriter {
    /// Starts the thread. After an error it stores and does nothing more, and `failure` says why.
    /// `heartbeat` is overdue while a commit takes too long.
    pub(crate) fn start(
        store: Box<dyn Store>,
        failure: Arc<OnceLock<String>>,
        heartbeat: Heartbeat,
        telemetry: Arc<Telemetry>,
    ) -> io::Result<Self> {
        let (writes, incoming) = queue::bounded(MAX_BACKLOG_BYTES);
        let (report, error) = oneshot::channel();
        thread::Builder::new().name("store".to_owned()).spawn(move || {
            let mut worker = Worker { store, heartbeat, telemetry };
            let result = worker.run(&incoming);
            if let Err(error) = &result {
                failure.get_or_init(|| error.to_string());
            }
            // Whoever hears that the thread has ended may open the store again.
            drop(worker);
            if let Err(error) = result {
                _ = report.send(error);
            }
        })?;
        Ok(Self { writes, error: Some(error) })
    }

    /// Queues `write`, even if the backlog [is full](Self::is_full).
    pub(crate) fn write(&self, write: Write) {
        if write.changes.is_empty()
            && write.batch == Batch::default()
            && write.after_commit.is_empty()
        {
            return;
        }
        let bytes = write.changes.iter().map(size::of_change).sum::<usize>()
            + write.batch.bytes()
            + write.after_commit.iter().map(AfterCommit::approximate_bytes).sum::<usize>();
        self.writes.send(write, bytes);
    }

    /// Whether so much waits for the store that the caller must stop adding to it.
    pub(crate) fn is_full(&self) -> bool {
        self.writes.is_full()
    }

    pub(crate) fn is_half_full(&self) -> bool {
        self.writes.queued_bytes() >= MAX_BACKLOG_BYTES / 2
    }

    /// Waits for a commit to fail.
    pub(crate) async fn failed(&mut self) -> anyhow::Error {
        let Some(error) = &mut self.error else { return std::future::pending().await };
        let error = error.await;
        self.error = None;
        match error {
            Ok(error) => error.into(),
            Err(_) => {
                RequestError::Unavailable("the thread that stores has stopped".to_owned()).into()
            }
        }
    }

    /// Waits, though not for ever, until what has been queued is stored and the store is closed.
    pub(crate) async fn finish(self) {
        drop(self.writes);
        if let Some(error) = self.error {
            _ = tokio::time::timeout(FINISH_TIMEOUT, error).await;
        }
    }
}

impl Worker {
    /// Commits writes until there will be no more, or one fails.
    fn run(&mut self, incoming: &queue::Receiver<Write>) -> Result<(), haggle_store::Error> {
        while let Some(first) = incoming.wait() {
            let waiting = iter::from_fn(|| incoming.try_next());
            let mut batch = Batch::default();
            let mut after_commit = Vec::new();
            for write in iter::once(first).chain(waiting).take(MAX_WRITES_PER_COMMIT) {
                for change in write.changes {
                    batch.add_scheduler_change(change);
                }
                batch.extend(write.batch);
                after_commit.extend(write.after_commit);
            }

            self.heartbeat.beat();
            let result = self.store.write(&batch);
            self.heartbeat.end();
            result?;
            for action in after_commit {
                self.perform(action);
            }
        }
        Ok(())
    }

    /// A receiver that has gone no longer wants its answer, so sending to one is no error.
    fn perform(&mut self, action: AfterCommit) {
        match action {
            AfterCommit::Send(caller, calls) => {
                for call in &calls {
                    caller.send(call);
                }
            }
            AfterCommit::Reply(reply) => _ = reply.send(()),
            AfterCommit::Subscribe(client, framework) => _ = client.send(*framework),
            AfterCommit::Log { decisions, accepted_offers_came } => {
                for arrival in accepted_offers_came {
                    self.telemetry.metrics.answers.observe(arrival.elapsed().as_secs_f64());
                }
                self.telemetry.add_decisions(decisions);
            }
            AfterCommit::ReadAll(reply) => {
                if !reply.is_closed() {
                    _ = reply.send(self.store.read());
                }
            }
        }
    }
}

impl AfterCommit {
    fn approximate_bytes(&self) -> usize {
        let contents = match self {
            Self::Send(_, calls) => calls.iter().map(call::encoded_len).sum(),
            Self::Log { decisions, .. } => size::of_decisions(decisions),
            Self::Reply(_) | Self::Subscribe(..) | Self::ReadAll(_) => 0,
        };
        size::SMALL + contents
    }
}
