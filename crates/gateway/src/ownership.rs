//! Finding out whether another scheduler has a framework.
//!
//! Subscribing as a framework displaces whoever is connected as it, and TEARDOWN kills its tasks. A
//! framework may have moved to the master directly, so haggle asks before it does either unprompted.

use std::time::Duration;

use haggle_client::http::{ask_master, read_body};
use haggle_client::{Config, Credentials, Error, FrameworkState};
use haggle_engine::proxy::Registration;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::utf8;
use haggle_net::path::segment;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

/// The time that a master may take to notice that one of haggle's own streams has closed.
const NOTICE_DELAY: Duration = Duration::from_secs(3);
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LISTING: usize = 64 << 20;

/// Who has a framework.
pub(super) enum Owner {
    /// No other scheduler is connected, and none has subscribed since haggle did.
    Nobody,
    /// Another scheduler is connected, or has subscribed since haggle did.
    Another,
    /// No scheduler is connected now, but one may only be restarting. The text says why haggle cannot tell.
    Unclear(String),
    /// The master has removed it, or has not heard of it since a failover.
    NotFound,
}

/// The part of `/master/frameworks` that matters here.
#[derive(Deserialize)]
struct Listing {
    frameworks: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    connected: bool,
    failover_timeout: f64,
}

pub(super) async fn find_owner(
    config: &Config,
    registration: &Registration,
    id: &FrameworkId,
) -> Result<Owner, Error> {
    let authorization = registration.authorization.as_deref();
    let probe = || config.probe(id, authorization, registration.stream_id.as_deref());
    let mut state = probe().await?;
    if state == FrameworkState::OtherScheduler {
        sleep(NOTICE_DELAY).await;
        state = probe().await?;
    }
    Ok(match state {
        FrameworkState::OwnStream => Owner::Nobody,
        FrameworkState::OtherScheduler => Owner::Another,
        FrameworkState::NotFound => Owner::NotFound,
        FrameworkState::Disconnected => last_subscriber(config, registration, id).await?,
    })
}

/// Who was the last to subscribe, by the master's list of frameworks. The master is asked with the
/// framework's credentials, and then with haggle's own.
async fn last_subscriber(
    config: &Config,
    registration: &Registration,
    id: &FrameworkId,
) -> Result<Owner, Error> {
    let mut listed = find_listed(config, registration.authorization.as_deref(), id).await;
    if let (Err(_), Some(own)) =
        (&listed, config.credentials.as_ref().map(Credentials::authorization))
    {
        listed = find_listed(config, Some(&own), id).await;
    }
    match listed {
        Err(why) => Ok(Owner::Unclear(why)),
        // It may have come through the gateway or directly. The next attempt finds out which.
        Ok(listed) if listed.connected => {
            Err(Error::Protocol("a scheduler has just connected".to_owned()))
        }
        Ok(listed) => Ok(owner_by_timeout(registration, listed.failover_timeout)),
    }
}

/// Who was the last to subscribe, if the master has a failover timeout of `seconds` for the framework.
/// haggle raises the timeout whenever it subscribes, and another scheduler sets its own.
fn owner_by_timeout(registration: &Registration, seconds: f64) -> Owner {
    let raised = Registration::LEAST_UPSTREAM_TIMEOUT;
    if registration.id_is_untold {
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

/// The framework as the master lists it, or why the master does not.
async fn find_listed(
    config: &Config,
    authorization: Option<&str>,
    id: &FrameworkId,
) -> Result<Listed, String> {
    let path = &format!("/master/frameworks?framework_id={}", segment(&id.value));
    let login = authorization.and_then(|it| HeaderValue::from_str(it).ok());
    let headers = &HeaderMap::from_iter(login.map(|login| (AUTHORIZATION, login)));
    let fetch = config.on_any_master(|master| async move {
        let request = ask_master(
            master.join(path),
            &config.trust,
            Method::GET,
            headers.clone(),
            Default::default(),
        );
        let (_connection, response) = request.await?;
        match response.status() {
            status if status.is_success() => read_body(response, MAX_LISTING).await,
            status => Err(Error::Refused("GET", status, "/master/frameworks".to_owned())),
        }
    });
    let body =
        timeout(LISTING_TIMEOUT, fetch).await.unwrap_or(Err(Error::Timeout("/master/frameworks")));
    let body = body.map_err(|error| error.to_string())?;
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
