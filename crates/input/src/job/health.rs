//! A job file's `health` table.

use haggle_model::{HealthCheck, Probe};
use serde::Deserialize;

use super::invalid::{InvalidKey, duration_within};
use super::values::Text;
use crate::quantity::Period;
use crate::whole::Whole;

/// The `health` table as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { http = \"/health\", port = 0 }")]
pub(super) struct HealthTable {
    http: Option<String>,
    tcp: Option<bool>,
    command: Option<Text>,
    port: Option<Whole<u32>>,
    interval: Option<Period>,
    timeout: Option<Period>,
    grace: Option<Period>,
    max_failures: Option<Whole<u32>>,
}

impl HealthTable {
    /// Builds the check, for a job that asks for `port_count` ports.
    pub(super) fn check(&self, port_count: usize) -> Result<HealthCheck, InvalidKey> {
        let mut check = HealthCheck::new(self.probe(port_count)?);
        if let Some(interval) = self.interval {
            check.interval = duration_within(&["health", "interval"], interval, 100)?;
        }
        if let Some(timeout) = self.timeout {
            check.timeout = duration_within(&["health", "timeout"], timeout, 100)?;
        }
        if let Some(grace) = self.grace {
            check.grace = duration_within(&["health", "grace"], grace, 0)?;
        }
        match self.max_failures {
            Some(Whole(0)) => {
                let message = "`health.max_failures` must be at least 1";
                return Err(InvalidKey::new(&["health", "max_failures"], message));
            }
            Some(Whole(failures)) => check.max_failures = failures,
            None => {}
        }
        Ok(check)
    }

    fn probe(&self, port_count: usize) -> Result<Probe, InvalidKey> {
        match (&self.http, self.tcp.unwrap_or(false), &self.command) {
            (Some(path), false, None) => {
                if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
                    let message = "`health.http` must be a path such as \"/health\": \
                        it starts with a slash, and anything but ASCII is percent-encoded, as are blanks";
                    return Err(InvalidKey::new(&["health", "http"], message));
                }
                Ok(Probe::Http { path: path.clone(), port: self.port(port_count)? })
            }
            (None, true, None) => Ok(Probe::Tcp { port: self.port(port_count)? }),
            (None, false, Some(Text(command))) => {
                if command.trim().is_empty() {
                    let message = "`health.command` is empty";
                    return Err(InvalidKey::new(&["health", "command"], message));
                }
                if self.port.is_some() {
                    let message =
                        "`health.port` has no use with a `command`, which can read $PORT0";
                    return Err(InvalidKey::new(&["health", "port"], message));
                }
                Ok(Probe::Command(command.clone()))
            }
            _ => {
                let message = "`health` needs exactly one of `http`, `tcp = true` and `command`";
                Err(InvalidKey::new(&["health"], message))
            }
        }
    }

    /// The index of the port to check.
    fn port(&self, port_count: usize) -> Result<usize, InvalidKey> {
        let index = self.port.map_or(0, |Whole(index)| index as usize);
        let Some(last) = port_count.checked_sub(1) else {
            let message =
                "`health` checks one of the job's ports, and it has none; add `ports = [0]`";
            return Err(InvalidKey::new(&["health"], message));
        };
        if index > last {
            let message = format!(
                "`health.port` is an index into `ports`, counted from 0, so it can be at most {last}"
            );
            return Err(InvalidKey::new(&["health", "port"], message));
        }
        Ok(index)
    }
}
