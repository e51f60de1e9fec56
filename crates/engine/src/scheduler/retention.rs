//! Deleting the jobs that ended long ago.

use std::time::Duration;

use haggle_model::{JobId, JobKind, Timestamp, earliest};

use super::Scheduler;

/// For how long a job stays after it has ended, however many others end. That gives whoever waits for it the time
/// to see how it ended.
const MIN_AGE: Duration = Duration::from_secs(60);
/// The most jobs that are deleted at once, so that turning retention on does not make one huge commit.
const MAX_DELETIONS: usize = 1000;

/// Which of the jobs from files stay on record after they have ended. By default, all do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// How many of them stay, of those that ended last.
    pub count: Option<usize>,
    /// For how long each stays.
    pub age: Option<Duration>,
}

impl Scheduler {
    /// Deletes the jobs that have ended and are not to stay on record. A job that has a volume always stays, for an
    /// operator to delete.
    pub(super) fn delete_old_jobs(&mut self, now: Timestamp) {
        let mut old = Vec::new();
        for handler in &self.config.handlers {
            let finished = self.jobs.finished(handler.kind());
            let surplus =
                finished.iter().take(finished.len().saturating_sub(handler.max_finished()));
            old.extend(surplus.map(|&(_, id)| id).filter(|&id| !self.has_any_volume(id)));
        }
        self.next_deletion = self.find_expired_jobs(now, &mut old);
        for id in old {
            self.delete_by_id(id);
        }
    }

    /// Adds to `expired` the jobs from files whose time is up, and returns when that of the next one will be.
    fn find_expired_jobs(&self, now: Timestamp, expired: &mut Vec<JobId>) -> Option<Timestamp> {
        let Retention { count, age } = self.config.retention;
        let finished = self.jobs.finished(JobKind::Job);
        let surplus = count.map_or(0, |count| finished.len().saturating_sub(count));
        for (position, &(ended, id)) in finished.iter().enumerate() {
            let by_count = (position < surplus).then_some(ended + MIN_AGE);
            let expiry = earliest(by_count, age.map(|age| ended + age))?;
            if expiry > now || expired.len() >= MAX_DELETIONS {
                return Some(expiry);
            }
            if !self.has_any_volume(id) {
                expired.push(id);
            }
        }
        None
    }

    fn has_any_volume(&self, job: JobId) -> bool {
        self.reservations.has_volumes(job)
            || self.reservations.inherited_volumes(job).next().is_some()
    }
}
