//! The scheduler API's path and headers, and what a master's response to a call means.

use bytes::Bytes;
use http::StatusCode;

use crate::Error;

/// The scheduler API's path.
pub const ENDPOINT: &str = "/api/v1/scheduler";
/// The header that ties a call to its subscription.
pub const STREAM_ID: &str = "mesos-stream-id";

/// The most bytes that are read of the body of a refusal.
pub(crate) const MAX_REFUSAL_BODY: usize = 64 << 10;
/// The most characters of a refusal that go in an error's message.
const MAX_REFUSAL_TEXT: usize = 4096;

/// A master's response to a call.
#[derive(Clone, Debug)]
pub struct CallResponse {
    /// The HTTP status.
    pub status: StatusCode,
    /// The body, which explains a refusal.
    pub body: Bytes,
}

/// Whether and how a framework is connected to the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameworkState {
    /// The framework is still connected by the stream whose id the caller gave.
    OwnStream,
    /// A scheduler is connected by another stream, or by a v0 driver.
    OtherScheduler,
    /// No scheduler is connected.
    Disconnected,
    /// The master has removed the framework, or has not heard of it since a failover.
    NotFound,
}

impl CallResponse {
    /// Turns a response that refuses a call into an error that names the `call`.
    pub fn refusal_of(self, call: &'static str) -> Error {
        let text = match self.status {
            StatusCode::UNAUTHORIZED => "the principal or its secret is missing or wrong".into(),
            _ => String::from_utf8_lossy(&self.body),
        };
        Error::Refused(call, self.status, text.chars().take(MAX_REFUSAL_TEXT).collect())
    }

    /// If the call was refused because its subscription has ended, returns the framework's state as the
    /// refusal reveals it.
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
