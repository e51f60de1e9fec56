//! The keys of a job file, and the checks that turn them into a [`JobSpec`].

use std::collections::{BTreeMap, BTreeSet};

use haggle_mesos::proto::environment::Variable;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Environment};
use haggle_model::{
    Caps, JobKind, JobName, JobSpec, Need, Options, PlacementSpec, QueueName, Restart,
    TaskTemplate, Want,
};
use haggle_resources::Scalar;
use serde::Deserialize;

use super::health::HealthTable;
use super::invalid::{InvalidKey, duration_within};
use super::update::UpdateTable;
use super::values::{Env, Fetch, Text};
use crate::location::KeyPath;
use crate::nulls;
use crate::quantity::{
    Custom, Elastic, ElasticNumber, ElasticSize, Number, Numbers, Period, Size, is_whole,
};
use crate::whole::Whole;

/// The memory of a task or an executor that names none, in MiB.
const DEFAULT_MEM: Scalar = Scalar::whole(128);
/// The cpus of an executor that names none: 0.1.
const DEFAULT_EXECUTOR_CPUS: Scalar = Scalar::new(100);
/// How many resources and volumes one task can need.
const MAX_NEEDS: usize = 64;
const MAX_PORT: u64 = 65_535;

/// A job file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JobFile {
    name: JobName,
    command: Option<Text>,
    instances: Option<Whole<u32>>,
    cpus: Option<ElasticNumber>,
    mem: Option<ElasticSize>,
    disk: Option<ElasticSize>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    mount_disk: bool,
    gpus: Option<ElasticNumber>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    ports: Numbers,
    #[serde(default, deserialize_with = "nulls::as_default")]
    resources: BTreeMap<String, Custom>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    volumes: BTreeSet<String>,
    max_cpus: Option<Number>,
    max_mem: Option<Size>,
    max_gpus: Option<Number>,
    restart: Option<Restart>,
    max_retries: Option<Whole<u32>>,
    deadline: Option<Period>,
    health: Option<HealthTable>,
    kill_grace: Option<Period>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    update: UpdateTable,
    role: Option<String>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    revocable: bool,
    #[serde(default)]
    any_region: bool,
    user: Option<Text>,
    queue: Option<QueueName>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    preemptible: bool,
    #[serde(default, deserialize_with = "nulls::as_default")]
    priority: f64,
    #[serde(default, deserialize_with = "nulls::as_default")]
    env: Env,
    #[serde(default, deserialize_with = "nulls::as_default")]
    labels: BTreeMap<String, Text>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    uris: Vec<Fetch>,
    image: Option<Text>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    containerizer: Containerizer,
    #[serde(default, deserialize_with = "nulls::as_default")]
    force_pull_image: bool,
    executor: Option<Executor>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    policy: Options,
}

/// The `[executor]` table, for a job whose tasks run in a custom executor.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Executor {
    command: Text,
    cpus: Option<Number>,
    mem: Option<Size>,
}

/// Which of Mesos' containerizers runs the job's `image`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Containerizer {
    #[default]
    Docker,
    Mesos,
}

impl JobFile {
    /// Checks the keys against their limits and against each other, and builds the job.
    pub(super) fn into_job(self) -> Result<JobSpec, InvalidKey> {
        if !self.priority.is_finite() {
            return Err(InvalidKey::new(&["priority"], "`priority` must be a number"));
        }
        let instances = self.instances.map_or(1, |Whole(instances)| instances);
        if instances > JobSpec::MAX_INSTANCES {
            let message = format!("`instances` can be at most {}", JobSpec::MAX_INSTANCES);
            return Err(InvalidKey::new(&["instances"], message));
        }
        let placement = PlacementSpec {
            kind: JobKind::Job,
            role: self.role.as_deref().map(Into::into),
            revocable: self.revocable,
            any_region: self.any_region,
            needs: self.needs()?,
            executor: self.executor.as_ref().map(Executor::needs),
            options: self.policy.clone(),
        };
        let caps = self.caps(&placement)?;
        let name = self.name.clone();
        let named_queue = self.queue.clone();
        let max_retries = self.max_retries.map(|Whole(retries)| retries);
        let restart = self.restart(max_retries)?;
        let deadline = self.deadline.map(|time| duration_within(&["deadline"], time, 1000));
        let update = self.update.strategy()?;
        let Self { preemptible, priority, .. } = self;
        let template = self.into_template()?;
        Ok(JobSpec {
            instances,
            caps,
            named_queue,
            preemptible,
            priority,
            restart,
            max_retries,
            deadline: deadline.transpose()?,
            update,
            ..JobSpec::new(name, placement, template)
        })
    }

    /// When the job's tasks are run again. A limit on retries implies that failures are retried.
    fn restart(&self, max_retries: Option<u32>) -> Result<Restart, InvalidKey> {
        match (self.restart, max_retries) {
            (Some(Restart::Never), Some(1..)) => {
                let message = "`max_retries` has no use with `restart = \"never\"`";
                Err(InvalidKey::new(&["max_retries"], message))
            }
            (Some(restart), _) => Ok(restart),
            (None, Some(1..)) => Ok(Restart::OnFailure),
            (None, _) => Ok(Restart::Never),
        }
    }

    /// The job's caps, each of which must leave room for one task and its executor.
    fn caps(&self, placement: &PlacementSpec) -> Result<Caps, InvalidKey> {
        let caps = Caps {
            cpus: self.max_cpus.map(Number::amount),
            mem: self.max_mem.map(Size::amount),
            gpus: self.max_gpus.map(Number::amount),
        };
        for name in ["cpus", "mem", "gpus"] {
            let needs = placement.needs.iter().chain(placement.executor.iter().flatten());
            let least: Scalar = needs.filter(|need| &*need.name == name).map(Need::least).sum();
            if caps.on(name).is_some_and(|cap| cap < least) {
                let key = format!("max_{name}");
                let message = format!("`{key}` is under the {least} that one task needs");
                return Err(InvalidKey::new(&[&key], message));
            }
        }
        Ok(caps)
    }

    /// What one task needs: the standard resources, then the custom ones, then its volumes.
    fn needs(&self) -> Result<Vec<Need>, InvalidKey> {
        let mut needs = self.standard_needs()?;
        for (name, Custom(want)) in &self.resources {
            needs.push(Need::new(name.as_str(), want.clone()));
        }
        for id in &self.volumes {
            needs.push(Need::new("disk", Want::Volume(id.clone())));
        }
        needs.retain(|need| match &need.want {
            Want::Scalar(span) => !span.most.is_zero(),
            Want::Numbers(numbers) => !numbers.is_empty(),
            Want::Items(_) | Want::Volume(_) | Want::MountDisk(_) | Want::Any => true,
        });
        if needs.iter().all(|need| need.least().is_zero()) {
            return Err(InvalidKey::new(&["cpus"], "a task must need some `cpus` or `mem`"));
        }
        if needs.len() > MAX_NEEDS {
            let key = if self.resources.is_empty() { "volumes" } else { "resources" };
            let message = format!("a task can need at most {MAX_NEEDS} `resources` and volumes");
            return Err(InvalidKey::new(&[key], message));
        }
        Ok(needs)
    }

    /// What one task needs of the resources that have keys at the top of the file.
    fn standard_needs(&self) -> Result<Vec<Need>, InvalidKey> {
        let Numbers(ports) = &self.ports;
        if let Some((index, port)) = ports.iter().enumerate().find(|(_, port)| **port > MAX_PORT) {
            return Err(InvalidKey {
                path: KeyPath::new(&["ports"]).item(index),
                message: format!("`ports` has {port}, and a port is at most {MAX_PORT}"),
            });
        }
        if let Some(Elastic(gpus)) = self.gpus {
            let has_whole_steps = gpus.least == gpus.most || is_whole(gpus.step);
            if !is_whole(gpus.least) || !has_whole_steps {
                return Err(InvalidKey::new(&["gpus"], "`gpus` must be a whole number"));
            }
        }

        let cpus = self.cpus.unwrap_or(Elastic::exactly(Scalar::ONE));
        // A custom executor's tasks share its memory, so by default they need none of their own.
        let default_mem = self.executor.is_none().then_some(Elastic::exactly(DEFAULT_MEM));
        let wants = [
            ("cpus", Some(cpus.want())),
            ("mem", self.mem.or(default_mem).map(Elastic::want)),
            ("disk", self.disk_want()?),
            ("ports", Some(Want::Numbers(ports.clone()))),
            ("gpus", self.gpus.map(Elastic::want)),
        ];
        let mut needs = Vec::new();
        for (name, want) in wants {
            if self.resources.contains_key(name) {
                let message =
                    format!("`{name}` belongs at the top of the file, not under `resources`");
                return Err(InvalidKey::new(&["resources", name], message));
            }
            if let Some(want) = want {
                needs.push(Need::new(name, want));
            }
        }
        Ok(needs)
    }

    fn disk_want(&self) -> Result<Option<Want>, InvalidKey> {
        match self.disk {
            disk if !self.mount_disk => Ok(disk.map(Elastic::want)),
            Some(Elastic(span)) if span.least == span.most && !span.least.is_zero() => {
                Ok(Some(Want::MountDisk(span.least)))
            }
            _ => {
                let message =
                    "`mount_disk` needs a fixed `disk`, which is the least that the disk must have";
                Err(InvalidKey::new(&["mount_disk"], message))
            }
        }
    }

    /// Builds the part of a `TaskInfo` that is the same for every task of the job.
    fn into_template(self) -> Result<TaskTemplate, InvalidKey> {
        for name in self.env.0.keys() {
            if name.is_empty() || name.contains(['=', '\0']) {
                let shown = name.escape_debug();
                let message = format!("`env` has `{shown}`, which cannot name a variable");
                return Err(InvalidKey::new(&["env", name], message));
            }
        }
        for (key, value) in [("image", &self.image), ("user", &self.user)] {
            if value.as_ref().is_some_and(|Text(text)| text.trim().is_empty()) {
                return Err(InvalidKey::new(&[key], format!("`{key}` is empty")));
            }
        }

        let health = self.health.map(|health| health.check(self.ports.0.len())).transpose()?;
        let kill_grace = self.kill_grace.map(|time| duration_within(&["kill_grace"], time, 0));

        // With a custom executor, Mesos runs the executor's command, and the job's own command is
        // handed to the executor as the task's data.
        let command_path: &[&str] =
            if self.executor.is_some() { &["executor", "command"] } else { &["command"] };
        let job_command = self.command.map(|Text(command)| command);
        let (command, data) = match self.executor {
            Some(Executor { command: Text(command), .. }) => (Some(command), job_command),
            None => (job_command, None),
        };
        let command = command.filter(|command| !command.trim().is_empty());
        if command.is_none() && self.image.is_none() {
            return Err(InvalidKey::new(command_path, "a job needs a `command` or an `image`"));
        }

        let variables =
            self.env.0.into_iter().map(|(name, Text(value))| Variable::new(name, value)).collect();
        let container = self.image.map(|Text(image)| match self.containerizer {
            Containerizer::Docker => ContainerInfo::docker(image.into(), self.force_pull_image),
            Containerizer::Mesos => ContainerInfo::mesos(Some(image.into()), self.force_pull_image),
        });
        let has_labels = !self.labels.is_empty();
        let labels = self.labels.into_iter().map(|(key, Text(value))| (key, value));
        Ok(TaskTemplate {
            name: self.name.to_string().into(),
            command: CommandInfo {
                // With `shell` off and no command, Mesos runs the image's entrypoint.
                shell: command.is_none().then_some(false),
                value: command.map(Into::into),
                user: self.user.map(|Text(user)| user.into()),
                uris: self.uris.into_iter().map(|Fetch(uri)| uri).collect(),
                environment: Some(Environment { variables }),
                arguments: Vec::new(),
            },
            container: container.map(Box::new),
            labels: has_labels.then(|| labels.collect()),
            data,
            health: health.map(Box::new),
            kill_grace: kill_grace.transpose()?,
        })
    }
}

impl Executor {
    /// What the executor itself needs, besides its tasks.
    fn needs(&self) -> Vec<Need> {
        let cpus = Need::exactly("cpus", self.cpus.map_or(DEFAULT_EXECUTOR_CPUS, Number::amount));
        let mem = Need::exactly("mem", self.mem.map_or(DEFAULT_MEM, Size::amount));
        [cpus, mem].into_iter().filter(|need| !need.least().is_zero()).collect()
    }
}
