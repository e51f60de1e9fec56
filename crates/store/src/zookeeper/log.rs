//! The fenced log, which keeps the state in ZooKeeper as a sequence of batches.
//!
//! A ZooKeeper node holds under 1 MB, so each batch is a [record] that is split into numbered nodes
//! under `PATH/log`. A record counts only once its last node is written. `PATH/log` itself holds the
//! number of the next node, so that the loss of the newest nodes is noticed.
//!
//! Now and then the log is compacted: the whole state is written as one record, a snapshot, and the
//! nodes before it are deleted. Large values are kept outside the log, as [blobs].

mod record;

use std::ops::Range;

use tokio::runtime::Handle;
use zookeeper_client::CreateMode;

use self::record::{Record, Replay};
use super::blobs;
use super::fence::{FencedClient, create_options};
use crate::{Batch, Entries, Error, Store};

/// How many nodes are requested at once while the log is read.
const READ_AHEAD: usize = 32;
/// The log is not compacted for its size until this many bytes follow the last snapshot.
const MIN_TAIL_SIZE: usize = 4 << 20;
/// A log with more nodes is compacted, since the list of their names would soon pass the 1 MB limit too.
const MAX_NODES: u64 = 10_000;

/// A [`Store`] in ZooKeeper that can be written only while its session leads.
pub(super) struct FencedLog {
    session: FencedClient,
    runtime: Handle,
    /// `PATH/log`.
    path: String,
    /// Whether an empty log is damage, rather than a first start.
    expects_state: bool,
    /// `None` until the log has been read, and after a write has failed.
    extent: Option<Extent>,
}

/// Where the log begins and ends, and how large it is.
#[derive(Default)]
struct Extent {
    /// The numbers of the log's nodes.
    nodes: Range<u64>,
    /// The size of the last snapshot, in bytes.
    snapshot_size: usize,
    /// How many bytes have been written since the last snapshot.
    tail_size: usize,
}

impl Store for FencedLog {
    fn read(&mut self) -> Result<Entries, Error> {
        self.runtime.clone().block_on(self.read_entries())
    }

    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        self.runtime.clone().block_on(self.write_batch(batch))
    }
}

impl FencedLog {
    /// Must be called within the tokio runtime, on which the store's blocking calls then run.
    pub(super) fn new(session: FencedClient, expects_state: bool) -> Self {
        let path = format!("{}/log", session.address.path);
        Self { session, runtime: Handle::current(), path, expects_state, extent: None }
    }

    async fn read_entries(&mut self) -> Result<Entries, Error> {
        let (mut entries, extent) = self.replay().await?;
        self.extent = Some(extent);
        for value in entries.values_mut() {
            *value = blobs::get(&self.session, std::mem::take(value)).await?;
        }
        Ok(entries)
    }

    async fn write_batch(&mut self, batch: &Batch) -> Result<(), Error> {
        if batch.is_empty() {
            // An empty transaction still checks the lease.
            return self.session.transact(None, |_| Ok(())).await;
        }
        let mut extent = match self.extent.take() {
            Some(extent) => extent,
            None => {
                let (_, extent) = self.replay().await?;
                extent
            }
        };
        // Compaction comes first, so that its failure is never reported for a batch that is durable.
        if extent.needs_compaction() {
            extent = self.compact().await?;
        }

        let mut record = Record::default();
        for (key, value) in batch.changes() {
            let Some(value) = value else {
                record.remove.push(key.to_owned());
                continue;
            };
            record.put.insert(key.to_owned(), blobs::put(&self.session, value).await?);
            // Only compaction deletes unused blobs, so writing blobs must bring it nearer.
            if blobs::is_large(value) {
                extent.tail_size += value.len();
            }
        }
        extent.tail_size += self.append(&mut extent.nodes, &record).await?;
        self.extent = Some(extent);
        Ok(())
    }

    /// Reads the whole log, or starts it if there is none. The values are returned in their logged form,
    /// in which a large value is a reference to a blob.
    async fn replay(&self) -> Result<(Entries, Extent), Error> {
        let client = &self.session.client;
        let options = create_options(&self.session.address, CreateMode::Persistent);
        client.mkdir(&self.path, &options).await?;
        client.mkdir(&blobs::folder(&self.session), &options).await?;
        // The server that this session uses may not have seen the last leader's writes yet.
        client.sync(&self.path).await?;
        let (counter, _) = client.get_data(&self.path).await?;
        let next_node: Option<u64> = String::from_utf8_lossy(&counter).parse().ok();

        let replay = self.read_nodes().await?;
        if next_node.is_none() && replay.first_node.is_none() && !self.expects_state {
            return self.initialize().await;
        }
        match (replay.entries, replay.first_node) {
            (Some(entries), Some(first_node)) if next_node == Some(replay.next_node) => {
                let extent = Extent {
                    nodes: first_node..replay.next_node,
                    snapshot_size: replay.snapshot_size,
                    tail_size: replay.tail_size,
                };
                Ok((entries, extent))
            }
            _ => Err(self.session.damaged()),
        }
    }

    async fn read_nodes(&self) -> Result<Replay, Error> {
        let mut replay = Replay::default();
        for window in self.list_nodes().await?.chunks(READ_AHEAD) {
            let paths: Vec<String> = window.iter().map(|&number| self.node_path(number)).collect();
            // The client sends a request when it is made, so the whole window is in flight at once.
            let requests: Vec<_> =
                paths.iter().map(|path| self.session.client.get_data(path)).collect();
            for (&number, request) in window.iter().zip(requests) {
                let (data, _) = request.await?;
                replay.add_node(number, &data);
            }
        }
        Ok(replay)
    }

    /// Starts a new log with a snapshot of the initial state.
    async fn initialize(&self) -> Result<(Entries, Extent), Error> {
        let mut entries = Entries::new();
        Batch::initial().apply_to(&mut entries);
        for value in entries.values_mut() {
            *value = blobs::inline(value);
        }
        let mut extent = Extent::default();
        self.append(&mut extent.nodes, &Record::snapshot_of(entries.clone())).await?;
        Ok((entries, extent))
    }

    /// Appends a snapshot, and deletes the nodes before it and the blobs that it does not use.
    async fn compact(&self) -> Result<Extent, Error> {
        let (entries, old) = self.replay().await?;
        blobs::delete_unused(&self.session, &entries).await?;

        let mut nodes = old.nodes.end..old.nodes.end;
        let snapshot_size = self.append(&mut nodes, &Record::snapshot_of(entries)).await?;

        let outdated = self.list_nodes().await?.into_iter().filter(|&number| number < nodes.start);
        let outdated: Vec<String> = outdated.map(|number| self.node_path(number)).collect();
        self.session.delete(&outdated).await?;
        Ok(Extent { nodes, snapshot_size, tail_size: 0 })
    }

    /// Writes `record` at the end of `nodes`, which it extends. Returns how many bytes it wrote.
    async fn append(&self, nodes: &mut Range<u64>, record: &Record) -> Result<usize, Error> {
        let mut size = 0;
        for data in record.to_nodes() {
            let path = self.node_path(nodes.end);
            let counter = (nodes.end + 1).to_string();
            self.session
                .transact(Some(&path), |transaction| {
                    transaction.add_set_data(&path, &data, None)?;
                    transaction.add_set_data(&self.path, counter.as_bytes(), None)
                })
                .await?;
            nodes.end += 1;
            size += data.len();
        }
        Ok(size)
    }

    /// Returns the numbers of the nodes that exist, in order.
    async fn list_nodes(&self) -> Result<Vec<u64>, Error> {
        let names = self.session.client.list_children(&self.path).await?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn node_path(&self, number: u64) -> String {
        format!("{}/{number:012}", self.path)
    }
}

impl Extent {
    /// Whether the records after the last snapshot have outgrown it, or there are too many nodes.
    fn needs_compaction(&self) -> bool {
        self.tail_size > self.snapshot_size.max(MIN_TAIL_SIZE)
            || self.nodes.end - self.nodes.start > MAX_NODES
    }
}
