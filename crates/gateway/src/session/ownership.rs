//! Finding out whether another scheduler has a framework.
//!
//! Subscribing as a framework displaces whoever is connected as it, and TEARDOWN kills its tasks. A
//! framework's scheduler may have left the gateway and subscribed to the master directly. So haggle asks
//! the master before it does either of those things on its own initiative.

use std::time::Duration;

use haggle_client::http::get_from_leader;
use haggle_client::{Config, Error, FrameworkState};
use haggle_engine::proxy::Registration;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::utf8;
use haggle_net::path::segment;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

/// The time that a master may take to notice that one of haggle's own streams has closed.
const CLOSE_DETECTION_DELAY: Duration = Duration::from_secs(3);
const FRAMEWORKS_ROUTE: &str = "/master/frameworks";
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LISTING_SIZE: usize = 64 << 20;

/// Whether a scheduler outside the gateway has a framework.
pub(super) enum Owner {
    /// No other scheduler is connected, and none has subscribed since haggle did.
    Nobody,
    /// Another scheduler is connected, or has subscribed since haggle did.
    Another,
    /// No scheduler is connected now, but another one may just be restarting. The text says why haggle
    /// cannot tell.
    Unclear(String),
    /// The master has removed the framework, or has not heard of it since a failover.
    NotFound,
}

/// The part of the master's list of frameworks that matters here.
#[derive(Deserialize)]
struct Listing {
    frameworks: Vec<ListedFramework>,
}

#[derive(Deserialize)]
struct ListedFramework {
    id: String,
    connected: bool,
    /// In seconds.
    failover_timeout: f64,
}

/// Asks the master whether another scheduler has the framework `id`.
pub(super) async fn find_owner(
    config: &Config,
    registration: &Registration,
    id: &FrameworkId,
) -> Result<Owner, Error> {
    let authorization = registration.authorization.as_deref();
    let probe = || config.probe(id, authorization, registration.stream_id.as_deref());
    let mut state = probe().await?;
    if state == FrameworkState::OtherScheduler {
        // The other scheduler may be one of haggle's own streams, which the master still thinks is open.
        sleep(CLOSE_DETECTION_DELAY).await;
        state = probe().await?;
    }
    Ok(match state {
        FrameworkState::OwnStream => Owner::Nobody,
        FrameworkState::OtherScheduler => Owner::Another,
        FrameworkState::NotFound => Owner::NotFound,
        FrameworkState::Disconnected => last_subscriber(config, registration, id).await?,
    })
}

/// Works out who last subscribed as a disconnected framework, from the master's list of frameworks. The
/// list is requested with the framework's credentials and, if that fails, with haggle's own.
async fn last_subscriber(
    config: &Config,
    registration: &Registration,
    id: &FrameworkId,
) -> Result<Owner, Error> {
    let mut listed = find_listed(config, registration.authorization.as_deref(), id).await;
    if listed.is_err()
        && let Some(own) = &config.credentials
    {
        listed = find_listed(config, Some(&own.authorization()), id).await;
    }
    match listed {
        Err(why) => Ok(Owner::Unclear(why)),
        // The scheduler may have come through the gateway or directly. The next attempt finds out which.
        Ok(listed) if listed.connected => {
            Err(Error::Protocol("a scheduler has just connected".to_owned()))
        }
        Ok(listed) => Ok(owner_by_timeout(registration, listed.failover_timeout)),
    }
}

/// Infers who last subscribed from the failover timeout, in `seconds`, that the master has for the
/// framework. haggle raises that timeout whenever it subscribes, whereas another scheduler sets its own.
fn owner_by_timeout(registration: &Registration, seconds: f64) -> Owner {
    let raised = Registration::LEAST_UPSTREAM_TIMEOUT;
    if registration.id_is_untold {
        // No scheduler knows the framework's id.
        Owner::Nobody
    } else if seconds < raised.as_secs_f64() {
        Owner::Another
    } else if registration.failover_timeout() >= raised {
        Owner::Unclear("the master has the failover timeout that it asked for".to_owned())
    } else if seconds == raised.as_secs_f64() {
        Owner::Nobody
    } else {
        Owner::Unclear("its failover timeout is not the one that haggle set".to_owned())
    }
}

/// Fetches the framework's entry in the master's list. The error says why there is none.
async fn find_listed(
    config: &Config,
    authorization: Option<&str>,
    id: &FrameworkId,
) -> Result<ListedFramework, String> {
    let route = format!("{FRAMEWORKS_ROUTE}?framework_id={}", segment(&id.value));
    let mut headers = HeaderMap::new();
    if let Some(Ok(authorization)) = authorization.map(HeaderValue::from_str) {
        headers.insert(AUTHORIZATION, authorization);
    }
    let fetch = config.on_any_master(|master| {
        get_from_leader(master.join(&route), &config.trust, &headers, MAX_LISTING_SIZE)
    });
    let body = timeout(LISTING_TIMEOUT, fetch)
        .await
        .unwrap_or(Err(Error::Timeout(FRAMEWORKS_ROUTE)))
        .map_err(|error| error.to_string())?;
    let listing: Listing = serde_json::from_str(&utf8::escape(&body))
        .map_err(|error| format!("/master/frameworks is unreadable: {error}"))?;
    let listed = listing.frameworks.into_iter().find(|listed| listed.id == *id.value);
    listed.ok_or_else(|| "/master/frameworks does not show it, as when an ACL hides it".to_owned())
}

#[cfg(test)]
mod tests {
    use haggle_mesos::{Encoding, Raw};
    use serde_json::json;

    use super::*;

    const WEEK: f64 = 604_800.0;

    /// The owner of a framework that `asked_for` one failover timeout, if the master has `listed` another.
    fn owner(asked_for: f64, listed: f64) -> Owner {
        let info = json!({"user": "root", "name": "f", "failover_timeout": asked_for});
        let call = json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": info}});
        let call = Raw { encoding: Encoding::Json, bytes: call.to_string().into() };
        owner_by_timeout(&Registration::new(call, Encoding::Json).unwrap(), listed)
    }

    #[test]
    fn only_a_timeout_that_haggle_raised_shows_that_it_subscribed_last() {
        assert!(matches!(owner(60.0, WEEK), Owner::Nobody));
        assert!(matches!(owner(60.0, 60.0), Owner::Another));
        assert!(matches!(owner(60.0, 2.0 * WEEK), Owner::Unclear(_)));
        // Marathon asks for a week by default, so haggle has nothing to raise.
        assert!(matches!(owner(WEEK, WEEK), Owner::Unclear(_)));
    }
}
