//! The gateway's port. A connection's first line says which protocol it speaks.

use std::io::{self, Cursor};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::http::MAX_HEAD;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::{Gateway, v0, v1};
use crate::api::settled;
use crate::daemon::Role;

const MAX_CONNECTIONS: usize = 8192;
/// For how long a peer may be silent in the middle of a request.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// What every connection can see. It outlives a term as leader.
pub(crate) struct Door {
    pub(crate) role: watch::Receiver<Role>,
    /// The address that others dial, if it is not one of this machine's own.
    pub(crate) behind_nat: Option<SocketAddr>,
    /// Whether a v0 driver's pid may name another address than the one that it connects from.
    pub(crate) any_pid: bool,
}

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) peer: IpAddr,
    pub(super) dialled: SocketAddr,
}

impl Door {
    /// Takes connections until the task is dropped.
    pub(crate) async fn serve(self, listener: TcpListener) {
        let (door, room) = (Arc::new(self), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("the gateway cannot take a connection: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let (door, Ok(permit)) = (door.clone(), room.clone().try_acquire_owned()) else {
                continue;
            };
            tokio::spawn(async move {
                if let Err(error) = door.converse(stream).await {
                    tracing::debug!("closed a connection to the gateway: {error}");
                }
                drop(permit);
            });
        }
    }

    /// The gateway, or else the leader's if this daemon stands by.
    pub(super) async fn gateway(&self) -> Result<Arc<Gateway>, Option<String>> {
        match settled(&self.role).await {
            Role::Leader(leader) => leader.gateway.ok_or(None),
            Role::Standby(leader) => Err(leader.gateway),
            Role::Waiting(_) => Err(None),
        }
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // A connection may rightly be idle for days, so only this finds a peer that has died.
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(2 * PATIENCE))?;
        let (peer, local) = (stream.peer_addr()?.ip().to_canonical(), stream.local_addr()?);
        let local = SocketAddr::new(local.ip().to_canonical(), local.port());
        let ends = Ends {
            peer,
            dialled: self.behind_nat.filter(|_| !peer.is_loopback()).unwrap_or(local),
        };
        let start = timeout(PATIENCE, first_line(&mut stream)).await??;
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        if line.windows(7).any(|part| part == b"/mesos.") {
            return v0::converse(&self, stream, &start, ends).await;
        }
        let (reader, writer) = stream.into_split();
        v1::converse(self, tokio::io::join(Cursor::new(start).chain(reader), writer)).await
    }
}

/// At least the first line.
async fn first_line(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(1024);
    while !start.contains(&b'\n') {
        if start.len() > MAX_HEAD || stream.read_buf(&mut start).await? == 0 {
            return Err(io::Error::other("there is no request"));
        }
    }
    Ok(start)
}
