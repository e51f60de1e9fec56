//! Sharing the process's file descriptors out among its ports.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The descriptors that no port may use. They are for connections to the master, the store, files, the
/// compiler, and the gateway's short-lived outgoing connections.
const RESERVED: usize = 160;
/// The most connections to the API. Spark's REST port has the same limit.
const MAX_API_CONNECTIONS: usize = 1024;

/// How many descriptors each port may use.
#[derive(Clone, Copy)]
pub struct Shares {
    /// The API's share. Spark's REST port gets a share of the same size.
    pub api: usize,
    /// The gateway's share, for its incoming and outgoing connections together.
    pub gateway: usize,
}

impl Shares {
    /// Raises the process's limit on descriptors as far as it may go, and divides it among the ports.
    pub fn claim() -> Self {
        let limit = getrlimit(Resource::Nofile);
        // If the limit cannot be raised, the present one is divided.
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let total = match getrlimit(Resource::Nofile).current {
            Some(limit) => usize::try_from(limit).unwrap_or(usize::MAX),
            None => usize::MAX,
        };
        let spare = total.saturating_sub(RESERVED).max(total / 4);
        let api = (spare / 10).clamp(1, MAX_API_CONNECTIONS);
        Self { api, gateway: spare.saturating_sub(2 * api) }
    }
}
