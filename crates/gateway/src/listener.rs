//! The gateway's port. A connection's first line says which protocol it speaks.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use haggle_mesos::http::MAX_HEAD;
use haggle_net::connection::Connection;
use haggle_net::listener::Acceptor;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Gateway, OUTBOUND_PER_FRAMEWORK, v0, v1};

const MAX_CONNECTIONS: usize = 8192;
/// For how long a connection may wait for its first or its next call. Mesos' own v1 library connects
/// ahead of use, and some clients never notice that a connection has closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// After so much silence, TCP checks that the peer is alive.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// What every connection can see. It outlives a term as leader.
pub struct Listener {
    /// Finds the gateway that a connection is for.
    pub leader: Box<dyn FindLeader>,
    /// How many file descriptors the gateway's connections may use, in both directions.
    pub descriptors: usize,
    /// The address that others dial, if it is not one of this machine's own.
    pub behind_nat: Option<SocketAddr>,
    /// Whether a v0 driver's pid may name another address than the one that it connects from.
    pub any_pid: bool,
}

/// Finds the gateway of whichever daemon leads.
#[async_trait]
pub trait FindLeader: Send + Sync {
    /// This daemon's gateway, if it leads right now.
    fn local_gateway(&self) -> Option<Arc<Gateway>>;

    /// Where the leader's gateway is. This waits a little if no leader is known yet.
    async fn find_gateway(&self) -> GatewayLocation;
}

/// Where the leader's gateway is.
pub enum GatewayLocation {
    /// This daemon leads.
    Here(Arc<Gateway>),
    /// Another daemon leads, and its gateway is at this URL.
    Elsewhere(String),
    /// No leader with a gateway is known.
    Unknown,
}

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub(super) struct PeerAddrs {
    pub(super) peer: IpAddr,
    pub(super) dialled: SocketAddr,
}

impl Listener {
    /// Takes connections until it is time to stop.
    pub async fn serve(self, socket: TcpListener, stop: watch::Receiver<bool>) {
        let listener = Arc::new(self);
        let acceptor = Acceptor { name: "the gateway", socket, idle_timeout: IDLE_TIMEOUT, stop };
        acceptor
            .run(|| listener.capacity(), |connection| listener.clone().serve_connection(connection))
            .await;
    }

    /// How many connections may come in, beside those that haggle makes for its frameworks.
    fn capacity(&self) -> usize {
        let frameworks = self.leader.local_gateway().map_or(0, |gateway| gateway.framework_count());
        let spare = self.descriptors.saturating_sub(frameworks * OUTBOUND_PER_FRAMEWORK);
        spare.max(self.descriptors / 4).min(MAX_CONNECTIONS)
    }

    async fn serve_connection(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        let socket = &connection.socket;
        socket.set_nodelay(true)?;
        // A connection may rightly be idle for long, so only this finds a peer that has died.
        SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let (peer, local) = (socket.peer_addr()?.ip().to_canonical(), socket.local_addr()?);
        let local = SocketAddr::new(local.ip().to_canonical(), local.port());
        let addrs = PeerAddrs {
            peer,
            dialled: self.behind_nat.filter(|_| !peer.is_loopback()).unwrap_or(local),
        };
        let start = first_line(&mut connection).await?;
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let path = line.split(|&byte| byte == b'?').next().unwrap_or_default();
        if path.windows(7).any(|part| part == b"/mesos.") {
            return v0::serve_connection(&self, connection, &start, addrs).await;
        }
        v1::serve_connection(&self, connection, start, addrs).await
    }
}

/// At least the first line.
async fn first_line(stream: &mut Connection) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(1024);
    while !start.contains(&b'\n') {
        if start.len() > MAX_HEAD || stream.read_buf(&mut start).await? == 0 {
            return Err(io::Error::other("there is no request"));
        }
    }
    Ok(start)
}
