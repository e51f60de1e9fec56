//! Making Mesos' description of a task from a job and verified slices.

use haggle_mesos::proto::environment::Variable;
use haggle_mesos::proto::{CommandInfo, ExecutorInfo, FrameworkId, Label, TaskInfo, executor_info};
use haggle_mesos::{Offer, Text, format_text};
use haggle_resources::Amount;

use crate::verify::Verified;
use crate::{JobId, JobKind, JobSpec, TaskTemplate};

/// What follows its first task's id in a custom executor's.
pub(super) const EXECUTOR_SUFFIX: &str = ".executor";

/// A task id that no other attempt has had. Drivers' are spelled as Spark's dispatcher spells them.
pub(super) fn id(id: JobId, job: &JobSpec, instance: u32, attempt: u32) -> Text {
    // Mesos makes a folder of it, and Docker a mount point.
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name = String::from_iter(job.name.as_str().chars().map(safe));
    match (job.placement.kind, instance, attempt) {
        (JobKind::SparkDriver, 0, 0) => name.into(),
        (JobKind::SparkDriver, 0, retry) => format_text!("{name}-retry-{retry}"),
        _ => format_text!("{name}.{}.{instance}.{attempt}", id.0),
    }
}

pub(super) struct Builder<'a> {
    pub(super) framework: Option<&'a FrameworkId>,
    /// As a shell word.
    pub(super) driver_master: &'a str,
    pub(super) job: &'a JobSpec,
    pub(super) instance: u32,
    pub(super) offer: &'a Offer,
    pub(super) task_id: Text,
}

impl Builder<'_> {
    /// The task's ports in the order that its job asked for them.
    pub(super) fn ports(&self, slices: &Verified) -> Vec<u64> {
        let asked = self.job.placement.ports();
        if asked.is_empty() {
            return Vec::new();
        }
        let taken = slices.slices().iter().filter_map(|slice| {
            match (self.offer.resources().get(slice.index)?.name.as_str(), &slice.amount) {
                ("ports", Amount::Ranges(ranges)) => Some(ranges.numbers()),
                _ => None,
            }
        });
        let mut chosen = taken.flatten().filter(|port| *port == 0 || !asked.contains(port));
        asked
            .iter()
            .filter_map(|&port| if port == 0 { chosen.next() } else { Some(port) })
            .collect()
    }

    /// An executor for this task and the job's later ones on its agent.
    pub(super) fn executor(&self, slices: &Verified) -> ExecutorInfo {
        ExecutorInfo {
            r#type: Some(executor_info::Type::Custom.into()),
            executor_id: format!("{}{EXECUTOR_SUFFIX}", self.task_id).into(),
            framework_id: self.framework.cloned(),
            name: Some(self.job.template.name.clone()),
            command: Some(self.command(vec![Variable::new("HAGGLE_JOB", self.job.name.as_str())])),
            container: self.job.template.container.as_deref().cloned(),
            resources: slices.resources(self.offer),
            data: None,
        }
    }

    pub(super) fn task(
        &self,
        slices: &Verified,
        ports: &[u64],
        executor: Option<&ExecutorInfo>,
    ) -> TaskInfo {
        let template = &self.job.template;
        let variables = self.variables(slices, ports);
        let mut task = TaskInfo {
            name: template.name.clone(),
            task_id: self.task_id.clone().into(),
            agent_id: self.offer.agent().id.clone(),
            resources: slices.resources(self.offer),
            labels: template.labels.clone(),
            data: template.data.clone().map(String::into_bytes),
            ..TaskInfo::default()
        };
        if let Some(executor) = executor {
            // Such a task has no environment of its own.
            let label = |variable: Variable| Label { key: variable.name, value: variable.value };
            task.labels.get_or_insert_default().labels.extend(variables.into_iter().map(label));
            task.executor = Some(Box::new(executor.clone()));
        } else {
            task.command = Some(self.command(variables));
            task.container.clone_from(&template.container);
        }
        task
    }

    fn variables(&self, slices: &Verified, ports: &[u64]) -> Vec<Variable> {
        let mut variables = vec![
            Variable::new("HAGGLE_JOB", self.job.name.as_str()),
            Variable::new("HAGGLE_INSTANCE", format_text!("{}", self.instance)),
            Variable::new("HAGGLE_TASK_ID", &self.task_id),
            Variable::new("HAGGLE_HOSTNAME", &self.offer.agent().hostname),
            Variable::new("HAGGLE_CPUS", format_text!("{}", slices.usage().cpus)),
        ];
        let numbered = ports.iter().enumerate();
        variables.extend(
            numbered
                .map(|(n, port)| Variable::new(format_text!("PORT{n}"), format_text!("{port}"))),
        );
        variables
    }

    fn command(&self, mut variables: Vec<Variable>) -> CommandInfo {
        let mut command = self.job.template.command.clone();
        let environment = &mut command.environment.get_or_insert_default().variables;
        environment.retain(|own| variables.iter().all(|variable| variable.name != own.name));
        variables.splice(..0, environment.drain(..));
        *environment = variables;
        if self.job.placement.kind == JobKind::SparkDriver {
            self.name_the_drivers_framework(environment);
            command.value = command.value.map(|line| match line.split_once(TaskTemplate::MASTER) {
                Some((before, after)) => [before, self.driver_master, after].concat().into(),
                None => line,
            });
        }
        command
    }

    /// As Spark's dispatcher does, so that a driver's executors can be traced to it.
    fn name_the_drivers_framework(&self, environment: &mut Vec<Variable>) {
        const OPTIONS: &str = "SPARK_SUBMIT_OPTS";
        let own = environment.extract_if(.., |variable| variable.name == OPTIONS).last();
        let own = own.and_then(|variable| variable.value).unwrap_or_default();
        let framework = self.framework.map_or("", |id| &id.value);
        let options =
            format!("{own} -Dspark.mesos.driver.frameworkId={framework}-{}", self.task_id);
        environment.push(Variable::new(OPTIONS, options));
    }
}
