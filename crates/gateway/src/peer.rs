//! The addresses at the two ends of a framework's connection.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::TcpStream;

/// The two ends of an accepted connection.
#[derive(Clone, Copy)]
pub(crate) struct PeerAddrs {
    /// The address that the connection comes from.
    pub(crate) peer: IpAddr,
    /// The gateway's address as the peer knows it.
    pub(crate) dialled: SocketAddr,
}

impl PeerAddrs {
    /// Reads the addresses of `socket`. If the gateway is `behind_nat`, peers on other machines are taken
    /// to have dialled that public address.
    pub(crate) fn of(socket: &TcpStream, behind_nat: Option<SocketAddr>) -> io::Result<Self> {
        let peer = socket.peer_addr()?.ip().to_canonical();
        let local = socket.local_addr()?;
        let dialled = match behind_nat {
            Some(public) if !peer.is_loopback() => public,
            _ => SocketAddr::new(local.ip().to_canonical(), local.port()),
        };
        Ok(Self { peer, dialled })
    }
}
