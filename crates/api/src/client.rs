//! The command line's client for the daemon's API.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use haggle_client::Error;
use haggle_client::http::{Trust, Url, read_body, send, tls_advice};
use haggle_net::path::segment;
use haggle_util::{Failure, RequestError};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::USER;

/// How long the daemon may take to answer. A policy swap waits for the compiler, which can be slow on a
/// large component.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(300);
/// How many requests, counting redirects, one call may make for each listed server.
const MAX_REQUESTS_PER_SERVER: usize = 3;
/// The largest body that is sent without first finding the leader.
const MAX_SMALL_BODY: usize = 16 << 10;
const STATUS_ROUTE: &str = "/v1/status";

/// A client for the daemon's API. It tries its servers in order, and follows a standby to the leader.
pub struct ApiClient {
    servers: Vec<Url>,
    /// The headers of every request: the token, and the user's name for the history.
    headers: HeaderMap,
    trust: Trust,
}

/// A request that can be sent to any server.
struct Request<'a> {
    method: Method,
    route: &'a str,
    content_type: &'static str,
    body: Bytes,
}

/// A successful response.
struct Success {
    /// The URL that answered, after any redirects.
    url: Url,
    body: Bytes,
}

/// The route of the job with this name.
pub fn job_path(name: &str) -> String {
    format!("/v1/jobs/{}", segment(name))
}

/// The route of the agent with this hostname or id.
pub fn agent_path(host: &str) -> String {
    format!("/v1/agents/{}", segment(host))
}

/// `route` with the keys of `query` that are set.
pub fn with_query(route: &str, query: &impl Serialize) -> Result<String> {
    let query = serde_urlencoded::to_string(query)?;
    Ok(if query.is_empty() { route.to_owned() } else { format!("{route}?{query}") })
}

/// The route of the token with this name.
pub fn token_path(name: &str) -> String {
    format!("/v1/tokens/{}", segment(name))
}

/// The route of the data file of the policy with this name.
pub fn data_path(name: &str) -> String {
    format!("/v1/policy-data/{}", segment(name))
}

/// Decodes the JSON body of a response from the daemon.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let unreadable =
        |error| RequestError::Unavailable(format!("the answer is not haggle's: {error}"));
    Ok(serde_json::from_slice(body).map_err(unreadable)?)
}

impl ApiClient {
    /// Creates a client for `servers`, whose certificates `trust` must vouch for. `token` is the bearer token.
    pub fn new(servers: Vec<Url>, token: Option<&str>, trust: Trust) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, HeaderValue::try_from(format!("Bearer {token}"))?);
        }
        if let Some(Ok(user)) = user_name().map(HeaderValue::try_from) {
            headers.insert(USER, user);
        }
        Ok(Self { servers, headers, trust })
    }

    /// Gets `route`, and decodes the JSON response.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::GET, route, &()).await
    }

    /// Sends `body` to `route` as JSON, and decodes the JSON response. A GET is sent without a body.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = if method == Method::GET { Vec::new() } else { serde_json::to_vec(body)? };
        decode(&self.send(method, route, "application/json", body.into()).await?)
    }

    /// Sends `body` to `route` as it is, and returns the body of a successful response.
    pub async fn send(
        &self,
        method: Method,
        route: &str,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<Bytes, RequestError> {
        let request = Request { method, route, content_type, body };
        let answer = if request.body.len() <= MAX_SMALL_BODY {
            self.send_to_any(&self.servers, &request).await?
        } else {
            // A redirect or a refusal could be lost while a large body is still being sent.
            let leader = self.find_leader(content_type).await?;
            self.send_to_any(&[leader], &request).await?
        };
        Ok(answer.body)
    }

    /// Returns the leader's base URL, which it finds by asking for the status.
    async fn find_leader(&self, content_type: &'static str) -> Result<Url, RequestError> {
        let request =
            Request { method: Method::GET, route: STATUS_ROUTE, content_type, body: Bytes::new() };
        let mut leader = self.send_to_any(&self.servers, &request).await?.url;
        leader.path = leader.path.trim_end_matches(STATUS_ROUTE).to_owned();
        Ok(leader)
    }

    /// Sends `request` to the first of `servers` that accepts a connection, and follows a standby's
    /// redirect to the leader.
    ///
    /// A server is skipped only if it cannot be connected to. After any other failure it may have acted on
    /// the request, so the request must not be sent again.
    async fn send_to_any(
        &self,
        servers: &[Url],
        request: &Request<'_>,
    ) -> Result<Success, RequestError> {
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(request.content_type));
        let mut connection_failures = Vec::new();
        // This is a stack, so that a redirect is tried before the remaining servers.
        let mut to_try: Vec<Url> =
            servers.iter().rev().map(|server| server.join(request.route)).collect();
        for _ in 0..servers.len() * MAX_REQUESTS_PER_SERVER {
            let Some(url) = to_try.pop() else { break };
            let method = request.method.clone();
            let sending = send(method, &url, &self.trust, headers.clone(), request.body.clone());
            let response = match tokio::time::timeout(RESPONSE_TIMEOUT, sending).await {
                Ok(Ok(response)) => response,
                Ok(Err(error @ (Error::NotConnected(_) | Error::Address(_)))) => {
                    connection_failures.push(format!("{}: {error}", url.origin()));
                    continue;
                }
                Ok(Err(error @ Error::DotSegment)) => {
                    return Err(RequestError::Missing(error.to_string()));
                }
                Ok(Err(error)) => return Err(failed_at(&url, error)),
                Err(elapsed) => return Err(failed_at(&url, elapsed)),
            };
            let status = response.status();
            if status == StatusCode::TEMPORARY_REDIRECT {
                let leader = url.follow(response.headers());
                to_try.push(leader.map_err(|error| failed_at(&url, error))?);
                continue;
            }
            let body =
                read_body(response, usize::MAX).await.map_err(|error| failed_at(&url, error))?;
            if !status.is_success() {
                return Err(refusal(&url, status, &body));
            }
            return Ok(Success { url, body });
        }
        let failures = connection_failures.join(", ");
        let hint = tls_advice(&failures, "--ca-file or HAGGLE_CA_FILE").unwrap_or_else(|| {
            "is `haggle serve` running there? Name another with --server or HAGGLE_SERVER"
                .to_owned()
        });
        Err(RequestError::Unavailable(format!("cannot reach the daemon at {failures}; {hint}")))
    }
}

/// The name of the user who runs the command. Under `sudo`, it is the user who ran `sudo`.
fn user_name() -> Option<String> {
    std::env::var("SUDO_USER").ok().or_else(|| uzers::get_current_username()?.into_string().ok())
}

fn failed_at(url: &Url, error: impl Display) -> RequestError {
    RequestError::Unavailable(format!("{}: {error}", url.origin()))
}

/// Turns a response with an error's status back into the daemon's error.
fn refusal(url: &Url, status: StatusCode, body: &[u8]) -> RequestError {
    match serde_json::from_slice(body) {
        Ok(Failure { error }) => RequestError::from_status(status, error),
        Err(_) => {
            RequestError::Unavailable(format!("{url} answered {status}; is that haggle's API?"))
        }
    }
}
