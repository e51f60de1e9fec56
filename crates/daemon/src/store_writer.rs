//! The thread that writes to the store, and acts on a change only once the change is stored.
//!
//! Every call to the master except a DECLINE, and every reply to a command, is queued here behind the
//! changes that came before it. All the writes that arrive during one commit share the next commit.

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

/// The event loop's handle to the thread that owns the store.
pub(crate) struct StoreWriter {
    writes: queue::Sender<Write>,
    /// Receives the error that ends the thread. `None` once [`Self::failed`] has returned it.
    error: Option<oneshot::Receiver<haggle_store::Error>>,
}

/// Changes to store, and what to do once they are stored.
#[derive(Default)]
pub(crate) struct Write {
    /// The scheduler's changes. They are encoded on the store's thread.
    pub(crate) changes: Vec<SchedulerChange>,
    /// Changes to the policies and to the gateway's state.
    pub(crate) batch: Batch,
    /// What to do, in order, once the changes are stored.
    pub(crate) after_commit: Vec<AfterCommit>,
}

/// Something to do once everything that came before it is stored.
pub(crate) enum AfterCommit {
    /// Send calls to the master, on the subscription that was current when they were made.
    Send(Caller, Vec<Call>),
    /// Let a command's reply go to its caller.
    Reply(oneshot::Sender<()>),
    /// Give the client the `FrameworkInfo` to subscribe with. This waits for a commit because a deposed
    /// leader's commits fail, which stops it from taking the subscription back from the new leader.
    Subscribe(oneshot::Sender<FrameworkInfo>, Box<FrameworkInfo>),
    /// Log decisions, and time the answers to the offers that were accepted.
    Log { decisions: Vec<Decision>, accepted_offer_arrivals: Vec<Instant> },
    /// Read the whole state, for a backup.
    ReadAll(oneshot::Sender<Result<Entries, haggle_store::Error>>),
}

/// The state of the thread that owns the store.
struct Worker {
    store: Box<dyn Store>,
    /// Why a commit has failed, once one has.
    failure: Arc<OnceLock<String>>,
    heartbeat: Heartbeat,
    telemetry: Arc<Telemetry>,
}

impl StoreWriter {
    /// Starts the thread. After an error the thread neither stores nor acts again, and sets `failure`.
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
            let mut worker = Worker { store, failure, heartbeat, telemetry };
            let result = worker.run(&incoming);
            // The store is closed first, since whoever learns that the thread has ended may reopen it.
            drop(worker);
            if let Err(error) = result {
                _ = report.send(error);
            }
        })?;
        Ok(Self { writes, error: Some(error) })
    }

    /// Queues `write`, even if the backlog [is full](Self::is_full).
    pub(crate) fn write(&self, write: Write) {
        if !write.is_empty() {
            let bytes = write.approximate_bytes();
            self.writes.send(write, bytes);
        }
    }

    /// Whether so much waits for the store that the caller must stop adding to it.
    pub(crate) fn is_full(&self) -> bool {
        self.writes.is_full()
    }

    /// Whether so much waits for the store that the caller should add only what is essential.
    pub(crate) fn is_half_full(&self) -> bool {
        self.writes.queued_bytes() >= MAX_BACKLOG_BYTES / 2
    }

    /// Waits until a commit fails or the thread stops, and returns the error.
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

    /// Waits up to [`FINISH_TIMEOUT`] for the queued writes to be stored and the store to be closed.
    pub(crate) async fn finish(self) {
        drop(self.writes);
        if let Some(error) = self.error {
            _ = tokio::time::timeout(FINISH_TIMEOUT, error).await;
        }
    }
}

impl Worker {
    /// Commits writes until the [`StoreWriter`] is dropped or a commit fails.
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
            if let Err(error) = result {
                // Returning drops the replies in `after_commit`, and their callers then read `failure`.
                self.failure.get_or_init(|| error.to_string());
                return Err(error);
            }
            for action in after_commit {
                self.perform(action);
            }
        }
        Ok(())
    }

    /// Carries out `action`. A reply whose receiver has gone is no longer wanted, and is dropped.
    fn perform(&mut self, action: AfterCommit) {
        match action {
            AfterCommit::Send(caller, calls) => {
                for call in &calls {
                    caller.send(call);
                }
            }
            AfterCommit::Reply(reply) => _ = reply.send(()),
            AfterCommit::Subscribe(client, framework) => _ = client.send(*framework),
            AfterCommit::Log { decisions, accepted_offer_arrivals } => {
                for arrival in accepted_offer_arrivals {
                    self.telemetry
                        .metrics
                        .offer_answer_seconds
                        .observe(arrival.elapsed().as_secs_f64());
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

impl Write {
    fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.batch == Batch::default() && self.after_commit.is_empty()
    }

    fn approximate_bytes(&self) -> usize {
        self.changes.iter().map(size::of_change).sum::<usize>()
            + self.batch.bytes()
            + self.after_commit.iter().map(AfterCommit::approximate_bytes).sum::<usize>()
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
