//! How Mesos is to check that a job's tasks are healthy.

use std::fmt;
use std::time::Duration;

use crate::text::format_duration;

/// A check that a task's executor repeats for as long as the task runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    /// What one check does.
    pub probe: Probe,
    /// The time from the end of one check to the start of the next.
    pub interval: Duration,
    /// How long one check may take before it counts as failed.
    pub timeout: Duration,
    /// For how long after the task's start failures are ignored, unless a check has passed already.
    pub grace: Duration,
    /// After how many failures in a row the executor kills the task.
    pub max_failures: u32,
}

/// What one health check does. A port is given by its index in the job's `ports`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A GET, which passes with a status from 200 to 399.
    Http {
        /// The path to get, which starts with a slash.
        path: String,
        /// The index of the port.
        port: usize,
    },
    /// A TCP connection, which passes if it is accepted.
    Tcp {
        /// The index of the port.
        port: usize,
    },
    /// A line for `sh -c`, which passes if it exits with 0.
    Command(String),
}

impl HealthCheck {
    /// A check with the default timings.
    pub fn new(probe: Probe) -> Self {
        Self {
            probe,
            interval: Duration::from_secs(5),
            timeout: Duration::from_secs(5),
            grace: Duration::from_secs(30),
            max_failures: 3,
        }
    }
}

/// Describes the check without its command or its path's query, either of which may hold a secret.
impl fmt::Display for HealthCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.probe {
            Probe::Http { path, port } => {
                let path = path.split_once('?').map_or(path.as_str(), |(path, _)| path);
                write!(f, "GET {path} on PORT{port}")?;
            }
            Probe::Tcp { port } => write!(f, "a connection to PORT{port}")?,
            Probe::Command(_) => f.write_str("a command")?,
        }
        write!(f, ", every {}", format_duration(self.interval))
    }
}
