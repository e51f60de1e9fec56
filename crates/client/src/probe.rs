//! Asking a master how a framework is connected, without subscribing as that framework.
//!
//! A master checks the caller's connection before it looks at a call, and each way of failing that check
//! has a response of its own. So a call that changes nothing reveals the framework's state, even to a
//! caller that is not allowed to read the master's state.

use bytes::Bytes;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::{Encoding, call};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};

use crate::http::{Url, ask_master, read_body};
use crate::protocol::MAX_REFUSAL_BODY;
use crate::timeout::{RESPONSE_TIMEOUT, within};
use crate::{CallResponse, Config, ENDPOINT, Error, FrameworkState, STREAM_ID};

impl Config {
    /// Asks the master how the framework `id` is connected. `authorization` is the framework's
    /// `Authorization` header, and `stream_id` is the id of the caller's last stream for it.
    pub async fn probe(
        &self,
        id: &FrameworkId,
        authorization: Option<&str>,
        stream_id: Option<&str>,
    ) -> Result<FrameworkState, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(Encoding::Protobuf.content_type()));
        if let Some(Ok(authorization)) = authorization.map(HeaderValue::from_str) {
            headers.insert(AUTHORIZATION, authorization);
        }
        if let Some(Ok(stream_id)) = stream_id.map(HeaderValue::from_str) {
            headers.insert(STREAM_ID, stream_id);
        }
        let empty_decline =
            Call { framework_id: Some(id.clone()), ..call::decline(Vec::new(), None) };
        let body = Bytes::from(call::encode(&empty_decline));
        self.on_any_master(|master| self.send_probe(master, headers.clone(), body.clone())).await
    }

    async fn send_probe(
        &self,
        master: Url,
        headers: HeaderMap,
        call: Bytes,
    ) -> Result<FrameworkState, Error> {
        let (_connection, response) =
            ask_master(master.join(ENDPOINT), &self.trust, Method::POST, headers, call).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(FrameworkState::OwnStream);
        }
        let body =
            within(RESPONSE_TIMEOUT, "a body", read_body(response, MAX_REFUSAL_BODY)).await?;
        let refusal = CallResponse { status, body };
        refusal.lost_subscription().ok_or_else(|| refusal.refusal_of("a call"))
    }
}
