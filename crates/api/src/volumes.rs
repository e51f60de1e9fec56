//! A job's persistent volumes, and what a submission and a delete do with them.

use std::fmt;

use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

use super::JobSummary;

#[derive(Serialize, Deserialize)]
pub struct VolumeView {
    /// Its id in Mesos, which is also its reservation's key.
    pub id: String,
    pub instance: u32,
    pub hostname: String,
    /// In MiB.
    pub size: Scalar,
    /// Where its task finds it, in the sandbox.
    pub path: String,
}

#[derive(Serialize, Deserialize)]
pub struct Submitted {
    #[serde(flatten)]
    pub job: JobSummary,
    /// The volumes that an earlier job of its name left behind.
    #[serde(default)]
    pub inherited_volumes: Vec<VolumeView>,
}

/// The query of a delete. A misspelt key is refused, since ignoring it could destroy data.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteOptions {
    pub keep_volumes: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deletion {
    /// The job's name.
    pub deleted: String,
    pub destroyed_volumes: Vec<VolumeView>,
    pub kept_volumes: Vec<VolumeView>,
}

impl fmt::Display for VolumeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, instance, hostname, size, path } = self;
        write!(f, "instance {instance}: {size} MiB on {hostname} at `{path}` ({id})")
    }
}
