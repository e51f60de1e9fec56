//! Saying in one sentence what is wrong with a job.

use std::time::Duration;

use haggle_model::text::count;
use haggle_model::{JobState, Timestamp};

use super::{Instance, JobRecord, Stop};

/// After how many failures in a row an instance is said to keep failing.
const FAILURES_IN_A_LOOP: usize = 2;
/// For how long after its last failure that is said of an instance that runs again.
const FAILURE_MEMORY: Duration = Duration::from_secs(120);

impl JobRecord {
    /// The worst thing that is wrong with the job, if anything is. Waiting for an offer does not count.
    pub fn problem(&self, now: Timestamp) -> Option<String> {
        match self.desired.stop {
            Some(Stop::DeadlinePassed) if self.state(now) != JobState::Finished => {
                return Some("it did not end by its deadline".to_owned());
            }
            Some(_) => return None,
            None => {}
        }
        if let Some(failure) = self.wanted_instances().find_map(describe_final_failure) {
            return Some(failure);
        }
        if let Some(cause) =
            self.desired.rollout.as_ref().and_then(|rollout| rollout.cause.as_ref())
        {
            let version = self.desired.job.version;
            return Some(format!("the rollout of version {version} has stopped: {cause}"));
        }
        let tasks = self.task_counts();
        if tasks.unreachable > 0 {
            return Some(format!("it has {}", count(tasks.unreachable, "unreachable task")));
        }
        let crash_loop = self.wanted_instances().find_map(|own| describe_crash_loop(own, now));
        if crash_loop.is_some() {
            return crash_loop;
        }
        (tasks.unhealthy > 0)
            .then(|| format!("it has {}", count(tasks.unhealthy, "unhealthy task")))
    }
}

/// How an instance has failed, if it has and is not to run again.
fn describe_final_failure((number, instance): (u32, &Instance)) -> Option<String> {
    let attempt =
        instance.attempts.last().filter(|last| last.has_failed() && instance.due.is_none())?;
    let end = attempt.describe_end();
    Some(match instance.failures {
        0 | 1 => format!("instance {number} {end}"),
        failures => {
            format!("instance {number} {end}, and has no retry left after {failures} failures")
        }
    })
}

/// How an instance last failed, if it keeps failing.
fn describe_crash_loop((number, instance): (u32, &Instance), now: Timestamp) -> Option<String> {
    let ended = instance.attempts.iter().rev().skip_while(|attempt| !attempt.state.has_ended());
    let failures: Vec<_> = ended
        .take_while(|attempt| attempt.has_failed() && attempt.version == instance.version)
        .collect();
    let last = failures.first().filter(|_| failures.len() >= FAILURES_IN_A_LOOP)?;
    let is_current = instance.due.is_some() || now.since(last.since) < FAILURE_MEMORY;
    is_current.then(|| format!("instance {number} keeps failing: it last {}", last.describe_end()))
}
