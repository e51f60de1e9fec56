//! Electing one haggle among several, in ZooKeeper.
//!
//! Each candidate makes a sequential, ephemeral node, and the lowest leads. Every write checks in
//! the same transaction that the writer's node is still there, so a deposed leader cannot write,
//! however long it was paused and whatever it believes.

use std::time::Duration;

use haggle_client::zk::{Address, changed};
use zookeeper_client::{
    Acls, CheckWriteError, Client, CreateMode, CreateOptions, MultiWriteResult, SessionState,
    {self as zk},
};

use crate::log::Log;
use crate::{Error, Store};

/// A place in the line of candidates, held for as long as its session lasts.
#[derive(Debug)]
pub struct Election(Lease);

/// The lead, held for as long as its session lasts.
#[derive(Clone, Debug)]
pub struct Lease {
    pub(crate) client: Client,
    pub(crate) address: Address,
    node: String,
}

impl Election {
    /// Joins the line. While it leads, the others are told `about`.
    pub async fn enter(
        address: &Address,
        session_timeout: Duration,
        about: &[u8],
    ) -> Result<Self, Error> {
        let client = address.connect(session_timeout).await?;
        let mut lease = Lease { client, address: address.clone(), node: String::new() };
        let line = format!("{}/candidates", address.path);
        lease.client.mkdir(&line, &lease.options(CreateMode::Persistent)).await?;
        let (prefix, options) =
            (format!("{line}/haggle-"), lease.options(CreateMode::EphemeralSequential));
        let (_, sequence) = lease.client.create(&prefix, about, &options).await?;
        lease.node = format!("{prefix}{sequence}");
        Ok(Self(lease))
    }

    /// Waits to be first in the line, and meanwhile tells `follow` what each leader said of itself.
    pub async fn win(self, mut follow: impl FnMut(&[u8])) -> Result<Lease, Error> {
        let Self(lease) = self;
        let line = format!("{}/candidates", lease.address.path);
        loop {
            let (children, _, watcher) = lease.client.get_and_watch_children(&line).await?;
            let line_changed = changed(watcher);
            let nodes: Vec<String> =
                children.iter().map(|child| format!("{line}/{child}")).collect();
            let first =
                nodes.iter().min().filter(|_| nodes.contains(&lease.node)).ok_or(Error::Deposed)?;
            if *first == lease.node {
                return Ok(lease);
            }
            match lease.client.get_data(first).await {
                Ok((about, _)) => follow(&about),
                Err(zk::Error::NoNode) => {}
                Err(error) => return Err(error.into()),
            }
            line_changed.await;
        }
    }
}

impl Lease {
    /// The state that the lease guards. Its calls block, so they need a thread of their own.
    /// If there `has_been` state here, finding none is damage.
    pub fn store(&self, has_been: bool) -> Box<dyn Store> {
        Box::new(Log::new(self.clone(), has_been))
    }

    /// Waits until the lead is known to be lost.
    pub async fn lost(&self) {
        while !self.has_ended() {
            match self.client.check_and_watch_stat(&self.node).await {
                Ok((Some(_), watcher)) => changed(watcher).await,
                Ok((None, _)) => return,
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }

    /// Gives up the lead now, rather than when the session times out.
    pub async fn resign(&self) {
        _ = tokio::time::timeout(Duration::from_secs(1), self.client.delete(&self.node, None))
            .await;
    }

    /// Commits a transaction that fails unless the lease still holds. If `new_node` is given, it is
    /// created first, empty, for the transaction to fill.
    ///
    /// The client library can create a node within a transaction only on ZooKeeper 3.5 and later. So a
    /// deposed leader can still create one, but never fill it, and readers ignore empty nodes.
    ///
    /// When the connection breaks, whether a transaction happened is unknown, so it is sent again.
    /// Nobody else can write, so finding its deletions done then means that it did.
    pub(crate) async fn transact(
        &self,
        new_node: Option<&str>,
        fill: impl Fn(&mut zk::CheckWriter<'_>) -> Result<(), zk::Error>,
    ) -> Result<(), Error> {
        let options = self.options(CreateMode::Persistent);
        let mut repeated = false;
        loop {
            let mut transaction = self.client.new_check_writer(&self.node, None)?;
            fill(&mut transaction)?;
            // A request is sent as it is made, and served in order, so these share a round trip.
            let creation = new_node.map(|path| self.client.create(path, &[], &options));
            let commit = transaction.commit();
            let is_interrupted = match creation {
                Some(creation) => creation.await == Err(zk::Error::ConnectionLoss),
                None => false,
            };
            let result: Result<Vec<MultiWriteResult>, _> = commit.await;
            match result {
                Ok(_) => return Ok(()),
                Err(CheckWriteError::OperationFailed { .. }) if is_interrupted => {}
                Err(CheckWriteError::OperationFailed { source: zk::Error::NoNode, .. })
                    if repeated && new_node.is_none() =>
                {
                    return Ok(());
                }
                Err(CheckWriteError::OperationFailed { source, .. }) => return Err(source.into()),
                Err(CheckWriteError::RequestFailed { .. }) if !self.has_ended() => repeated = true,
                Err(_) => return Err(Error::Deposed),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub(crate) async fn delete(&self, paths: Vec<String>) -> Result<(), Error> {
        for some in paths.chunks(500) {
            self.transact(None, |it| some.iter().try_for_each(|path| it.add_delete(path, None)))
                .await?;
        }
        Ok(())
    }

    /// With a login, only its holder can read the state, secrets and all.
    pub(crate) fn options(&self, mode: CreateMode) -> CreateOptions<'static> {
        mode.with_acls(if self.address.has_login() {
            Acls::creator_all()
        } else {
            Acls::anyone_all()
        })
    }

    fn has_ended(&self) -> bool {
        matches!(
            self.client.state(),
            SessionState::Expired | SessionState::Closed | SessionState::AuthFailed
        )
    }
}
