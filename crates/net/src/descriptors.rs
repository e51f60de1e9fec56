//! Sharing the process's file descriptors out among its ports.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Kept back for the master, the store, files, the compiler and short requests of the gateway's.
const RESERVED: usize = 160;
/// The most connections to the API, and as many to Spark's port.
const MAX_API_CONNECTIONS: usize = 1024;

/// How many descriptors each port may use.
#[derive(Clone, Copy)]
pub struct Shares {
    /// For the API, and as many again for Spark's port.
    pub api: usize,
    /// For the gateway's connections in both directions.
    pub gateway: usize,
}

impl Shares {
    /// Raises the process's limit as far as it may go, and divides that.
    pub fn claim() -> Self {
        let limit = getrlimit(Resource::Nofile);
        // If this is refused, the limit that stays is divided.
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let total = getrlimit(Resource::Nofile).current.and_then(|it| usize::try_from(it).ok());
        let total = total.unwrap_or(usize::MAX);
        let spare = total.saturating_sub(RESERVED).max(total / 4);
        let api = (spare / 10).clamp(1, MAX_API_CONNECTIONS);
        Self { api, gateway: spare.saturating_sub(2 * api) }
    }
}
