//! How the listener, which outlives a term as leader, finds the gateway that should serve a request.

use std::sync::Arc;

use async_trait::async_trait;

use crate::gateway::Gateway;

/// Finds the gateway of whichever daemon leads.
#[async_trait]
pub trait FindLeader: Send + Sync {
    /// Returns this daemon's gateway, if this daemon leads right now.
    fn local_gateway(&self) -> Option<Arc<Gateway>>;

    /// Finds the leader's gateway. If no leader is known yet, this waits a little for one.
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
