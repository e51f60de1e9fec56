//! Reading and writing a message as protobuf or as JSON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{json, utf8};

/// The two ways in which Mesos writes a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Protocol buffers.
    Protobuf,
    /// Mesos' dialect of JSON.
    Json,
}

/// Bytes that are not the message they should be.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// Bad protobuf.
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    /// Bad JSON.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl Encoding {
    /// The `Content-Type`, spelled exactly as a master insists.
    pub const fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    /// The encoding that a `Content-Type` names.
    pub fn from_content_type(content_type: &[u8]) -> Option<Self> {
        [Self::Protobuf, Self::Json]
            .into_iter()
            .find(|e| e.content_type().as_bytes() == content_type)
    }

    /// Reads one message.
    pub fn decode<M>(self, bytes: &[u8]) -> Result<M, DecodeError>
    where
        M: prost::Message + Default + DeserializeOwned,
    {
        Ok(match self {
            Self::Protobuf => M::decode(bytes)?,
            Self::Json => json::parse(&utf8::escape(bytes))?,
        })
    }

    /// Writes one message.
    pub fn encode<M: prost::Message + Serialize>(self, message: &M) -> Vec<u8> {
        match self {
            Self::Protobuf => message.encode_to_vec(),
            #[expect(
                clippy::expect_used,
                reason = "messages have string keys, and no field can fail"
            )]
            Self::Json => {
                let text = serde_json::to_string(message).expect("a message is valid JSON");
                utf8::unescape(&text).into_owned()
            }
        }
    }
}
