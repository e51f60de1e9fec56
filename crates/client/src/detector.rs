//! Finding the leading master, by watching the masters' election in ZooKeeper.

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

/// Knows the leading master, as ZooKeeper last named it. All clones share one ZooKeeper session, which is
/// opened when the leader is first asked for.
#[derive(Clone, Debug, Default)]
pub struct MasterDetector {
    detection: Arc<OnceLock<watch::Receiver<Detection>>>,
}

/// What is known of the leading master.
#[derive(Debug)]
enum Detection {
    /// ZooKeeper has neither answered nor failed yet.
    Pending,
    Leader(Url),
    /// No leader is known, for this reason.
    NoLeader(String),
}

impl MasterDetector {
    /// Returns the leading master. The first call waits until ZooKeeper has answered or failed.
    pub(crate) async fn leader(&self, address: &zk::Address) -> Result<Url, Error> {
        let mut detection = self.subscribe(address);
        loop {
            match &*detection.borrow_and_update() {
                Detection::Pending => {}
                Detection::Leader(leader) => return Ok(leader.clone()),
                Detection::NoLeader(why) => return Err(Error::Protocol(why.clone())),
            }
            if detection.changed().await.is_err() {
                return Err(Error::Protocol("ZooKeeper is no longer watched".to_owned()));
            }
        }
    }

    /// Waits until a master other than `master` leads.
    pub(crate) async fn replaced(&self, address: &zk::Address, master: &Url) {
        let is_another = |detection: &Detection| match detection {
            Detection::Leader(leader) => {
                leader.authority() != master.authority() || leader.fallback != master.fallback
            }
            Detection::Pending | Detection::NoLeader(_) => false,
        };
        if self.subscribe(address).wait_for(is_another).await.is_err() {
            std::future::pending().await
        }
    }

    /// Returns a receiver of detections. The first call starts the task that watches ZooKeeper.
    fn subscribe(&self, address: &zk::Address) -> watch::Receiver<Detection> {
        let start_watching = || {
            let (sender, receiver) = watch::channel(Detection::Pending);
            let address = address.clone();
            tokio::spawn(async move {
                tokio::select! {
                    _ = watch_election(&address, &sender) => {}
                    () = sender.closed() => {}
                }
            });
            receiver
        };
        self.detection.get_or_init(start_watching).clone()
    }
}

/// Publishes each new leader. While ZooKeeper cannot be reached, the last known leader stays published.
async fn watch_election(address: &zk::Address, detection: &watch::Sender<Detection>) -> Infallible {
    loop {
        let Err(error) = watch_in_one_session(address, detection).await;
        let knows_leader = matches!(*detection.borrow(), Detection::Leader(_));
        if !knows_leader {
            detection.send_replace(Detection::NoLeader(error.to_string()));
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn watch_in_one_session(
    address: &zk::Address,
    detection: &watch::Sender<Detection>,
) -> Result<Infallible, Error> {
    let client = address.connect(SESSION_TIMEOUT).await?;
    loop {
        let (children, watcher) = client.list_and_watch_children(&address.path).await?;
        let children_changed = zk::changed(watcher);
        // The lowest of the masters' sequential nodes is the leader's.
        let lowest = children.iter().filter(|name| name.starts_with(zk::MASTER_NODE_PREFIX)).min();
        detection.send_replace(match lowest {
            Some(name) => Detection::Leader(read_master(&client, &address.child(name)).await?),
            None => Detection::NoLeader(format!("no master has registered at {address}")),
        });
        children_changed.await;
    }
}

/// Reads a master's address from its node.
///
/// The master's hostname is preferred, because its certificate is for that name. The IP address in its
/// pid, which is all that Mesos' own driver uses, is the fallback for when the name does not work.
async fn read_master(client: &Client, node: &zk::Address) -> Result<Url, Error> {
    let (data, _) = client.get_data(&node.path).await?;
    let unusable =
        |why: String| Error::Protocol(format!("{node} does not describe a master: {why}"));
    let info: MasterInfo =
        Encoding::Json.decode(&data).map_err(|error| unusable(error.to_string()))?;

    let by_name = info.hostname.as_ref().map(|host| format!("{host}:{}", info.port));
    let by_pid = info.pid.as_ref().and_then(|pid| pid.split_once('@')).map(|(_, address)| address);
    let mut url = [by_name.as_deref(), by_pid]
        .into_iter()
        .find_map(|candidate| Url::parse(candidate?, DEFAULT_PORT).ok())
        .ok_or_else(|| unusable("it has no usable `hostname` or `pid`".to_owned()))?;
    url.fallback = by_pid.and_then(|address| address.parse().ok());
    Ok(url)
}
