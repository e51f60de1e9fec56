//! The value of `--master`: a list of masters, or their path in ZooKeeper.

use std::fmt;
use std::str::FromStr;

use crate::http::Url;
use crate::{Error, zk};

/// The port of a master whose address has none.
pub(crate) const DEFAULT_PORT: u16 = 5050;

/// Where the masters are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Masters {
    /// The masters' addresses, which are written with commas between them. Any of these masters
    /// redirects to the leader.
    Listed(Vec<Url>),
    /// The path in ZooKeeper at which the masters elect their leader.
    Elected(zk::Address),
}

impl Masters {
    /// How many masters a request can be tried on. With ZooKeeper, only the leader is tried.
    pub(crate) fn count(&self) -> usize {
        match self {
            Self::Listed(urls) => urls.len(),
            Self::Elected(_) => 1,
        }
    }
}

impl FromStr for Masters {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Spark writes `mesos://` before a master's address.
        let text = text.trim().trim_start_matches("mesos://");
        if text.starts_with("zk:/") {
            return text.parse().map(Self::Elected);
        }
        text.split(',')
            .map(|url| Url::parse(url, DEFAULT_PORT))
            .collect::<Result<_, _>>()
            .map(Self::Listed)
    }
}

impl fmt::Display for Masters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listed(urls) => {
                urls.iter().map(Url::to_string).collect::<Vec<_>>().join(",").fmt(f)
            }
            Self::Elected(address) => address.fmt(f),
        }
    }
}
