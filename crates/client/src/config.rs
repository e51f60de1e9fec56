//! How to reach the masters, and which of them to try.

use crate::http::{Trust, Url};
use crate::{Credentials, Error, MasterDetector, Masters};

/// How to reach the masters.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the masters are.
    pub masters: Masters,
    /// haggle's own credentials, if it has any.
    pub credentials: Option<Credentials>,
    /// The authorities that may sign a master's certificate.
    pub trust: Trust,
    /// Whether masters that are found through ZooKeeper speak TLS.
    pub elected_tls: bool,
    /// Finds the leader, if the masters are in ZooKeeper. Every clone of this config shares it.
    pub election: MasterDetector,
}

impl Config {
    /// Returns the master to try on this attempt: each listed master in turn, or the elected one.
    pub(crate) async fn master(&self, attempt: usize) -> Result<Url, Error> {
        match &self.masters {
            Masters::Listed(urls) => {
                let url = urls.get(attempt % urls.len().max(1));
                url.cloned().ok_or(Error::Address("name a master"))
            }
            Masters::Elected(address) => {
                let mut url = self.election.leader(address).await?;
                url.tls = self.elected_tls;
                Ok(url)
            }
        }
    }

    /// Waits until ZooKeeper names another leader than `master`, and returns that as an error. With
    /// listed masters it waits for ever.
    ///
    /// A frozen leader closes no connection, so this is the first sign that such a leader is gone.
    pub async fn replaced(&self, master: &Url) -> Error {
        match &self.masters {
            Masters::Listed(_) => std::future::pending().await,
            Masters::Elected(address) => {
                self.election.replaced(address, master).await;
                Error::Protocol("ZooKeeper names another leader".to_owned())
            }
        }
    }

    /// Runs `work` on the elected master, or on each listed master in turn until it succeeds or meets a
    /// [final](Error::is_final) refusal.
    pub async fn on_any_master<T, F>(&self, work: impl Fn(Url) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut attempt = 0;
        loop {
            let master = self.master(attempt).await?;
            let result = tokio::select! {
                result = work(master.clone()) => result,
                error = self.replaced(&master) => Err(error),
            };
            attempt += 1;
            let may_retry = result.as_ref().is_err_and(|error| !error.is_final());
            if !may_retry || attempt >= self.masters.count() {
                return result;
            }
        }
    }
}
