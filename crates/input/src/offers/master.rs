//! Reading a live master's agents, their maintenance windows, and the master's region. Only GET requests
//! are sent.

use std::collections::HashMap;

use anyhow::{Context, Result};
use haggle_client::Credentials;
use haggle_client::http::Url;
use haggle_mesos::proto::{DomainInfo, Unavailability};
use haggle_mesos::utf8;
use haggle_util::RequestError;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::Deserialize;

use super::contents::Contents;
use crate::agents::{Gap, Inventory};
use crate::{MAX_COLLECTION, document, source};

/// Routes that users leave at the end of a master's URL. They are removed in this order.
const ROUTE_SUFFIXES: [&str; 6] =
    ["/state.json", "/state-summary", "/state", "/slaves", "/api/v1", "/master"];

/// A master to send requests to.
struct Master {
    /// The base URL, to which routes are appended.
    url: Url,
    /// The credentials, if the user gave any.
    headers: HeaderMap,
}

/// The response of `/master/maintenance/schedule`.
#[derive(Deserialize)]
struct Schedule {
    #[serde(default)]
    windows: Vec<Window>,
}

#[derive(Deserialize)]
struct Window {
    #[serde(default)]
    machine_ids: Vec<MachineId>,
    unavailability: Unavailability,
}

#[derive(Deserialize)]
struct MachineId {
    hostname: Option<String>,
    ip: Option<String>,
}

/// Reads the master at `url`. A user and a password in the URL are sent as basic authentication.
pub(super) fn read(url: &str) -> Result<Contents> {
    let master = Master::parse(url)?;
    let mut contents = master.agents()?;
    match master.schedule() {
        Ok(schedule) => schedule.apply_to(&mut contents.agents),
        // Mesos before 0.25 has no maintenance schedule.
        Err(error) if is_not_found(&error) => {}
        Err(error) => {
            contents.warnings.push(format!("taking no agent to be due for maintenance: {error:#}"));
        }
    }
    // The master's domain is only in its whole state, which is large. So it is fetched only if some
    // agent has a domain to compare it with.
    let has_domains = contents.agents.iter().any(|inventory| inventory.agent.domain.is_some());
    if has_domains && contents.master_domain.is_none() {
        match master.domain() {
            Ok(domain) => contents.master_domain = domain,
            Err(error) => {
                contents.warnings.push(format!("cannot read the master's region: {error:#}"));
            }
        }
    }
    Ok(contents)
}

impl Master {
    /// Parses a master's URL as a user may have copied it: with a login, a route or a fragment.
    fn parse(url: &str) -> Result<Self> {
        // The login is split off before the URL is parsed, so that a password needs no percent-encoding.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let mut headers = HeaderMap::new();
        if let Some((principal, secret)) = login.split_once(':') {
            let login = Credentials { principal: principal.to_owned(), secret: secret.to_owned() };
            headers.insert(AUTHORIZATION, HeaderValue::try_from(login.authorization())?);
        }
        // An address that is copied from Mesos' web UI ends in a fragment.
        let mut url = Url::parse(&format!("{scheme}://{}", source::without_query(address)), 5050)?;
        for suffix in ROUTE_SUFFIXES {
            url.path = url.path.trim_end_matches(suffix).to_owned();
        }
        Ok(Self { url, headers })
    }

    /// Reads the agents from `/master/slaves`. An old master lacks that route, or does not say there which
    /// resources are in use, and then its state is read instead.
    fn agents(&self) -> Result<Contents> {
        let body = match self.get("/master/slaves") {
            Ok(body) => body,
            Err(error) if is_not_found(&error) => {
                return self
                    .agents_from_old_state()
                    .unwrap_or(Err(RequestError::unavailable(error).into()));
            }
            Err(error) => return Err(RequestError::unavailable(error).into()),
        };
        let contents = Contents::read(body.as_bytes()).with_context(|| self.url.to_string())?;
        if contents.agents.iter().any(|agent| agent.gap == Some(Gap::Usage)) {
            return self.agents_from_old_state().unwrap_or(Ok(contents));
        }
        Ok(contents)
    }

    /// Reads the agents from an old master's state. Returns `None` if the master does not serve
    /// `/master/state.json`.
    fn agents_from_old_state(&self) -> Option<Result<Contents>> {
        let body = self.get("/master/state.json").ok()?;
        Some(Contents::read(body.as_bytes()).with_context(|| self.url.to_string()))
    }

    fn schedule(&self) -> Result<Schedule> {
        let body = self.get("/master/maintenance/schedule")?;
        document::json(&body, 0).context("the master's schedule")
    }

    fn domain(&self) -> Result<Option<DomainInfo>> {
        #[derive(Deserialize)]
        struct State {
            domain: Option<DomainInfo>,
        }
        let body = self.get("/master/state")?;
        let state: State = document::json(&body, 0).context("the master's state")?;
        Ok(state.domain)
    }

    fn get(&self, path: &str) -> Result<String> {
        let body = source::download(self.url.join(path), self.headers.clone(), MAX_COLLECTION)?;
        Ok(utf8::escape(&body).into_owned())
    }
}

impl Schedule {
    /// Sets each agent's unavailability as the master sets it in offers: a window applies only if it names
    /// both the agent's hostname, ignoring case, and its IP address.
    fn apply_to(&self, agents: &mut [Inventory]) {
        let mut by_machine = HashMap::new();
        for window in &self.windows {
            for machine in &window.machine_ids {
                if let (Some(hostname), Some(ip)) = (&machine.hostname, &machine.ip) {
                    by_machine.insert((hostname.to_lowercase(), ip.clone()), window.unavailability);
                }
            }
        }
        for inventory in agents {
            let Some(ip) = inventory.ip().map(str::to_owned) else { continue };
            let hostname = inventory.agent.hostname.as_str().to_lowercase();
            inventory.agent.unavailability = by_machine.get(&(hostname, ip)).copied();
        }
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(haggle_client::Error::Refused(_, StatusCode::NOT_FOUND, _)))
}
