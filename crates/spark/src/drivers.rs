//! The limits and conventions that Spark's dispatcher has for drivers.

use haggle_mesos::proto::CommandInfo;
use haggle_mesos::proto::environment::Variable;
use haggle_mesos::{Text, format_text};
use haggle_model::{JobHandler, JobKind, JobName, LaunchContext};

/// Stands in a driver's command line for the master's URL, which is known only when the driver is
/// launched. No real command can hold this character. Stored jobs have it, so it cannot change.
pub(crate) const MASTER_PLACEHOLDER: &str = "\0";

/// The variable that holds the options of `spark-submit`'s own JVM.
const SUBMIT_OPTIONS: &str = "SPARK_SUBMIT_OPTS";

/// Makes the scheduler treat Spark drivers as Spark's dispatcher does.
#[derive(Clone, Copy, Debug)]
pub struct DriverHandler {
    /// The most drivers that may be unfinished: `spark.mesos.maxDrivers`.
    pub max_unfinished: usize,
    /// The most finished drivers that stay on record: `spark.mesos.retainedDrivers`.
    pub max_finished: usize,
}

impl JobHandler for DriverHandler {
    fn kind(&self) -> JobKind {
        JobKind::SparkDriver
    }

    fn check_submission(&self, unfinished: usize) -> Result<(), String> {
        if unfinished < self.max_unfinished {
            return Ok(());
        }
        Err(format!(
            "Already reached maximum submission size: {unfinished} drivers are unfinished (spark.mesos.maxDrivers)"
        ))
    }

    fn check_scaling(&self, name: &JobName) -> Result<(), String> {
        Err(format!("job `{name}` is a Spark driver, which cannot be scaled"))
    }

    fn max_finished(&self) -> usize {
        self.max_finished
    }

    fn task_id(&self, safe_name: &str, instance: u32, attempt: u32) -> Option<Text> {
        match (instance, attempt) {
            (0, 0) => Some(safe_name.into()),
            (0, retry) => Some(format_text!("{safe_name}-retry-{retry}")),
            _ => None,
        }
    }

    fn complete_command(&self, command: &mut CommandInfo, launch: &LaunchContext<'_>) {
        set_framework_id(&mut command.environment.get_or_insert_default().variables, launch);
        if let Some(line) = &mut command.value
            && let Some((before, after)) = line.split_once(MASTER_PLACEHOLDER)
        {
            // Quoting fails only on a NUL character, which no URL has.
            let master = shlex::try_quote(launch.master_url).unwrap_or_default();
            *line = [before, &master, after].concat().into();
        }
    }
}

/// Gives the driver's own framework an id that ends in the driver's task id, so that its executors
/// can be traced to it.
fn set_framework_id(environment: &mut Vec<Variable>, launch: &LaunchContext<'_>) {
    let submitted = environment.extract_if(.., |variable| variable.name == SUBMIT_OPTIONS).last();
    let submitted = submitted.and_then(|variable| variable.value).unwrap_or_default();
    let framework = launch.framework_id.map_or("", |id| &id.value);
    let options =
        format!("{submitted} -Dspark.mesos.driver.frameworkId={framework}-{}", launch.task_id);
    environment.push(Variable::new(SUBMIT_OPTIONS, options));
}
