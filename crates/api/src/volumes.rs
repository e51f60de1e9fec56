//! A job's persistent volumes.

use std::fmt;

use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The persistent volume of one of a job's instances.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Volume)]
pub struct VolumeView {
    /// The volume's id in Mesos, which is also the key of its reservation.
    pub id: String,
    /// The number of the instance that the volume belongs to.
    pub instance: u32,
    /// The hostname of the agent that has the volume.
    pub hostname: String,
    /// The volume's size in MiB.
    #[schema(value_type = f64)]
    pub size: Scalar,
    /// Where the volume is mounted in the task's sandbox.
    pub path: String,
}

impl fmt::Display for VolumeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, instance, hostname, size, path } = self;
        write!(f, "instance {instance}: {size} MiB on {hostname} at `{path}` ({id})")
    }
}
