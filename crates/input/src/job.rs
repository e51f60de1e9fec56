//! Job files, in TOML or JSON.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail, ensure};
use haggle_mesos::proto::command_info::Uri;
use haggle_mesos::proto::environment::Variable;
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Environment};
use haggle_model::policy::PolicyError;
use haggle_model::{
    Caps, JobKind, JobName, JobSpec, Need, Options, PlacementSpec, Restart, TaskTemplate, Want,
};
use haggle_resources::Scalar;
use serde::Deserialize;
use serde_json::Value;

use super::format::Expected;
use super::quantity::{Custom, Elastic, Number, Numbers, Size, is_whole};
use super::whole::Whole;
use super::{document, json, nulls};

const DEFAULT_MEM: Scalar = Scalar::whole(128);
const MAX_NEEDS: usize = 64;

/// Reads a job file's text.
pub fn parse(text: &str) -> Result<JobSpec> {
    let file: JobFile = document::parse(text).map_err(|error| explain(text, error))?;
    file.into_job().map_err(|error| locate(text, error.to_string()))
}

/// What to tell the author of a job file that [`parse`] takes: each key that is `null`.
pub fn warnings(text: &str) -> Vec<String> {
    nulls::warnings(text)
}

/// A policy's refusal of the job in `text`, with the line of the key that it names.
pub fn refusal(text: &str, error: &PolicyError) -> anyhow::Error {
    locate(text, error.to_string())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JobFile {
    name: JobName,
    command: Option<Text>,
    instances: Option<Whole<u32>>,
    cpus: Option<Elastic<false>>,
    mem: Option<Elastic<true>>,
    disk: Option<Elastic<true>>,
    gpus: Option<Elastic<false>>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    ports: Numbers,
    #[serde(default, deserialize_with = "nulls::as_default")]
    resources: BTreeMap<String, Custom>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    volumes: BTreeSet<String>,
    max_cpus: Option<Number>,
    max_mem: Option<Size>,
    max_gpus: Option<Number>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    restart: Restart,
    role: Option<String>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    revocable: bool,
    #[serde(default)]
    any_region: bool,
    user: Option<Text>,
    #[serde(default, deserialize_with = "nulls::as_default")]
    priority: f64,
    #[serde(default, deserialize_with = "nulls::as_default")]
    env: BTreeMap<String, Text>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Executor {
    command: Text,
    cpus: Option<Number>,
    mem: Option<Size>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Containerizer {
    #[default]
    Docker,
    Mesos,
}

/// Text for a program. A number or a boolean is taken as it is written.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Text(String);

/// A URI, or a table that also says how to fetch it.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Fetch(Uri);

impl JobFile {
    fn into_job(self) -> Result<JobSpec> {
        ensure!(self.priority.is_finite(), "`priority` must be a number");
        let instances = self.instances.map_or(1, |instances| instances.0);
        ensure!(
            instances <= JobSpec::MAX_INSTANCES,
            "`instances` can be at most {}",
            JobSpec::MAX_INSTANCES
        );
        let executor = self.executor.as_ref().map(|executor| {
            let cpus = Need::exactly("cpus", executor.cpus.map_or(Scalar::new(100), |cpus| cpus.0));
            let mem = Need::exactly("mem", executor.mem.map_or(DEFAULT_MEM, |mem| mem.0));
            [cpus, mem].into_iter().filter(|need| !need.least().is_zero()).collect()
        });
        let placement = PlacementSpec {
            kind: JobKind::Job,
            role: self.role.as_deref().map(Into::into),
            revocable: self.revocable,
            any_region: self.any_region,
            needs: self.needs()?,
            executor,
            options: self.policy.clone(),
        };
        let caps = Caps {
            cpus: self.max_cpus.map(|cap| cap.0),
            mem: self.max_mem.map(|cap| cap.0),
            gpus: self.max_gpus.map(|cap| cap.0),
        };
        let needs = || placement.needs.iter().chain(placement.executor.iter().flatten());
        for name in ["cpus", "mem", "gpus"] {
            let least: Scalar = needs().filter(|need| &*need.name == name).map(Need::least).sum();
            ensure!(
                caps.on(name).is_none_or(|cap| cap >= least),
                "`max_{name}` is under the {least} that one task needs"
            );
        }
        let (name, priority, restart) = (self.name.clone(), self.priority, self.restart);
        Ok(JobSpec {
            instances,
            caps,
            priority,
            restart,
            ..JobSpec::new(name, placement, self.template()?)
        })
    }

    fn needs(&self) -> Result<Vec<Need>> {
        if let Some(port) = self.ports.0.iter().find(|&&port| port > 65_535) {
            bail!("`ports` has {port}, and a port is at most 65535");
        }
        let whole_gpus = |Elastic(it): Elastic<false>| {
            is_whole(it.least) && (it.least == it.most || is_whole(it.step))
        };
        ensure!(self.gpus.is_none_or(whole_gpus), "`gpus` must be a whole number");

        // A custom executor's tasks share its memory.
        let mem = self.mem.or(self.executor.is_none().then_some(Elastic::exactly(DEFAULT_MEM)));
        let mut wants = BTreeMap::from_iter(
            self.resources.iter().map(|(name, custom)| (name.as_str(), custom.0.clone())),
        );
        let standard = [
            ("cpus", Some(Want::Scalar(self.cpus.unwrap_or(Elastic::exactly(Scalar::ONE)).0))),
            ("mem", mem.map(|mem| Want::Scalar(mem.0))),
            ("disk", self.disk.map(|disk| Want::Scalar(disk.0))),
            ("ports", Some(Want::Numbers(self.ports.0.clone()))),
            ("gpus", self.gpus.map(|gpus| Want::Scalar(gpus.0))),
        ];
        let mut needs = Vec::new();
        for (name, want) in standard {
            ensure!(
                wants.remove(name).is_none(),
                "`{name}` belongs at the top of the file, not under `resources`"
            );
            needs.extend(want.map(|want| Need::new(name, want)));
        }
        needs.extend(wants.into_iter().map(|(name, want)| Need::new(name, want)));
        needs.extend(self.volumes.iter().map(|id| Need::new("disk", Want::Volume(id.clone()))));
        needs.retain(|need| match &need.want {
            Want::Scalar(span) => !span.most.is_zero(),
            Want::Numbers(numbers) => !numbers.is_empty(),
            Want::Items(_) | Want::Volume(_) | Want::Any => true,
        });
        ensure!(
            needs.iter().any(|need| !need.least().is_zero()),
            "a task must need some `cpus` or `mem`"
        );
        ensure!(
            needs.len() <= MAX_NEEDS,
            "a task can need at most {MAX_NEEDS} `resources` and volumes"
        );
        Ok(needs)
    }

    fn template(self) -> Result<TaskTemplate> {
        if let Some(name) =
            self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            bail!("`env` has `{}`, which cannot name a variable", name.escape_debug());
        }
        for (key, text) in [("image", &self.image), ("user", &self.user)] {
            ensure!(text.as_ref().is_none_or(|text| !text.0.trim().is_empty()), "`{key}` is empty");
        }
        let (line, data) = match self.executor {
            Some(executor) => (Some(executor.command.0), self.command.map(|text| text.0)),
            None => (self.command.map(|text| text.0), None),
        };
        let line = line.filter(|line| !line.trim().is_empty());
        ensure!(line.is_some() || self.image.is_some(), "a job needs a `command` or an `image`");
        let variables =
            self.env.into_iter().map(|(name, value)| Variable::new(name, value.0)).collect();
        let container = self.image.map(|Text(image)| match self.containerizer {
            Containerizer::Docker => ContainerInfo::docker(image.into(), self.force_pull_image),
            Containerizer::Mesos => ContainerInfo::mesos(Some(image.into()), self.force_pull_image),
        });
        Ok(TaskTemplate {
            name: self.name.to_string().into(),
            command: CommandInfo {
                // Without a command, the image's own runs.
                shell: line.is_none().then_some(false),
                value: line.map(Into::into),
                user: self.user.map(|user| user.0.into()),
                uris: self.uris.into_iter().map(|fetch| fetch.0).collect(),
                environment: Some(Environment { variables }),
                arguments: Vec::new(),
            },
            container: container.map(Box::new),
            labels: (!self.labels.is_empty())
                .then(|| self.labels.into_iter().map(|(key, value)| (key, value.0)).collect()),
            data,
        })
    }
}

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if text.contains('\0') => {
                Err("a NUL character cannot be passed to a program")
            }
            Value::String(text) if text.len() > 127 << 10 => {
                Err("Linux passes a program at most 127 KiB in one piece")
            }
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if number.is_f64() => {
                Err("put a number with a fraction in quotes, to keep its digits")
            }
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}

impl TryFrom<Value> for Fetch {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a URI, or a table with `uri`")]
        struct Table {
            uri: String,
            executable: Option<bool>,
            extract: Option<bool>,
            cache: Option<bool>,
            output_file: Option<String>,
        }
        if let Value::String(value) = value {
            return Ok(Self(Uri { value: value.into(), ..Uri::default() }));
        }
        let Table { uri, executable, extract, cache, output_file } = Table::deserialize(value)?;
        Ok(Self(Uri {
            value: uri.into(),
            executable,
            extract,
            cache,
            output_file: output_file.map(Into::into),
        }))
    }
}

/// Adds to an `error` in the shape of a job file what its author is likely to have meant.
fn explain(text: &str, error: anyhow::Error) -> anyhow::Error {
    if let Some(mismatch) = Expected::Job.mismatch(text) {
        return mismatch;
    }
    if let Ok(items) = json::items(text)
        && (items.len() > 1 || text.trim_start().starts_with('['))
    {
        return Expected::Job.refuse("a list of JSON values, and each job needs its own file");
    }
    let message = error.to_string();
    if message.contains("unknown key") && message.contains("`policy`") {
        return anyhow!("{error}. A policy's key goes under `[policy]`");
    }
    error
}

/// Puts before `message` the line of the first key that it quotes, if `text` sets that key.
pub(super) fn locate(text: &str, message: String) -> anyhow::Error {
    let sets = |line: &str, key: &str| {
        let rest = line.trim_start().trim_start_matches('"').strip_prefix(key);
        rest.is_some_and(|rest| {
            rest.trim_start_matches('"').trim_start().starts_with(['=', ':', '.'])
        })
    };
    let mut keys =
        message.split('`').skip(1).step_by(2).map(|key| key.split('[').next().unwrap_or(key));
    match keys.find_map(|key| text.lines().position(|line| sets(line, key))) {
        Some(index) => anyhow!("line {}: {message}", index + 1),
        None => anyhow!(message),
    }
}
