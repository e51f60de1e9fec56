//! The address of a libprocess actor, such as a scheduler driver or a master.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::http;

/// A libprocess actor: `name@ip:port`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pid {
    pub(super) name: String,
    /// Where the actor listens.
    pub address: SocketAddr,
}

/// Text that is not a [`Pid`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a pid must be `NAME@IP:PORT`")]
pub struct PidError;

impl Pid {
    /// The master at `address`.
    pub fn master(address: SocketAddr) -> Self {
        Self { name: "master".to_owned(), address }
    }

    /// The sender that a request claims to have.
    pub fn of_sender(request: &http::Message) -> Result<Self, PidError> {
        // Older drivers give their pid as their user agent.
        let old = || request.header("user-agent")?.strip_prefix("libprocess/");
        request.header("libprocess-from").or_else(old).ok_or(PidError)?.parse()
    }
}

impl FromStr for Pid {
    type Err = PidError;

    /// The name goes into a request's path, so it may have only the characters that drivers use.
    fn from_str(text: &str) -> Result<Self, PidError> {
        let (name, address) = text.split_once('@').ok_or(PidError)?;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_()".contains(&byte));
        match address.parse() {
            Ok(address) if is_plain && (1..=128).contains(&name.len()) => {
                Ok(Self { name: name.to_owned(), address })
            }
            _ => Err(PidError),
        }
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.address)
    }
}

impl TryFrom<String> for Pid {
    type Error = PidError;

    fn try_from(text: String) -> Result<Self, PidError> {
        text.parse()
    }
}

impl From<Pid> for String {
    fn from(pid: Pid) -> Self {
        pid.to_string()
    }
}
