//! A client for the Mesos v1 scheduler API that stays subscribed.
//!
//! [`connect`] finds the leading master, subscribes, and does so again whenever the stream ends,
//! falls silent or a call fails. A failed call is never repeated: the subscription is renewed,
//! which voids its offers, and reconciliation then finds out what became of any launch.

mod calls;
mod election;
pub mod http;
mod link;
mod masters;
mod probe;
mod subscription;
pub mod zk;

pub use calls::{CallResponse, Calls};
pub use election::MasterDetector;
pub use link::{Backoff, Caller, Config, Update, connect};
pub use masters::Masters;
pub use probe::FrameworkState;
pub use subscription::{Credentials, ENDPOINT, Events, STREAM_ID, Subscription};

/// Why a server could not be reached or understood.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An address is malformed. It is not quoted, since any part of it may be a password.
    #[error("it is not an address; {0}")]
    Address(&'static str),
    /// The network failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// HTTP failed.
    #[error(transparent)]
    Http(#[from] hyper::Error),
    /// An answer is not HTTP.
    #[error(transparent)]
    Framing(#[from] haggle_mesos::http::FramingError),
    /// ZooKeeper failed.
    #[error("ZooKeeper: {0}")]
    ZooKeeper(#[from] zookeeper_client::Error),
    /// ZooKeeper cannot be reached, or refuses the login.
    #[error("cannot connect to ZooKeeper at {hosts}: {cause}")]
    NoSession {
        /// The servers that were tried.
        hosts: String,
        /// What went wrong.
        cause: String,
    },
    /// A certificate file is unusable.
    #[error("it holds no usable certificate")]
    Certificates,
    /// Nothing came in time.
    #[error("timed out waiting for {0}")]
    Timeout(&'static str),
    /// A request was refused.
    #[error("{0} was answered with {1}: {2}")]
    Refused(&'static str, ::http::StatusCode, String),
    /// The peer broke the protocol.
    #[error("{0}")]
    Protocol(String),
}

impl Error {
    /// Whether a server has refused the request itself, so that trying again is no use.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(_, status, _) if status.is_client_error())
    }
}

async fn within<T>(
    limit: std::time::Duration,
    what: &'static str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.map_err(|_| Error::Timeout(what))?
}
