//! ZooKeeper addresses, and opening sessions at them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use haggle_mesos::Encoding;
use haggle_mesos::proto::MasterInfo;
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, OneshotWatcher, Permission};

use crate::Error;
use crate::http::Url;

/// How the name of a master's node starts. A sequence number follows.
pub(crate) const MASTER_NODE_PREFIX: &str = "json.info_";
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// A ZooKeeper ensemble and a path in it, written as in Mesos:
/// `zk://[USER:PASSWORD@]HOST:PORT,.../PATH`.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    /// `USER:PASSWORD`.
    login: Option<String>,
    /// The servers, separated by commas.
    hosts: String,
    /// The path, which starts with a slash and does not end with one.
    pub path: String,
}

impl Address {
    /// Opens a session that ends after `timeout` without contact.
    pub async fn connect(&self, timeout: Duration) -> Result<Client, Error> {
        // Mesos bundles ZooKeeper 3.4, so only that version's requests are used. Later ones accept them.
        let mut connector =
            Client::connector().with_session_timeout(timeout).with_server_version(3, 4, 0);
        if let Some(login) = &self.login {
            connector = connector.with_auth("digest", login.as_bytes());
        }
        let cause = match tokio::time::timeout(timeout, connector.connect(&self.hosts)).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "timeout".to_owned(),
        };
        Err(Error::NoSession { hosts: self.hosts.clone(), cause })
    }

    /// Returns the address of this path's child `name`.
    pub fn child(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self.clone() }
    }

    /// Whether the address has a user and a password.
    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// Registers `info` at this path as a master registers itself, in a session that ends after `timeout`
    /// without contact. Stays registered until the future is dropped, or returns why it no longer is.
    pub async fn announce(&self, info: &MasterInfo, timeout: Duration) -> Error {
        match self.keep_master_node(info, timeout).await {
            Ok(()) => Error::Protocol("its node is gone".to_owned()),
            Err(error) => error,
        }
    }

    /// Creates an ephemeral node that holds `info`, and waits until the node is gone.
    async fn keep_master_node(&self, info: &MasterInfo, timeout: Duration) -> Result<(), Error> {
        let client = self.connect(timeout).await?;
        // Frameworks' drivers have no login, so anyone must be able to read the node.
        let public_read = [
            Acl::new(Permission::READ, AuthId::anyone()),
            Acl::new(Permission::ALL, AuthId::authed()),
        ];
        let acls = if self.has_login() { Acls::new(&public_read) } else { Acls::anyone_all() };
        client.mkdir(&self.path, &CreateMode::Persistent.with_acls(acls)).await?;

        let prefix = format!("{}/{MASTER_NODE_PREFIX}", self.path);
        let json = Encoding::Json.encode(info);
        let (_, sequence) =
            client.create(&prefix, &json, &CreateMode::EphemeralSequential.with_acls(acls)).await?;
        let node = format!("{prefix}{sequence}");
        while !client.state().is_terminated() {
            match client.check_and_watch_stat(&node).await {
                Ok((Some(_), watcher)) => changed(watcher).await,
                Ok((None, _)) => break,
                Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        }
        Ok(())
    }
}

/// Waits for `watcher` to fire. The watcher is kept until then even if the wait is cancelled, because
/// dropping it would ask the server to remove the watch, which ZooKeeper 3.4 answers by
/// closing the connection.
pub fn changed(watcher: OneshotWatcher) -> impl Future<Output = ()> {
    let fired = tokio::spawn(watcher.changed());
    async { _ = fired.await }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let no_scheme = Error::Address("it must start with `zk://`");
        let rest = text.trim().strip_prefix("zk://").ok_or(no_scheme)?;
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(login.to_owned()), rest),
            None => (None, rest),
        };
        let no_path = Error::Address("it needs a path, as in `zk://HOST:PORT/PATH`");
        let (hosts, path) = rest.trim_end_matches('/').split_once('/').ok_or(no_path)?;
        // Hosts are shown in logs, so a login that has lost its `@` must not pass for one.
        if !hosts.split(',').all(is_host) {
            return Err(Error::Address(
                "each host must be `HOST:PORT`, and a login must end in `@`",
            ));
        }
        Ok(Self { login, hosts: hosts.to_owned(), path: format!("/{path}") })
    }
}

/// Whether `text` is `HOST` or `HOST:PORT`.
fn is_host(text: &str) -> bool {
    Url::parse(text, 0).is_ok()
}

/// Leaves out the login.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "zk://{}{}", self.hosts, self.path)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_kept_but_not_shown() {
        let address: Address = "zk://me:p@ss@a:2181,b:2181/mesos/".parse().unwrap();
        assert_eq!(
            format!("{address} {address:?}"),
            "zk://a:2181,b:2181/mesos zk://a:2181,b:2181/mesos"
        );
        assert_eq!(address.login.as_deref(), Some("me:p@ss"));
        for mistyped in ["zk://a:2181/", "zk:/me:hunter2@a:2181/p", "zk://me:hunter2a:2181/p"] {
            assert!(!mistyped.parse::<Address>().unwrap_err().to_string().contains("hunter2"));
        }
    }
}
