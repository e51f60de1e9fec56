//! A job's persistent volumes, and what a submission and a delete do with them.

use std::fmt;

use haggle_engine::{Holding, Scheduler};
use haggle_mesos::proto::Resource;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

use super::JobSummary;

#[derive(Serialize, Deserialize)]
pub(crate) struct VolumeView {
    /// Its id in Mesos, which is also its reservation's key.
    id: String,
    instance: u32,
    hostname: String,
    /// In MiB.
    size: Scalar,
    /// Where its task finds it, in the sandbox.
    path: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Submitted {
    #[serde(flatten)]
    pub(crate) job: JobSummary,
    /// The volumes that an earlier job of its name left behind.
    #[serde(default)]
    pub(crate) inherited_volumes: Vec<VolumeView>,
}

/// The query of a delete. A misspelt key is refused, since ignoring it could destroy data.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeleteOptions {
    pub(crate) keep_volumes: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Deletion {
    /// The job's name.
    pub(crate) deleted: String,
    pub(crate) destroyed_volumes: Vec<VolumeView>,
    pub(crate) kept_volumes: Vec<VolumeView>,
}

impl VolumeView {
    pub(crate) fn of_job(scheduler: &Scheduler, name: &str) -> Vec<Self> {
        let Ok(record) = scheduler.job(name) else { return Vec::new() };
        scheduler.reservations().volumes(record.id).filter_map(Self::of).collect()
    }

    pub(crate) fn inherited_by(scheduler: &Scheduler, name: &str) -> Vec<Self> {
        let Ok(record) = scheduler.job(name) else { return Vec::new() };
        scheduler.reservations().inherited_volumes(record.id).filter_map(Self::of).collect()
    }

    fn of(holding: &Holding) -> Option<Self> {
        let volume = holding.possible_volume()?;
        Some(Self {
            id: volume.volume_id()?.to_owned(),
            instance: holding.tenant.as_ref()?.instance,
            hostname: holding.agent.hostname.to_string(),
            size: volume.amount().ok()?.scalar(),
            path: container_path(volume).unwrap_or_default(),
        })
    }
}

impl fmt::Display for VolumeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, instance, hostname, size, path } = self;
        write!(f, "instance {instance}: {size} MiB on {hostname} at `{path}` ({id})")
    }
}

fn container_path(volume: &Resource) -> Option<String> {
    Some(volume.disk.as_ref()?.volume.as_ref()?.container_path.to_string())
}
