use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use haggle_mesos::proto::MasterInfo;

use crate::http::Url;
use crate::{Error, within, zk};

const DEFAULT_PORT: u16 = 5050;
const ZK_TIMEOUT: Duration = Duration::from_secs(10);

/// Where the masters are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Masters {
    /// At these addresses, separated by commas. Any of them redirects to the leader.
    Listed(Vec<Url>),
    /// Where ZooKeeper says.
    Elected(zk::Address),
}

impl Masters {
    /// How many places there are to try.
    pub fn count(&self) -> usize {
        if let Self::Listed(urls) = self { urls.len() } else { 1 }
    }

    /// Where to subscribe on the given try. `tls` holds for an address from ZooKeeper, which does
    /// not say.
    pub(crate) async fn pick(&self, attempt: usize, tls: bool) -> Result<Url, Error> {
        match self {
            Self::Listed(urls) => {
                let url = urls.iter().cycle().nth(attempt % urls.len().max(1));
                url.cloned().ok_or(Error::Address(String::new(), "name a master"))
            }
            Self::Elected(address) => {
                let mut url = within(ZK_TIMEOUT, "ZooKeeper", leader(address)).await?;
                url.tls = tls;
                Ok(url)
            }
        }
    }
}

/// The lowest of the masters' sequential nodes is the leader's.
async fn leader(address: &zk::Address) -> Result<Url, Error> {
    let client = address.connect(ZK_TIMEOUT).await?;
    let children = client.list_children(&address.path).await?;
    let first = children.iter().filter(|child| child.starts_with("json.info_")).min();
    let first =
        first.ok_or_else(|| Error::Protocol(format!("no master has registered at {address}")))?;
    let (data, _) = client.get_data(&format!("{}/{first}", address.path)).await?;
    let info: MasterInfo = serde_json::from_slice(&data).map_err(|error| {
        Error::Protocol(format!("{address}/{first} does not describe a master: {error}"))
    })?;
    // A certificate is for the name, so that comes first.
    let named = info.hostname.as_ref().map(|host| format!("{host}:{}", info.port));
    let from_pid = || Some(info.pid.as_ref()?.split_once('@')?.1.to_owned());
    Url::parse(&named.or_else(from_pid).unwrap_or_default(), DEFAULT_PORT)
}

impl FromStr for Masters {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Spark's spelling.
        let text = text.trim().trim_start_matches("mesos://");
        if text.starts_with("zk://") {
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
