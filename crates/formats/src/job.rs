//! A job as it was submitted.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Text;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Labels};
use haggle_model as model;
use haggle_model::{JobName, Options, QueueName};
use serde::{Deserialize, Serialize};

use crate::convert::convert_all;
use crate::lifecycle::{HealthCheck, UpdateStrategy};
use crate::resources::{Caps, Need};

/// A job as it was submitted.
#[derive(Serialize, Deserialize)]
pub(crate) struct JobSpec {
    name: JobName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Version::is_first")]
    version: Version,
    #[serde(rename = "shape")]
    placement: PlacementSpec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    queue: Option<QueueName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    preemptible: bool,
    priority: f64,
    instances: u32,
    caps: Caps,
    restart: Restart,
    #[serde(with = "humantime_serde")]
    max_backoff: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_retries: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    deadline: Option<Duration>,
    #[serde(default, skip_serializing_if = "UpdateStrategy::is_default")]
    update: UpdateStrategy,
    template: TaskTemplate,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    identity: Option<Identity>,
}

/// The number of a version of a job. The first release stored none, since its jobs had only one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Version(pub(crate) u32);

impl Version {
    pub(crate) fn is_first(&self) -> bool {
        self.0 == model::JobSpec::FIRST_VERSION
    }
}

impl Default for Version {
    fn default() -> Self {
        Self(model::JobSpec::FIRST_VERSION)
    }
}

impl From<Arc<model::JobSpec>> for JobSpec {
    fn from(job: Arc<model::JobSpec>) -> Self {
        let job = Arc::unwrap_or_clone(job);
        Self {
            name: job.name,
            owner: job.owner,
            placement: job.placement.into(),
            version: Version(job.version),
            max_retries: job.max_retries,
            deadline: job.deadline,
            update: job.update.into(),
            queue: job.named_queue,
            preemptible: job.preemptible,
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

impl From<JobSpec> for Arc<model::JobSpec> {
    fn from(job: JobSpec) -> Self {
        Arc::new(model::JobSpec {
            name: job.name,
            owner: job.owner,
            placement: job.placement.into(),
            version: job.version.0,
            max_retries: job.max_retries,
            deadline: job.deadline,
            update: job.update.into(),
            named_queue: job.queue,
            preemptible: job.preemptible,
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

impl From<model::PlacementSpec> for PlacementSpec {
    fn from(placement: model::PlacementSpec) -> Self {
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

impl From<PlacementSpec> for model::PlacementSpec {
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    health: Option<HealthCheck>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    kill_grace: Option<Duration>,
}

impl From<model::TaskTemplate> for TaskTemplate {
    fn from(template: model::TaskTemplate) -> Self {
        Self {
            name: template.name,
            command: template.command,
            container: template.container,
            labels: template.labels,
            data: template.data,
            health: template.health.map(|health| (*health).into()),
            kill_grace: template.kill_grace,
        }
    }
}

impl From<TaskTemplate> for model::TaskTemplate {
    fn from(template: TaskTemplate) -> Self {
        Self {
            name: template.name,
            command: template.command,
            container: template.container,
            labels: template.labels,
            data: template.data,
            health: template.health.map(|health| Box::new(health.into())),
            kill_grace: template.kill_grace,
        }
    }
}

/// The roles, principal and capabilities of a framework behind the gateway.
#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    roles: Vec<String>,
    principal: Option<String>,
    #[serde(default)]
    capabilities: Vec<String>,
}

impl From<model::Identity> for Identity {
    fn from(identity: model::Identity) -> Self {
        Self {
            roles: identity.roles,
            principal: identity.principal,
            capabilities: identity.capabilities,
        }
    }
}

impl From<Identity> for model::Identity {
    fn from(identity: Identity) -> Self {
        Self {
            roles: identity.roles,
            principal: identity.principal,
            capabilities: identity.capabilities,
        }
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

impl From<model::JobKind> for JobKind {
    fn from(kind: model::JobKind) -> Self {
        match kind {
            model::JobKind::Job => Self::Job,
            model::JobKind::SparkCoarse => Self::SparkCoarse,
            model::JobKind::SparkFine => Self::SparkFine,
            model::JobKind::SparkDriver => Self::SparkDriver,
            model::JobKind::Framework => Self::Framework,
        }
    }
}

impl From<JobKind> for model::JobKind {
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

impl From<model::Restart> for Restart {
    fn from(restart: model::Restart) -> Self {
        match restart {
            model::Restart::Never => Self::Never,
            model::Restart::OnFailure => Self::OnFailure,
            model::Restart::Always => Self::Always,
        }
    }
}

impl From<Restart> for model::Restart {
    fn from(restart: Restart) -> Self {
        match restart {
            Restart::Never => Self::Never,
            Restart::OnFailure => Self::OnFailure,
            Restart::Always => Self::Always,
        }
    }
}
