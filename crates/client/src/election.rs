//! Following the masters' election in ZooKeeper.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use haggle_mesos::Encoding;
use haggle_mesos::proto::MasterInfo;
use tokio::sync::watch;
use zookeeper_client::Client;

use crate::http::Url;
use crate::masters::DEFAULT_PORT;
use crate::{Error, zk};

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// The leading master, as ZooKeeper last named it. One session serves every subscription, and is
/// opened when the first of them asks.
#[derive(Clone, Debug, Default)]
pub struct MasterDetector(Arc<OnceLock<watch::Receiver<Outcome>>>);

/// The leader, or why none is known. `None` until ZooKeeper has answered or failed to.
type Outcome = Option<Result<Url, String>>;

impl MasterDetector {
    pub(crate) async fn leader(&self, address: &zk::Address) -> Result<Url, Error> {
        let mut outcomes = self.outcomes(address);
        let outcome = outcomes.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        outcome.unwrap_or(Err("ZooKeeper is no longer watched".to_owned())).map_err(Error::Protocol)
    }

    /// Waits until another master than `master` leads.
    pub(crate) async fn replaced(&self, address: &zk::Address, master: &Url) {
        let is_another = |outcome: &Outcome| match outcome {
            Some(Ok(leader)) => {
                (leader.authority(), leader.fallback) != (master.authority(), master.fallback)
            }
            _ => false,
        };
        if self.outcomes(address).wait_for(is_another).await.is_err() {
            std::future::pending().await
        }
    }

    fn outcomes(&self, address: &zk::Address) -> watch::Receiver<Outcome> {
        let start = || {
            let (sender, outcomes) = watch::channel(None);
            let address = address.clone();
            tokio::spawn(async move {
                tokio::select! {
                    _ = follow(&address, &sender) => {}
                    () = sender.closed() => {}
                }
            });
            outcomes
        };
        self.0.get_or_init(start).clone()
    }
}

/// Publishes each new leader. While ZooKeeper cannot be reached, the last one stands.
async fn follow(address: &zk::Address, outcomes: &watch::Sender<Outcome>) -> Infallible {
    loop {
        let Err(error) = follow_in_one_session(address, outcomes).await;
        if !matches!(*outcomes.borrow(), Some(Ok(_))) {
            outcomes.send_replace(Some(Err(error.to_string())));
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn follow_in_one_session(
    address: &zk::Address,
    outcomes: &watch::Sender<Outcome>,
) -> Result<Infallible, Error> {
    let client = address.connect(SESSION_TIMEOUT).await?;
    loop {
        let (children, watcher) = client.list_and_watch_children(&address.path).await?;
        let children_changed = zk::changed(watcher);
        // The lowest of the masters' sequential nodes is the leader's.
        let first = children.iter().filter(|child| child.starts_with("json.info_")).min();
        let outcome = match first {
            Some(node) => Ok(read_master(&client, &address.child(node)).await?),
            None => Err(format!("no master has registered at {address}")),
        };
        outcomes.send_replace(Some(outcome));
        children_changed.await;
    }
}

/// A certificate is for the master's name, so that comes first. The address in its pid, which is all
/// that Mesos' own driver uses, serves where the name does not.
async fn read_master(client: &Client, node: &zk::Address) -> Result<Url, Error> {
    let (data, _) = client.get_data(&node.path).await?;
    let unusable =
        |why: String| Error::Protocol(format!("{node} does not describe a master: {why}"));
    let info: MasterInfo =
        Encoding::Json.decode(&data).map_err(|error| unusable(error.to_string()))?;
    let address = info.pid.as_ref().and_then(|pid| pid.split_once('@')).map(|(_, address)| address);
    let by_name = info.hostname.as_ref().map(|host| format!("{host}:{}", info.port));
    let mut candidates = by_name.as_deref().into_iter().chain(address);
    let mut url = candidates
        .find_map(|candidate| Url::parse(candidate, DEFAULT_PORT).ok())
        .ok_or_else(|| unusable("it has no usable `hostname` or `pid`".to_owned()))?;
    url.fallback = address.and_then(|address| address.parse().ok());
    Ok(url)
}
