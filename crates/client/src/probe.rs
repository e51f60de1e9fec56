//! Asking a master how a framework is connected, without subscribing as that framework.
//!
//! A master checks the connection before it looks at a call, and each way of failing that check has
//! its own answer. So a call that changes nothing tells, with no right to read the master's state.

use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::{Encoding, call};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use crate::http::{ask_master, read_body};
use crate::subscription::RESPONSE_TIMEOUT;
use crate::{CallResponse, Config, ENDPOINT, Error, STREAM_ID, within};

/// How a framework stands with the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameworkState {
    /// The master still has the stream whose id was given.
    OwnStream,
    /// A scheduler is connected in some other way.
    OtherScheduler,
    /// No scheduler is connected.
    Disconnected,
    /// The master has removed the framework, or has not heard of it since a failover.
    NotFound,
}

impl Config {
    /// Asks about the framework `id`, with its credentials and the id of the caller's last stream.
    pub async fn probe(
        &self,
        id: &FrameworkId,
        authorization: Option<&str>,
        stream_id: Option<&str>,
    ) -> Result<FrameworkState, Error> {
        let content_type = HeaderValue::from_static(Encoding::Protobuf.content_type());
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type)]);
        if let Some(Ok(authorization)) = authorization.map(HeaderValue::from_str) {
            headers.insert(AUTHORIZATION, authorization);
        }
        if let Some(Ok(stream_id)) = stream_id.map(HeaderValue::from_str) {
            headers.insert(STREAM_ID, stream_id);
        }
        let nothing = Call { framework_id: Some(id.clone()), ..call::decline(Vec::new(), None) };
        let (headers, body) = (&headers, &call::encode(&nothing));
        self.on_any_master(|master| async move {
            let (url, body) = (master.join(ENDPOINT), body.clone().into());
            let (_connection, response) =
                ask_master(url, &self.trust, Method::POST, headers.clone(), body).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(FrameworkState::OwnStream);
            }
            let body = within(RESPONSE_TIMEOUT, "a body", read_body(response, 64 << 10)).await?;
            let answer = CallResponse { status, body };
            answer.lost_subscription().ok_or_else(|| answer.refusal_of("a call"))
        })
        .await
    }
}

impl CallResponse {
    /// How the framework stands, if the call was refused because its subscription has ended.
    pub fn lost_subscription(&self) -> Option<FrameworkState> {
        let says = |words: &str| self.body.starts_with(words.as_bytes());
        match self.status {
            StatusCode::FORBIDDEN if says("Framework is not subscribed") => {
                Some(FrameworkState::Disconnected)
            }
            StatusCode::FORBIDDEN if says("Framework is not connected via HTTP") => {
                Some(FrameworkState::OtherScheduler)
            }
            StatusCode::BAD_REQUEST if says("The stream ID") || says("All non-subscribe calls") => {
                Some(FrameworkState::OtherScheduler)
            }
            StatusCode::BAD_REQUEST if says("Framework cannot be found") => {
                Some(FrameworkState::NotFound)
            }
            _ => None,
        }
    }
}
