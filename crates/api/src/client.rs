//! The commands' client for the daemon's API.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use haggle_client::http::{Connection, Trust, Url, read_body};
use haggle_net::path::segment;
use haggle_util::{Failure, RequestError};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::USER;

/// A swap waits for the compiler, which can take a while over a large component.
const TIMEOUT: Duration = Duration::from_secs(300);

const SMALL_BODY: usize = 16 << 10;
const STATUS: &str = "/v1/status";

pub struct ApiClient {
    servers: Vec<Url>,
    headers: HeaderMap,
}

/// The route of the job with this name.
pub fn job_path(name: &str) -> String {
    format!("/v1/jobs/{}", segment(name))
}

impl ApiClient {
    /// A client for the first of `servers`, separated by commas, that answers.
    pub fn new(servers: &str, token: Option<&str>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, HeaderValue::try_from(format!("Bearer {token}"))?);
        }
        let user = std::env::var("SUDO_USER")
            .ok()
            .or_else(|| uzers::get_current_username()?.into_string().ok());
        headers.extend(user.and_then(|user| Some((USER, user.try_into().ok()?))));
        let servers = servers.split(',').map(|url| Url::parse(url, 5070));
        Ok(Self { servers: servers.collect::<Result<_, _>>().context("--server")?, headers })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, &()).await
    }

    /// Sends `body` as JSON, and reads the answer likewise.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = if method == Method::GET { Vec::new() } else { serde_json::to_vec(body)? };
        decode(&self.send(method, path, "application/json", body.into()).await?)
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<Bytes, RequestError> {
        // A redirect or a refusal would be lost behind a large body that is still being sent.
        let mut leader = None;
        if body.len() > SMALL_BODY {
            let (mut url, _) = self
                .exchange(&self.servers, Method::GET, STATUS, content_type, Bytes::new())
                .await?;
            url.path = url.path.trim_end_matches(STATUS).to_owned();
            leader = Some([url]);
        }
        let servers = leader.as_ref().map_or(&self.servers[..], |leader| leader);
        Ok(self.exchange(servers, method, path, content_type, body).await?.1)
    }

    /// Follows a standby to the leader, and gives the URL that answered. Only a server that cannot
    /// be reached is passed over: one that took the request may have acted on it.
    async fn exchange(
        &self,
        servers: &[Url],
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<(Url, Bytes), RequestError> {
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let mut failures = Vec::new();
        let mut pending: Vec<Url> = servers.iter().rev().map(|server| server.join(path)).collect();
        for _ in 0..servers.len() * 3 {
            let Some(url) = pending.pop() else { break };
            let mut connection = match Connection::open(&url, &Trust::default()).await {
                Ok(connection) => connection,
                Err(error) => {
                    failures.push(format!("{}: {error}", url.origin()));
                    continue;
                }
            };
            let broken = |error: &dyn std::fmt::Display| {
                RequestError::Unavailable(format!("{}: {error}", url.origin()))
            };
            let request = tokio::time::timeout(
                TIMEOUT,
                connection.send(method.clone(), &url, headers.clone(), body.clone()),
            );
            let response =
                request.await.map_err(|error| broken(&error))?.map_err(|error| broken(&error))?;
            let status = response.status();
            if status == StatusCode::TEMPORARY_REDIRECT {
                pending.push(url.follow(response.headers()).map_err(|error| broken(&error))?);
                continue;
            }
            let answer = read_body(response, usize::MAX).await.map_err(|error| broken(&error))?;
            if status.is_success() {
                return Ok((url, answer));
            }
            return Err(match serde_json::from_slice(&answer) {
                Ok(Failure { error }) => RequestError::from_status(status, error),
                Err(_) => RequestError::Unavailable(format!(
                    "{url} answered {status}; is that haggle's API?"
                )),
            });
        }
        let hint = "is `haggle serve` running there? Name another with --server or HAGGLE_SERVER";
        Err(RequestError::Unavailable(format!(
            "cannot reach the daemon at {}; {hint}",
            failures.join(", ")
        )))
    }
}

pub fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    let unreadable =
        |error| RequestError::Unavailable(format!("the answer is not haggle's: {error}"));
    Ok(serde_json::from_slice(answer).map_err(unreadable)?)
}
