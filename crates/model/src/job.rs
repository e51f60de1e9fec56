//! A job as it was submitted: what it runs, what decides where its tasks go, and what identifies it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Text;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Labels};
use haggle_resources::Scalar;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::caps::Caps;
use crate::health::{HealthCheck, Probe};
use crate::holding::Quantities;
use crate::need::{Need, Want};
use crate::options::{MASK, Options, is_secret, masked};
use crate::queue::{DEFAULT_QUEUE, QueueError, QueueName, Queues};
use crate::rollout::UpdateStrategy;
use crate::text;

/// Something to run, as it was submitted.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSpec {
    /// The job's name, unique among the jobs on record.
    pub name: JobName,
    /// The name of the token that the job was submitted with, if there was one.
    pub owner: Option<Arc<str>>,
    /// The number of this description of the job's tasks, from 1. The scheduler assigns it.
    pub version: u32,
    /// Everything that decides where the job's tasks can go.
    pub placement: PlacementSpec,
    /// The queue that the job names. [`Self::queue`] gives the one that it is in.
    pub named_queue: Option<QueueName>,
    /// Whether the job's tasks may be killed, and queued again, to make room for others.
    pub preemptible: bool,
    /// The job's place in its queue. Higher goes first, and among equals the earlier submission.
    pub priority: f64,
    /// How many instances the job starts with.
    pub instances: u32,
    /// The most that the job's tasks and executors may use together.
    pub caps: Caps,
    /// When a task that has ended is run again.
    pub restart: Restart,
    /// The longest wait before a restart. The waits double, starting from one second.
    pub max_backoff: Duration,
    /// How many times an instance is run again after a failure. With `None`, there is no limit.
    pub max_retries: Option<u32>,
    /// How long the job may take, waiting included, before it is stopped and has failed.
    pub deadline: Option<Duration>,
    /// How fast the job's tasks may be replaced.
    pub update: UpdateStrategy,
    /// What the job's tasks run.
    pub template: TaskTemplate,
    /// Set if this spec stands for a framework behind the gateway.
    pub identity: Option<Box<Identity>>,
}

/// What policies can know of a framework besides its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The framework's roles.
    pub roles: Vec<String>,
    /// The framework's principal.
    pub principal: Option<String>,
    /// The names of the framework's capabilities, such as `GPU_RESOURCES`.
    pub capabilities: Vec<String>,
}

impl JobSpec {
    /// The most instances that a job can have.
    pub const MAX_INSTANCES: u32 = 1_000_000;
    /// The version that a new job has.
    pub const FIRST_VERSION: u32 = 1;

    /// A job of one instance, with no caps, that is never restarted.
    pub fn new(name: JobName, placement: PlacementSpec, template: TaskTemplate) -> Self {
        Self {
            name,
            owner: None,
            version: Self::FIRST_VERSION,
            placement,
            named_queue: None,
            preemptible: false,
            priority: 0.0,
            instances: 1,
            caps: Caps::default(),
            restart: Restart::Never,
            max_backoff: Duration::from_secs(60),
            max_retries: None,
            deadline: None,
            update: UpdateStrategy::default(),
            template,
            identity: None,
        }
    }

    /// The queue that the job is in.
    #[inline]
    pub fn queue(&self) -> &QueueName {
        self.named_queue.as_ref().unwrap_or(&DEFAULT_QUEUE)
    }

    /// Whether a task of `other` can stand for a task of this job, so that a change from one to the other
    /// replaces no task.
    pub fn has_same_tasks(&self, other: &Self) -> bool {
        self.placement == other.placement
            && self.template == other.template
            && self.queue() == other.queue()
    }

    /// Checks that this new job can be in its queue, and gives it the queue's role.
    pub fn enrol(mut self: Arc<Self>, queues: &Queues) -> Result<Arc<Self>, QueueError> {
        let Some(role) = queues.find(self.queue())?.role.clone() else { return Ok(self) };
        match &self.placement.role {
            None => Arc::make_mut(&mut self).placement.role = Some(role),
            Some(named) if *named == role => {}
            Some(named) => {
                let named = text::one_line(named, 80);
                return Err(QueueError::OtherRole { queue: self.queue().clone(), role, named });
            }
        }
        Ok(self)
    }

    /// The user that the job names for its tasks. A Docker parameter wins over the command's user.
    pub fn user(&self) -> Option<&str> {
        let in_container = self.template.container.as_deref().and_then(ContainerInfo::user);
        in_container.or(self.template.command.user.as_deref())
    }

    /// The image of the job's container, if it has one.
    pub fn image(&self) -> Option<&str> {
        self.template.container.as_ref()?.image()
    }

    /// The keys and values of the job's labels.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.template.labels.iter().flat_map(|labels| &labels.labels);
        labels.map(|label| (label.key.as_str(), label.value()))
    }

    /// The job's labels as policies see them: the value of a [secret](is_secret) key is masked.
    pub fn public_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels().map(|(key, value)| (key, if is_secret(key) { MASK } else { value }))
    }

    /// The most that one task, with a new executor, can take of each scalar resource.
    pub fn largest_task(&self) -> Quantities {
        let mut largest = Quantities::new();
        for need in self.placement.needs.iter().chain(self.placement.executor.iter().flatten()) {
            let most = match need.want {
                Want::Scalar(span) => span.most,
                Want::MountDisk(_) => Scalar::MAX,
                _ => continue,
            };
            let total = largest.entry(need.name.to_string()).or_default();
            *total = (*total + most).min(self.caps.on(&need.name).unwrap_or(Scalar::MAX));
        }
        largest
    }

    /// Takes out the command and the environment. No policy sees them, and each task would have a copy.
    pub fn drop_command(&mut self) {
        let labels = self.template.labels.take();
        self.template = TaskTemplate::without_command(self.user(), self.image(), labels);
    }

    /// A copy with only what a policy can be shown. It has no command and no environment, and the
    /// values of secret keys and labels are masked.
    pub fn masked(&self) -> Self {
        let labels = self.template.labels.as_ref().map(|_| self.public_labels().collect());
        let template = TaskTemplate::without_command(self.user(), self.image(), labels);
        let placement =
            PlacementSpec { options: masked(&self.placement.options), ..self.placement.clone() };
        Self {
            placement,
            template,
            name: self.name.clone(),
            owner: self.owner.clone(),
            named_queue: self.named_queue.clone(),
            identity: self.identity.clone(),
            ..*self
        }
    }

    /// The job in one line with no secrets, as in `web (1 cpus; instances 2; user nobody)`.
    pub fn summary(&self) -> String {
        let job = self.masked();
        let mut parts: Vec<String> = job.placement.needs.iter().map(ToString::to_string).collect();
        parts.push(format!("instances {}", job.instances));
        parts.push(format!("priority {}", job.priority));
        parts.extend(job.placement.role.as_ref().map(|role| format!("role {role}")));
        parts.extend(job.named_queue.as_ref().map(|queue| format!("queue {queue}")));
        parts.extend(job.preemptible.then(|| "preemptible".to_owned()));
        parts.extend(job.owner.as_ref().map(|owner| format!("owner {owner}")));
        parts.extend(job.user().map(|user| format!("user {user}")));
        parts.extend(job.image().map(|image| format!("image {image}")));
        let labels: BTreeMap<&str, &str> = job.labels().collect();
        if !labels.is_empty() {
            parts.push(format!("labels {}", json!(labels)));
        }
        if !job.placement.options.is_empty() {
            parts.push(format!("policy {}", json!(job.placement.options)));
        }
        format!("{} ({})", job.name, parts.join("; "))
    }

    /// Roughly how many bytes the job's command, environment, labels and policy keys take.
    pub fn approximate_bytes(&self) -> usize {
        let options = self.placement.options.iter();
        self.template.approximate_bytes()
            + options.map(|(key, value)| key.len() + value.to_string().len()).sum::<usize>()
            + self.placement.needs.len() * size_of::<Need>()
    }
}

/// The part of a job that placement looks at. Jobs that are equal in this part can share the
/// policies' answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PlacementSpec {
    /// Where the job came from.
    pub kind: JobKind,
    /// The role whose offers the job must use. With `None`, any role will do.
    pub role: Option<Arc<str>>,
    /// Whether the job may use revocable resources.
    pub revocable: bool,
    /// Whether the job may run outside the master's region.
    pub any_region: bool,
    /// What each task needs. No two needs are for the same resource name, except those for volumes.
    pub needs: Vec<Need>,
    /// The scalars that the job's custom executor needs, if it has one. An agent runs one executor for
    /// all of the job's tasks there.
    pub executor: Option<Vec<Need>>,
    /// The job's `[policy]` table, which only policies understand.
    pub options: Options,
}

impl PlacementSpec {
    /// The ports that each task asks for, in the order in which the job lists them. 0 is any port.
    pub fn ports(&self) -> &[u64] {
        match self.needs.iter().find(|need| &*need.name == "ports").map(|need| &need.want) {
            Some(Want::Numbers(ports)) => ports,
            _ => &[],
        }
    }
}

/// Where a job came from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JobKind {
    /// A job file.
    #[default]
    Job,
    /// A coarse-grained Spark application's executors.
    SparkCoarse,
    /// A fine-grained Spark application's tasks.
    SparkFine,
    /// A Spark driver, submitted in cluster mode.
    SparkDriver,
    /// A framework behind the gateway.
    Framework,
}

impl JobKind {
    /// The kind's name in the WIT, such as `spark-coarse`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a job of this kind may want more tasks at any moment. The decline policy is told about
    /// such a job even when it has nothing waiting.
    #[inline]
    pub const fn is_application(self) -> bool {
        matches!(self, Self::SparkCoarse | Self::SparkFine)
    }
}

/// When a task that has ended is run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    /// Never, once the task has started.
    #[default]
    Never,
    /// Unless the task finished successfully.
    OnFailure,
    /// However the task ended.
    Always,
}

/// What a job's tasks run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskTemplate {
    /// Each task's name.
    pub name: Text,
    /// The command of each task, or of the custom executor if the job has one.
    pub command: CommandInfo,
    /// The container that the command runs in.
    pub container: Option<Box<ContainerInfo>>,
    /// Each task's labels.
    pub labels: Option<Labels>,
    /// The `data` of each task, which the custom executor receives.
    pub data: Option<String>,
    /// How each task's health is checked.
    pub health: Option<Box<HealthCheck>>,
    /// How long a task has to exit after SIGTERM, before it gets SIGKILL. `None` leaves that to Mesos.
    pub kill_grace: Option<Duration>,
}

impl TaskTemplate {
    /// Roughly how many bytes the template adds to each task.
    pub fn approximate_bytes(&self) -> usize {
        // A health check's command has its own copy of the environment.
        let health = match self.health.as_ref().map(|health| &health.probe) {
            Some(Probe::Command(command)) => command.len() + self.command.encoded_len(),
            Some(Probe::Http { path, .. }) => path.len(),
            Some(Probe::Tcp { .. }) | None => 0,
        };
        self.command.encoded_len()
            + health
            + self.container.as_deref().map_or(0, Message::encoded_len)
            + self.labels.as_ref().map_or(0, Message::encoded_len)
            + self.data.as_ref().map_or(0, String::len)
    }

    /// A template that runs nothing, and has only the parts that a policy can be shown.
    pub fn without_command(
        user: Option<&str>,
        image: Option<&str>,
        labels: Option<Labels>,
    ) -> Self {
        Self {
            command: CommandInfo { user: user.map(Into::into), ..CommandInfo::default() },
            container: image.map(|image| Box::new(ContainerInfo::docker(image.into(), false))),
            labels,
            ..Self::default()
        }
    }
}

/// A job's place in the order of arrival. Unlike a name, an id is never used again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct JobId(pub u64);

/// A job's name: 1 to 128 bytes of printable text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct JobName(Text);

/// Text that cannot name a job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` cannot name a job; use 1 to 128 bytes of printable text, with no blank at either end, and not only dots"
)]
pub struct NameError(String);

impl JobName {
    /// The longest name, in bytes.
    const MAX_LENGTH: usize = 128;

    /// As much of `text` as can be a name, or `unnamed` if none of it can.
    pub fn nearest(text: &str) -> Self {
        let line = text::one_line(text, Self::MAX_LENGTH);
        let start = line.get(..line.floor_char_boundary(Self::MAX_LENGTH)).unwrap_or_default();
        start.trim().to_owned().try_into().unwrap_or_else(|_| Self("unnamed".into()))
    }

    /// The name as text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for JobName {
    type Error = NameError;

    fn try_from(name: String) -> Result<Self, NameError> {
        // `.` and `..` would not survive as part of a URL.
        let is_only_dots = matches!(name.as_str(), "." | "..");
        let has_valid_length = (1..=Self::MAX_LENGTH).contains(&name.len());
        if is_only_dots
            || !has_valid_length
            || name.trim() != name
            || name.contains(char::is_control)
        {
            return Err(NameError(text::one_line(&name, 40)));
        }
        Ok(Self(name.into()))
    }
}

impl std::borrow::Borrow<str> for JobName {
    #[inline]
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
