//! Announcing the gateway in ZooKeeper as a master announces itself, for `zk://` frameworks.

use std::net::SocketAddr;
use std::time::Duration;

use haggle_client::zk;
use haggle_mesos::proto::{Address, MasterInfo};
use haggle_mesos::v0::Pid;

/// Where the gateway is announced, and as what.
#[derive(Clone)]
pub struct Publication {
    pub at: zk::Address,
    pub session_timeout: Duration,
    pub hostname: String,
    pub address: SocketAddr,
}

impl Publication {
    /// Keeps the announcement up until this is dropped. A new one makes drivers subscribe again.
    pub async fn keep_up(&self) {
        let (ip, port) = (self.address.ip(), self.address.port());
        let hostname = Some(self.hostname.clone());
        let info = MasterInfo {
            id: format!("haggle-{}", self.address).into(),
            ip: if let std::net::IpAddr::V4(ip) = ip { u32::from_le_bytes(ip.octets()) } else { 0 },
            port: port.into(),
            pid: Some(Pid::master(self.address).to_string().into()),
            address: Some(Address {
                hostname: hostname.as_ref().map(Into::into),
                ip: Some(ip.to_string().into()),
                port: port.into(),
            }),
            hostname: hostname.map(Into::into),
            version: Some("1.11.0".into()),
            domain: None,
        };
        loop {
            let error = self.at.announce(&info, self.session_timeout).await;
            tracing::warn!("the gateway is not announced at {}: {error}", self.at);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
