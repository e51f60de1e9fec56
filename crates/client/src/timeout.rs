//! Time limits on waiting for a server.

use std::time::Duration;

use crate::Error;

/// How long a server may take to accept a connection, including any TLS handshake.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a master may take to answer a request.
pub(crate) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `work` for at most `limit`. If that passes, the error names what was `awaited`.
pub(crate) async fn within<T>(
    limit: Duration,
    awaited: &'static str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.map_err(|_| Error::Timeout(awaited))?
}
