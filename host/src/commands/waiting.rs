//! Asking the daemon again and again, for the commands that wait.

use std::time::{Duration, Instant};

use anyhow::Result;
use haggle_api::client::ApiClient;
use haggle_model::text::format_duration;
use haggle_util::RequestError;
use serde::de::DeserializeOwned;

use crate::output;

/// The time between two requests.
const INTERVAL: Duration = Duration::from_millis(250);
/// For how long the daemon may be out of reach in the middle of a wait. A restart or a failover takes far less.
const MAX_OUTAGE: Duration = Duration::from_secs(300);

/// The time that the user allowed for a wait is up.
#[derive(Debug, thiserror::Error)]
#[error("still waiting after {}; the daemon carries on", format_duration(*.0))]
pub(crate) struct TimedOut(Duration);

/// Runs `wait`, for at most `timeout` if there is one.
pub(super) async fn within(
    timeout: Option<Duration>,
    wait: impl Future<Output = Result<()>>,
) -> Result<()> {
    match timeout {
        Some(timeout) => {
            tokio::time::timeout(timeout, wait).await.map_err(|_| TimedOut(timeout))?
        }
        None => wait.await,
    }
}

/// Pauses, and then [gets](get_through_outages) `route`.
pub(super) async fn poll<T: DeserializeOwned>(client: &ApiClient, route: &str) -> Result<T> {
    tokio::time::sleep(INTERVAL).await;
    get_through_outages(client, route).await
}

/// Gets `route`, and keeps trying while the daemon is unavailable.
pub(super) async fn get_through_outages<T: DeserializeOwned>(
    client: &ApiClient,
    route: &str,
) -> Result<T> {
    let start = Instant::now();
    let mut has_warned = false;
    loop {
        match client.get(route).await {
            Err(error) if is_unavailable(&error) && start.elapsed() < MAX_OUTAGE => {
                if !has_warned {
                    output::warn(&format!(
                        "{error:#}. Trying again for {}",
                        format_duration(MAX_OUTAGE)
                    ));
                    has_warned = true;
                }
                tokio::time::sleep(INTERVAL).await;
            }
            result => return result,
        }
    }
}

/// Whether `error` says that what a request names does not exist.
pub(super) fn is_missing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RequestError::Missing(_)))
}

fn is_unavailable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RequestError::Unavailable(_)))
}
