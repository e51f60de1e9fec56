//! A job's persistent volumes, and what a submission and a delete do with them.

use std::fmt;

use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

use super::JobSummary;

#[derive(Serialize, Deserialize)]
pub(crate) struct VolumeView {
    /// Its id in Mesos, which is also its reservation's key.
    pub(crate) id: String,
    pub(crate) instance: u32,
    pub(crate) hostname: String,
    /// In MiB.
    pub(crate) size: Scalar,
    /// Where its task finds it, in the sandbox.
    pub(crate) path: String,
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

impl fmt::Display for VolumeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, instance, hostname, size, path } = self;
        write!(f, "instance {instance}: {size} MiB on {hostname} at `{path}` ({id})")
    }
}
