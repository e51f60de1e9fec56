//! How a kind of job can have limits and conventions of its own, without the scheduler knowing them.

use std::fmt::Debug;

use haggle_mesos::Text;
use haggle_mesos::proto::{CommandInfo, FrameworkId};

use crate::job::{JobKind, JobName};

/// The limits and conventions of one kind of job, such as Spark's drivers.
pub trait JobHandler: Debug + Send + Sync {
    /// The kind of job that this handler is for.
    fn kind(&self) -> JobKind;

    /// Checks that one more job may be submitted while `unfinished` jobs of this kind have not
    /// ended. The error is a message for the submitter.
    fn check_submission(&self, unfinished: usize) -> Result<(), String>;

    /// Checks that a job's number of instances may be changed. The error is a message for the user.
    fn check_scaling(&self, name: &JobName) -> Result<(), String>;

    /// How many finished jobs of this kind stay on record. The oldest beyond that are deleted.
    fn max_finished(&self) -> usize;

    /// The id of an attempt's task, or `None` for the usual one. `safe_name` is the job's name with
    /// only the characters that a task id can have.
    fn task_id(&self, safe_name: &str, instance: u32, attempt: u32) -> Option<Text>;

    /// Adds to a task's command whatever is known only when the task is launched.
    fn complete_command(&self, command: &mut CommandInfo, launch: &LaunchContext<'_>);
}

/// What is known of a task only when it is launched.
#[derive(Clone, Copy, Debug)]
pub struct LaunchContext<'a> {
    /// The id of haggle's framework.
    pub framework_id: Option<&'a FrameworkId>,
    /// The task's id.
    pub task_id: &'a str,
    /// The master's URL, for a task that starts a framework of its own, such as `mesos://leader:5050`.
    pub master_url: &'a str,
}
