//! Checks the flags of `haggle serve`, and turns them into the scheduler's and the client's configs.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use haggle_client::http::Url;
use haggle_client::{Credentials, MasterDetector};
use haggle_engine::Retention;
use haggle_spark::{Dispatcher, Properties};

use super::login;
use crate::cli::Serve;
use crate::commands::roles;

/// The fewest characters in a bootstrap token that gets no warning.
const MIN_TOKEN_LENGTH: usize = 16;

/// Refuses to listen beyond loopback with nothing to keep others from submitting jobs, and warns of weak
/// protection.
pub(super) fn check_exposure(arguments: &Serve, token: Option<&str>) -> Result<()> {
    let listen = arguments.listen;
    if token.is_none() && !listen.ip().is_loopback() {
        bail!(
            "--listen {listen} is not loopback, so it needs a token; give one with --token-file \
             or HAGGLE_TOKEN"
        );
    }
    if token.is_some_and(|token| token.len() < MIN_TOKEN_LENGTH) {
        tracing::warn!(
            "the bootstrap token is short enough to be guessed; `openssl rand -hex 32` makes a good one"
        );
    }
    if arguments.tls_cert.is_none() && !listen.ip().is_loopback() {
        tracing::warn!(
            "--listen {listen} has no TLS, so tokens cross the network in the clear; give --tls-cert and --tls-key"
        );
    }
    if let Some(address) = arguments.spark_rest
        && !address.ip().is_loopback()
        && arguments.spark_rest_allow.is_empty()
    {
        bail!(
            "--spark-rest {address} is not loopback, and its port has no TLS; list the \
             networks that may submit with --spark-rest-allow"
        );
    }
    ensure!(
        token.is_some() || !arguments.spark_rest_require_token,
        "--spark-rest-require-token needs a daemon with a token; give one with --token-file"
    );
    Ok(())
}

/// Reads Spark's properties. `SPARK_HOME` is the default for `spark.home`.
pub(super) fn properties(arguments: &Serve) -> Result<Properties> {
    let mut properties = arguments.settings.properties()?;
    if let Ok(home) = std::env::var("SPARK_HOME") {
        properties.0.entry("spark.home".to_owned()).or_insert(home);
    }
    Ok(properties)
}

/// The config of haggle's own framework.
pub(super) fn scheduler(
    arguments: &Serve,
    properties: &Properties,
    dispatcher: &Dispatcher,
) -> Result<haggle_engine::Config> {
    let mut roles = arguments.role.clone();
    if roles.is_empty() {
        roles.push(roles::default(properties));
    }
    let own_user = || uzers::get_effective_username()?.into_string().ok();
    let user = arguments.user.clone().or_else(own_user);
    Ok(haggle_engine::Config {
        name: arguments.name.clone(),
        user: user.context("cannot tell which user this is; give --user")?,
        principal: login::principal(arguments, properties)?,
        roles: roles::checked(roles)?,
        unreachable_grace: arguments.unreachable_grace,
        handlers: vec![Arc::new(dispatcher.handler)],
        retention: Retention {
            count: arguments.keep_ended_jobs,
            age: arguments.keep_ended_jobs_for,
        },
        has_gateway: arguments.gateway.is_some(),
        ..haggle_engine::Config::default()
    })
}

/// The config for finding, trusting and logging in to the masters.
pub(super) fn client(
    arguments: &Serve,
    properties: &Properties,
    principal: Option<String>,
) -> Result<haggle_client::Config> {
    let credentials = match (principal, login::secret(arguments, properties)?) {
        (Some(principal), Some(secret)) => Some(Credentials { principal, secret }),
        (None, Some(_)) => bail!("a secret needs a --principal"),
        (_, None) => None,
    };
    Ok(haggle_client::Config {
        masters: arguments.master.clone(),
        credentials,
        trust: haggle_input::authorities(arguments.ca_file.as_deref())?,
        elected_tls: arguments.ca_file.is_some(),
        election: MasterDetector::default(),
    })
}

/// The host and port by which others reach the port that is bound to `address`.
pub(super) fn advertised(arguments: &Serve, address: SocketAddr) -> Result<String> {
    if let Some(advertise) = &arguments.advertise {
        let url = Url::parse(advertise, 0).context("--advertise")?;
        return Ok(format!("{}:{}", url.host(), address.port()));
    }
    ensure!(
        arguments.state_zk.is_none() || !address.ip().is_unspecified(),
        "standbys cannot send clients to {address}; give this machine's name with --advertise"
    );
    Ok(address.to_string())
}
