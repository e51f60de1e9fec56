//! Announcing the gateway in ZooKeeper as a master announces itself, for frameworks whose master is a
//! `zk://` URL.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use haggle_client::zk;
use haggle_mesos::proto::{Address, MasterInfo};
use haggle_mesos::v0::Pid;

/// The version of Mesos that the gateway claims to be.
const MESOS_VERSION: &str = "1.11.0";
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Where the gateway is announced, and under which name and address.
#[derive(Clone)]
pub struct Publication {
    /// The path in ZooKeeper that frameworks are given as their master.
    pub at: zk::Address,
    /// For how long the announcement outlives a daemon that has lost contact with ZooKeeper.
    pub session_timeout: Duration,
    /// The gateway's hostname, as frameworks should dial it.
    pub hostname: String,
    /// The gateway's IP address and port, as frameworks should dial them.
    pub address: SocketAddr,
}

impl Publication {
    /// Keeps the gateway announced until the future is dropped. An announcement that is lost is made again,
    /// which makes drivers subscribe again.
    pub async fn keep_up(&self) {
        let info = self.master_info();
        loop {
            let error = self.at.announce(&info, self.session_timeout).await;
            tracing::warn!("the gateway is not announced at {}: {error}", self.at);
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Describes the gateway as a master describes itself.
    fn master_info(&self) -> MasterInfo {
        let ip = self.address.ip();
        let port = self.address.port();
        // The old `ip` field holds an IPv4 address in network byte order, and cannot hold an IPv6 one.
        let packed_ip = match ip {
            IpAddr::V4(ip) => u32::from_le_bytes(ip.octets()),
            IpAddr::V6(_) => 0,
        };
        MasterInfo {
            id: format!("haggle-{}", self.address).into(),
            ip: packed_ip,
            port: port.into(),
            pid: Some(Pid::master(self.address).to_string().into()),
            address: Some(Address {
                hostname: Some(self.hostname.as_str().into()),
                ip: Some(ip.to_string().into()),
                port: port.into(),
            }),
            hostname: Some(self.hostname.as_str().into()),
            version: Some(MESOS_VERSION.into()),
            domain: None,
        }
    }
}
