//! Applying a job file, and restarting a job or rolling it back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::JobSummary;
use crate::volumes::VolumeView;

/// The response to a request to apply a job file, or to restart a job or roll it back.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// The job as it is now.
    #[serde(flatten)]
    pub job: JobSummary,
    /// What the request has done.
    pub outcome: ApplyOutcome,
    /// For a new job, the volumes that an earlier job of the same name left behind.
    pub inherited_volumes: Vec<VolumeView>,
}

/// What a request to change a job has done.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApplyOutcome {
    /// There was no job of that name, and now there is.
    Created,
    /// The job was like that already.
    Unchanged,
    /// The job has changed, and its running tasks have no need to.
    ChangedInPlace,
    /// The job's tasks are being replaced.
    RollingOut,
    /// One instance is being restarted.
    RestartingInstance,
}

/// A request to restart a job.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestartRequest {
    /// The one instance to restart at once. Without it, all are restarted, a few at a time.
    pub instance: Option<u32>,
}
