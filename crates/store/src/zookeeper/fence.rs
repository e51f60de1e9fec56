//! Fenced writes to ZooKeeper.
//!
//! Every write checks, in the same transaction, that the writer's node in the election still exists. So
//! a deposed leader cannot write, however long it was paused and even if it believes that it leads.

use std::time::Duration;

use haggle_client::zk::Address;
use zookeeper_client::{
    self as zk, Acls, CheckWriteError, Client, CreateMode, CreateOptions, MultiWriteResult,
    SessionState,
};

use crate::Error;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const DELETIONS_PER_TRANSACTION: usize = 500;

/// A ZooKeeper session whose transactions fail once its node in the election is gone.
#[derive(Clone, Debug)]
pub(super) struct FencedClient {
    pub(super) client: Client,
    /// The ensemble, and the path under which haggle keeps its nodes.
    pub(super) address: Address,
    /// The full path of this session's ephemeral node in the election.
    pub(super) candidate_node: String,
}

impl FencedClient {
    /// Commits the operations that `fill` adds to a transaction, unless the lease has been lost. If
    /// `new_node` is given, that node is first created empty, for the transaction to fill.
    ///
    /// The node is created outside the transaction, because the client library can create one inside
    /// only on ZooKeeper 3.5 and later. So a deposed leader can still create a node, but can never fill
    /// it, and readers ignore empty nodes.
    ///
    /// When the connection breaks, it is unknown whether the transaction was committed, so it is sent
    /// again.
    pub(super) async fn transact(
        &self,
        new_node: Option<&str>,
        fill: impl Fn(&mut zk::CheckWriter<'_>) -> Result<(), zk::Error>,
    ) -> Result<(), Error> {
        let options = create_options(&self.address, CreateMode::Persistent);
        let mut may_have_committed = false;
        loop {
            let mut transaction = self.client.new_check_writer(&self.candidate_node, None)?;
            fill(&mut transaction)?;
            // The client sends a request when it is made, not when it is awaited, and ZooKeeper serves
            // requests in order. So the creation and the commit share one round trip.
            let creation = new_node.map(|path| self.client.create(path, &[], &options));
            let commit = transaction.commit();
            let creation_was_lost = match creation {
                Some(creation) => creation.await == Err(zk::Error::ConnectionLoss),
                None => false,
            };
            let result: Result<Vec<MultiWriteResult>, _> = commit.await;
            match result {
                Ok(_) => return Ok(()),
                // The node that the transaction was to fill may not exist yet.
                Err(CheckWriteError::OperationFailed { .. }) if creation_was_lost => {}
                // A node to be deleted is gone. Nobody else can write, so the earlier try deleted it.
                Err(CheckWriteError::OperationFailed { source: zk::Error::NoNode, .. })
                    if may_have_committed && new_node.is_none() =>
                {
                    return Ok(());
                }
                Err(CheckWriteError::OperationFailed { source, .. }) => return Err(source.into()),
                Err(CheckWriteError::RequestFailed { .. }) if !self.has_ended() => {
                    may_have_committed = true;
                }
                Err(_) => return Err(Error::Deposed),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Deletes the nodes at `paths`, in as many fenced transactions as that takes.
    pub(super) async fn delete(&self, paths: &[String]) -> Result<(), Error> {
        for chunk in paths.chunks(DELETIONS_PER_TRANSACTION) {
            self.transact(None, |transaction| {
                for path in chunk {
                    transaction.add_delete(path, None)?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Whether the session has ended for good.
    pub(super) fn has_ended(&self) -> bool {
        matches!(
            self.client.state(),
            SessionState::Expired | SessionState::Closed | SessionState::AuthFailed
        )
    }

    /// Builds the error for a log or a blob that is incomplete or fails its checksum.
    pub(super) fn damaged(&self) -> Error {
        Error::Damaged(self.address.to_string(), "its state is missing or altered".to_owned())
    }
}

/// The options for creating a node. The state holds secrets, so if `address` has a login, only that
/// login may read the node.
pub(super) fn create_options(address: &Address, mode: CreateMode) -> CreateOptions<'static> {
    let acls = if address.has_login() { Acls::creator_all() } else { Acls::anyone_all() };
    mode.with_acls(acls)
}
