//! A job as it was submitted.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::policy::Options;
use haggle_engine::{self as engine, JobName};
use haggle_mesos::Text;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Labels};
use serde::{Deserialize, Serialize};

use crate::convert_all;
use crate::resources::{Caps, Need};

/// A job as it was submitted.
#[derive(Serialize, Deserialize)]
pub(crate) struct JobSpec {
    name: JobName,
    #[serde(rename = "shape")]
    placement: PlacementSpec,
    priority: f64,
    instances: u32,
    caps: Caps,
    restart: Restart,
    #[serde(with = "humantime_serde")]
    max_backoff: Duration,
    template: TaskTemplate,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    identity: Option<Identity>,
}

impl From<Arc<engine::JobSpec>> for JobSpec {
    fn from(job: Arc<engine::JobSpec>) -> Self {
        let job = Arc::unwrap_or_clone(job);
        Self {
            name: job.name,
            placement: job.placement.into(),
            priority: job.priority,
            instances: job.instances,
            caps: job.caps.into(),
            restart: job.restart.into(),
            max_backoff: job.max_backoff,
            template: job.template.into(),
            identity: job.identity.map(|identity| (*identity).into()),
        }
    }
}

impl From<JobSpec> for Arc<engine::JobSpec> {
    fn from(job: JobSpec) -> Self {
        Arc::new(engine::JobSpec {
            name: job.name,
            placement: job.placement.into(),
            priority: job.priority,
            instances: job.instances,
            caps: job.caps.into(),
            restart: job.restart.into(),
            max_backoff: job.max_backoff,
            template: job.template.into(),
            identity: job.identity.map(|identity| Box::new(identity.into())),
        })
    }
}

/// The part of a job that decides where its tasks can go.
#[derive(Serialize, Deserialize)]
pub(crate) struct PlacementSpec {
    kind: JobKind,
    role: Option<Arc<str>>,
    revocable: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    any_region: bool,
    needs: Vec<Need>,
    executor: Option<Vec<Need>>,
    options: Options,
}

impl From<engine::PlacementSpec> for PlacementSpec {
    fn from(placement: engine::PlacementSpec) -> Self {
        Self {
            kind: placement.kind.into(),
            role: placement.role,
            revocable: placement.revocable,
            any_region: placement.any_region,
            needs: convert_all(placement.needs),
            executor: placement.executor.map(convert_all),
            options: placement.options,
        }
    }
}

impl From<PlacementSpec> for engine::PlacementSpec {
    fn from(placement: PlacementSpec) -> Self {
        Self {
            kind: placement.kind.into(),
            role: placement.role,
            revocable: placement.revocable,
            any_region: placement.any_region,
            needs: convert_all(placement.needs),
            executor: placement.executor.map(convert_all),
            options: placement.options,
        }
    }
}

/// What a job's tasks run.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskTemplate {
    name: Text,
    command: CommandInfo,
    container: Option<Box<ContainerInfo>>,
    labels: Option<Labels>,
    data: Option<String>,
}

impl From<engine::TaskTemplate> for TaskTemplate {
    fn from(template: engine::TaskTemplate) -> Self {
        Self {
            name: template.name,
            command: template.command,
            container: template.container,
            labels: template.labels,
            data: template.data,
        }
    }
}

impl From<TaskTemplate> for engine::TaskTemplate {
    fn from(template: TaskTemplate) -> Self {
        Self {
            name: template.name,
            command: template.command,
            container: template.container,
            labels: template.labels,
            data: template.data,
        }
    }
}

/// The roles and principal of a framework behind the gateway.
#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    roles: Vec<String>,
    principal: Option<String>,
}

impl From<engine::Identity> for Identity {
    fn from(identity: engine::Identity) -> Self {
        Self { roles: identity.roles, principal: identity.principal }
    }
}

impl From<Identity> for engine::Identity {
    fn from(identity: Identity) -> Self {
        Self { roles: identity.roles, principal: identity.principal }
    }
}

/// Where a job came from.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum JobKind {
    Job,
    SparkCoarse,
    SparkFine,
    SparkDriver,
    Framework,
}

impl From<engine::JobKind> for JobKind {
    fn from(kind: engine::JobKind) -> Self {
        match kind {
            engine::JobKind::Job => Self::Job,
            engine::JobKind::SparkCoarse => Self::SparkCoarse,
            engine::JobKind::SparkFine => Self::SparkFine,
            engine::JobKind::SparkDriver => Self::SparkDriver,
            engine::JobKind::Framework => Self::Framework,
        }
    }
}

impl From<JobKind> for engine::JobKind {
    fn from(kind: JobKind) -> Self {
        match kind {
            JobKind::Job => Self::Job,
            JobKind::SparkCoarse => Self::SparkCoarse,
            JobKind::SparkFine => Self::SparkFine,
            JobKind::SparkDriver => Self::SparkDriver,
            JobKind::Framework => Self::Framework,
        }
    }
}

/// When a task that has ended is run again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Restart {
    Never,
    OnFailure,
    Always,
}

impl From<engine::Restart> for Restart {
    fn from(restart: engine::Restart) -> Self {
        match restart {
            engine::Restart::Never => Self::Never,
            engine::Restart::OnFailure => Self::OnFailure,
            engine::Restart::Always => Self::Always,
        }
    }
}

impl From<Restart> for engine::Restart {
    fn from(restart: Restart) -> Self {
        match restart {
            Restart::Never => Self::Never,
            Restart::OnFailure => Self::OnFailure,
            Restart::Always => Self::Always,
        }
    }
}
