//! Making Mesos' description of a task from a job and verified slices.

use haggle_mesos::proto::environment::Variable;
use haggle_mesos::proto::health_check::{HttpCheckInfo, TcpCheckInfo, Type};
use haggle_mesos::proto::{
    self, CommandInfo, DurationInfo, ExecutorInfo, FrameworkId, KillPolicy, Label, TaskInfo,
    executor_info,
};
use haggle_mesos::{Offer, Text, format_text};
use haggle_model::{HealthCheck, JobHandler, JobId, JobSpec, LaunchContext, Probe};
use haggle_resources::Amount;

use crate::verify::Verified;

/// A custom executor's id is the id of its first task, followed by this.
pub(super) const EXECUTOR_SUFFIX: &str = ".executor";

/// The task id for an instance's attempt with the number `attempt`. No other attempt has had it.
pub(super) fn id(
    job_id: JobId,
    job: &JobSpec,
    handler: Option<&dyn JobHandler>,
    instance: u32,
    attempt: u32,
) -> Text {
    // Mesos names a directory after the id, and Docker a mount point, so few characters are safe.
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = job.name.as_str().chars().map(safe).collect();
    let JobId(job_number) = job_id;
    match handler.and_then(|handler| handler.task_id(&name, instance, attempt)) {
        Some(task_id) => task_id,
        None => format_text!("{name}.{job_number}.{instance}.{attempt}"),
    }
}

/// Builds the description of one task.
pub(super) struct TaskBuilder<'a> {
    pub(super) job: &'a JobSpec,
    /// The handler of the job's kind, if it has one.
    pub(super) handler: Option<&'a dyn JobHandler>,
    pub(super) instance: u32,
    pub(super) offer: &'a Offer,
    pub(super) task_id: Text,
    pub(super) framework_id: Option<&'a FrameworkId>,
    pub(super) master_url: &'a str,
}

impl TaskBuilder<'_> {
    /// The task's ports in the order that its job asked for them.
    pub(super) fn ports(&self, slices: &Verified) -> Vec<u64> {
        let asked = self.job.placement.ports();
        if asked.is_empty() {
            return Vec::new();
        }
        let granted = slices.slices().iter().filter_map(|slice| {
            let resource = self.offer.resources().get(slice.index)?;
            match &slice.amount {
                Amount::Ranges(ranges) if resource.name == "ports" => Some(ranges.numbers()),
                _ => None,
            }
        });
        // Port 0 asks for any port. It gets the next granted port that was not asked for by number.
        let mut spare = granted.flatten().filter(|port| *port == 0 || !asked.contains(port));
        asked.iter().filter_map(|&port| if port == 0 { spare.next() } else { Some(port) }).collect()
    }

    /// An executor for this task and the job's later ones on its agent.
    pub(super) fn executor(&self, slices: &Verified) -> ExecutorInfo {
        ExecutorInfo {
            r#type: Some(executor_info::Type::Custom.into()),
            executor_id: format!("{}{EXECUTOR_SUFFIX}", self.task_id).into(),
            framework_id: self.framework_id.cloned(),
            name: Some(self.job.template.name.clone()),
            command: Some(self.command(vec![Variable::new("HAGGLE_JOB", self.job.name.as_str())])),
            container: self.job.template.container.as_deref().cloned(),
            resources: slices.resources(self.offer),
            data: None,
        }
    }

    /// The task itself. With an `executor`, the task runs in that, and has no command of its own.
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
        if let Some(check) = &template.health {
            task.health_check = Some(Box::new(self.health_check(check, ports, &variables)));
        }
        if let Some(grace) = template.kill_grace {
            let nanoseconds = grace.as_nanos().try_into().unwrap_or(i64::MAX);
            task.kill_policy =
                Some(KillPolicy { grace_period: Some(DurationInfo { nanoseconds }) });
        }
        if let Some(executor) = executor {
            // A task without a command has no environment, so it gets the variables as labels.
            let label = |variable: Variable| Label { key: variable.name, value: variable.value };
            task.labels.get_or_insert_default().labels.extend(variables.into_iter().map(label));
            task.executor = Some(Box::new(executor.clone()));
        } else {
            task.command = Some(self.command(variables));
            task.container.clone_from(&template.container);
        }
        task
    }

    /// The job's health check, for a task that has these `ports` and `variables`.
    fn health_check(
        &self,
        check: &HealthCheck,
        ports: &[u64],
        variables: &[Variable],
    ) -> proto::HealthCheck {
        let mut result = proto::HealthCheck {
            // Mesos would wait 15 s. The grace period does that job without holding up a quick task.
            delay_seconds: Some(0.0),
            interval_seconds: Some(check.interval.as_secs_f64()),
            timeout_seconds: Some(check.timeout.as_secs_f64()),
            grace_period_seconds: Some(check.grace.as_secs_f64()),
            consecutive_failures: Some(check.max_failures),
            ..proto::HealthCheck::default()
        };
        let port_at = |index: usize| ports.get(index).map_or(0, |&port| port as u32);
        match &check.probe {
            Probe::Http { path, port } => {
                result.set_type(Type::Http);
                result.http = Some(HttpCheckInfo { port: port_at(*port), path: Some(path.into()) });
            }
            Probe::Tcp { port } => {
                result.set_type(Type::Tcp);
                result.tcp = Some(TcpCheckInfo { port: port_at(*port) });
            }
            Probe::Command(line) => {
                result.set_type(Type::Command);
                // A check is a child of the executor, so it has the task's environment only if it is given it.
                let environment = self.command(variables.to_vec()).environment;
                result.command = Some(CommandInfo {
                    value: Some(line.into()),
                    environment,
                    ..CommandInfo::default()
                });
            }
        }
        result
    }

    /// The environment variables that haggle gives every task.
    fn variables(&self, slices: &Verified, ports: &[u64]) -> Vec<Variable> {
        let mut variables = vec![
            Variable::new("HAGGLE_JOB", self.job.name.as_str()),
            Variable::new("HAGGLE_INSTANCE", format_text!("{}", self.instance)),
            Variable::new("HAGGLE_TASK_ID", &self.task_id),
            Variable::new("HAGGLE_HOSTNAME", &self.offer.agent().hostname),
            Variable::new("HAGGLE_CPUS", format_text!("{}", slices.usage().cpus)),
        ];
        variables.reserve(ports.len());
        for (index, port) in ports.iter().enumerate() {
            variables.push(Variable::new(format_text!("PORT{index}"), format_text!("{port}")));
        }
        variables
    }

    /// The job's command, with haggle's `variables` in place of any of its own of the same names.
    fn command(&self, mut variables: Vec<Variable>) -> CommandInfo {
        let mut command = self.job.template.command.clone();
        let environment = &mut command.environment.get_or_insert_default().variables;
        environment.retain(|own| variables.iter().all(|variable| variable.name != own.name));
        variables.splice(..0, environment.drain(..));
        *environment = variables;
        if let Some(handler) = self.handler {
            let launch = LaunchContext {
                framework_id: self.framework_id,
                task_id: &self.task_id,
                master_url: self.master_url,
            };
            handler.complete_command(&mut command, &launch);
        }
        command
    }
}
