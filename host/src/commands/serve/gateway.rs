//! The flags of `haggle serve --gateway`.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

use anyhow::{Context, Result, ensure};
use haggle_client::Masters;
use haggle_client::http::Url;
use haggle_daemon::Daemon;
use haggle_gateway::GatewaySettings;
use haggle_gateway::listener::Listener;
use haggle_gateway::publish::Publication;
use haggle_net::descriptors::Shares;

use crate::cli::Serve;

/// The gateway that listens at `bound`, and the `HOST:PORT` by which others reach it.
pub(super) fn configure(
    arguments: &Serve,
    daemon: &Daemon,
    bound: SocketAddr,
    shares: Shares,
) -> Result<(GatewaySettings, Listener, String)> {
    let client = &daemon.client;
    let zk =
        arguments.gateway_zk.clone().or(arguments.state_zk.as_ref().map(|it| it.child("gateway")));
    ensure!(
        zk.as_ref().is_none_or(
            |it| !matches!(&client.masters, Masters::Elected(masters) if masters.path == it.path)
        ),
        "--gateway-zk needs a path of its own, not the masters'"
    );
    ensure!(
        arguments.advertise.is_some()
            || !bound.ip().is_unspecified()
            || (zk.is_none() && arguments.spark_rest.is_none()),
        "drivers cannot be sent to {bound}; give this machine's name with --advertise"
    );
    let public =
        Url::parse(arguments.advertise.as_ref().unwrap_or(&bound.to_string()), bound.port())
            .context("--advertise")?;
    let address = public
        .authority()
        .to_socket_addrs()
        .ok()
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    let address =
        address.with_context(|| format!("--advertise: `{}` has no address", public.host()))?;
    let is_own = address.port() == bound.port() && UdpSocket::bind((address.ip(), 0)).is_ok();

    let mut credentials = arguments
        .gateway_credentials
        .as_deref()
        .map(haggle_input::credentials::read)
        .transpose()?
        .unwrap_or_default();
    credentials.extend(client.credentials.clone());
    let settings = GatewaySettings {
        credentials,
        descriptors: shares.gateway,
        unreachable_grace: arguments.unreachable_grace,
        url: format!("mesos://{}", zk.as_ref().map_or(public.authority(), ToString::to_string)),
        publication: zk.map(|at| Publication {
            at,
            session_timeout: arguments.zk_session_timeout,
            hostname: public.host().to_owned(),
            address,
        }),
    };
    let listener = Listener {
        leader: Box::new(daemon.watch_leadership()),
        descriptors: shares.gateway,
        behind_nat: (!is_own).then_some(address),
        any_pid: arguments.gateway_any_pid,
    };
    Ok((settings, listener, public.origin()))
}
