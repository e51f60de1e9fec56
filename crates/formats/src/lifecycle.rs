//! A job's health check, and how fast its tasks may be replaced.

use std::time::Duration;

use haggle_model as model;
use serde::{Deserialize, Serialize};

/// How Mesos checks the health of a job's tasks.
#[derive(Serialize, Deserialize)]
pub(crate) struct HealthCheck {
    probe: Probe,
    #[serde(with = "humantime_serde")]
    interval: Duration,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    #[serde(with = "humantime_serde")]
    grace: Duration,
    max_failures: u32,
}

/// What one health check does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Probe {
    Http { path: String, port: usize },
    Tcp { port: usize },
    Command(String),
}

impl From<model::HealthCheck> for HealthCheck {
    fn from(check: model::HealthCheck) -> Self {
        let model::HealthCheck { probe, interval, timeout, grace, max_failures } = check;
        let probe = match probe {
            model::Probe::Http { path, port } => Probe::Http { path, port },
            model::Probe::Tcp { port } => Probe::Tcp { port },
            model::Probe::Command(command) => Probe::Command(command),
        };
        Self { probe, interval, timeout, grace, max_failures }
    }
}

impl From<HealthCheck> for model::HealthCheck {
    fn from(check: HealthCheck) -> Self {
        let HealthCheck { probe, interval, timeout, grace, max_failures } = check;
        let probe = match probe {
            Probe::Http { path, port } => model::Probe::Http { path, port },
            Probe::Tcp { port } => model::Probe::Tcp { port },
            Probe::Command(command) => model::Probe::Command(command),
        };
        Self { probe, interval, timeout, grace, max_failures }
    }
}

/// How fast a job's tasks may be replaced.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct UpdateStrategy {
    parallel: u32,
    #[serde(with = "humantime_serde")]
    min_healthy: Duration,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
}

impl UpdateStrategy {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// What a stored job has if it says nothing. This must never change, even if the default for new jobs does.
impl Default for UpdateStrategy {
    fn default() -> Self {
        Self { parallel: 1, min_healthy: Duration::from_secs(5), timeout: Duration::from_secs(600) }
    }
}

impl From<model::UpdateStrategy> for UpdateStrategy {
    fn from(
        model::UpdateStrategy { parallel, min_healthy, timeout }: model::UpdateStrategy,
    ) -> Self {
        Self { parallel, min_healthy, timeout }
    }
}

impl From<UpdateStrategy> for model::UpdateStrategy {
    fn from(UpdateStrategy { parallel, min_healthy, timeout }: UpdateStrategy) -> Self {
        Self { parallel, min_healthy, timeout }
    }
}
