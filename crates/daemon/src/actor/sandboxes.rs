//! Finding the sandbox that has a task's output.

use haggle_engine::{Attempt, Instance, JobError, JobRecord, Scheduler};
use haggle_model::AttemptState;
use haggle_util::RequestError;

use super::user_commands::job_error;

/// An attempt, and where its agent serves its files.
pub struct Sandbox {
    /// The number of the attempt's instance.
    pub instance: u32,
    /// The attempt.
    pub attempt: Attempt,
    /// The sandbox's path in the agent's files API.
    pub path: String,
}

/// The sandbox of one of a job's attempts. See [`LogQuery`](haggle_api::LogQuery) for the defaults.
pub(super) fn find(
    scheduler: &Scheduler,
    record: &JobRecord,
    instance: Option<u32>,
    attempt: Option<u32>,
) -> Result<Sandbox, RequestError> {
    let name = &record.desired.job.name;
    let number = instance.or_else(|| first_of_interest(record)).ok_or_else(|| {
        RequestError::Missing(format!("job `{name}` has had no task yet, so it has no output"))
    })?;
    let mut attempts = record.instance(number).into_iter().flat_map(started).rev();
    let found = attempts.find(|own| attempt.is_none_or(|wanted| own.number == wanted));
    let Some(found) = found else {
        let instances = record.desired.job.instances;
        if attempt.is_none() && number >= instances {
            return Err(job_error(JobError::NoInstance { job: name.clone(), number, instances }));
        }
        return Err(RequestError::Missing(match attempt {
            Some(attempt) => {
                format!("instance {number} of job `{name}` has no attempt {attempt} on record")
            }
            None => format!("instance {number} of job `{name}` has had no task yet"),
        }));
    };
    let framework = scheduler.meta().id.map(|id| id.to_string()).unwrap_or_default();
    Ok(Sandbox {
        instance: number,
        path: format!("/frameworks/{framework}/executors/{}/runs/latest", found.executor_id()),
        attempt: found.clone(),
    })
}

/// The first instance whose last attempt to end has failed, or else the first that has had a task.
fn first_of_interest(record: &JobRecord) -> Option<u32> {
    let has_failed = |instance: &Instance| {
        started(instance)
            .rfind(|attempt| attempt.state.has_ended())
            .is_some_and(Attempt::has_failed)
    };
    let instances = || record.instances.iter();
    let position = instances()
        .position(has_failed)
        .or_else(|| instances().position(|instance| started(instance).next().is_some()));
    position.map(|position| position as u32)
}

/// An instance's attempts, without those that never reached an agent.
fn started(instance: &Instance) -> impl DoubleEndedIterator<Item = &Attempt> {
    instance.attempts.iter().filter(|attempt| attempt.state != AttemptState::Dropped)
}
