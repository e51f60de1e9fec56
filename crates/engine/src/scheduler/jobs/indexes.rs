//! Indexes over the jobs, so that no event costs a pass over all of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use haggle_model::{JobId, JobKind, JobSpec, Timestamp, impossible};

/// The order in which jobs are placed, their timers, and counts of them by role and by kind.
#[derive(Default)]
pub(super) struct JobIndexes {
    /// The jobs that rounds see, by descending priority and then by arrival.
    order: BTreeSet<(Rank, JobId)>,
    /// How many jobs want offers in each role. The key `None` counts those that take any role.
    wanting_offers: HashMap<Option<Arc<str>>, usize>,
    /// The jobs that have a timer, by when it is due.
    timers: BTreeSet<(Timestamp, JobId)>,
    /// The jobs that have not ended.
    unfinished_jobs: BTreeSet<JobId>,
    /// How many jobs of each kind have not ended.
    unfinished: HashMap<JobKind, usize>,
    /// The jobs of each kind that have ended, by when they did.
    finished: HashMap<JobKind, BTreeSet<(Timestamp, JobId)>>,
}

/// What each of the indexes knows of one job. The default keys put the job in no index.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct IndexKeys {
    /// The job's place among those that rounds are shown, if it is one of them.
    pub(super) rank: Option<Rank>,
    /// Whether the job has an instance waiting, and is under its caps.
    pub(super) wants_offers: bool,
    /// The role that the waiting instances must run in, if there is one.
    pub(super) role: Option<Arc<str>>,
    /// The number of the version that the next round places.
    pub(super) version: u32,
    /// When a back-off ends, or the job stops avoiding an agent.
    pub(super) next_change: Option<Timestamp>,
    /// When the job next needs attention: at `next_change`, at its deadline, for its rollout, or when a
    /// task is to be reconciled or killed.
    pub(super) timer: Option<Timestamp>,
    /// Whether the job has not ended.
    pub(super) unfinished: bool,
    /// When the job ended, if it has.
    pub(super) finished: Option<Timestamp>,
}

/// A priority as an integer that sorts the highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u64);

impl Rank {
    pub(super) fn of(job: &JobSpec) -> Self {
        // Adding zero makes -0 equal to 0.
        let bits = (job.priority + 0.0).to_bits();
        // A float's bits grow with its magnitude. A negative priority has the top bit set, so it
        // sorts after the others, whose order is reversed.
        Self(if job.priority < 0.0 { bits } else { !bits & (u64::MAX >> 1) })
    }
}

impl JobIndexes {
    /// Moves a job from where its `old` keys put it in the indexes to where its `new` ones do.
    pub(super) fn update(&mut self, id: JobId, kind: JobKind, old: &IndexKeys, new: &IndexKeys) {
        reindex(&mut self.order, id, old.rank, new.rank);
        reindex(&mut self.timers, id, old.timer, new.timer);
        if old.wants_offers {
            count_in_or_out(self.wanting_offers.entry(old.role.clone()).or_default(), false);
        }
        if new.wants_offers {
            count_in_or_out(self.wanting_offers.entry(new.role.clone()).or_default(), true);
        }
        if old.unfinished != new.unfinished {
            if new.unfinished {
                self.unfinished_jobs.insert(id);
            } else {
                self.unfinished_jobs.remove(&id);
            }
            count_in_or_out(self.unfinished.entry(kind).or_default(), new.unfinished);
        }
        if old.finished != new.finished {
            reindex(self.finished.entry(kind).or_default(), id, old.finished, new.finished);
        }
    }

    /// The jobs that rounds see, in the order in which they are placed.
    pub(super) fn in_order(&self) -> impl Iterator<Item = JobId> {
        self.order.iter().map(|&(_, id)| id)
    }

    /// Whether some job wants offers for `role`.
    pub(super) fn wants(&self, role: &str) -> bool {
        self.wanted().any(|wanted| wanted.is_none_or(|wanted| wanted == role))
    }

    /// The roles that waiting jobs insist on.
    pub(super) fn required_roles(&self) -> impl Iterator<Item = &str> {
        self.wanted().flatten()
    }

    /// When the first timer is due.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(due, _)| due)
    }

    /// The jobs whose timers are due.
    pub(super) fn due(&self, now: Timestamp) -> impl Iterator<Item = JobId> {
        self.timers.iter().take_while(move |&&(due, _)| due <= now).map(|&(_, id)| id)
    }

    pub(super) fn unfinished_jobs(&self) -> impl Iterator<Item = JobId> {
        self.unfinished_jobs.iter().copied()
    }

    pub(super) fn unfinished(&self, kind: JobKind) -> usize {
        self.unfinished.get(&kind).copied().unwrap_or_default()
    }

    /// The jobs of one kind that have ended, each after the time when it did, the earliest first.
    pub(super) fn finished(&self, kind: JobKind) -> &BTreeSet<(Timestamp, JobId)> {
        static NONE: BTreeSet<(Timestamp, JobId)> = BTreeSet::new();
        self.finished.get(&kind).unwrap_or(&NONE)
    }

    /// The roles that jobs want offers for. `None` is any role.
    fn wanted(&self) -> impl Iterator<Item = Option<&str>> {
        let wanted = self.wanting_offers.iter().filter(|&(_, &jobs)| jobs > 0);
        wanted.map(|(role, _)| role.as_deref())
    }
}

/// Moves a job in `index` from its `old` key to its `new` one. Without a key, it is not in the
/// index.
fn reindex<K: Ord>(index: &mut BTreeSet<(K, JobId)>, id: JobId, old: Option<K>, new: Option<K>) {
    if old == new {
        return;
    }
    if let Some(key) = old {
        index.remove(&(key, id));
    }
    if let Some(key) = new {
        index.insert((key, id));
    }
}

/// Adds a job to `count` if it `is_counted` from now on, and otherwise takes it off.
fn count_in_or_out(count: &mut usize, is_counted: bool) {
    if is_counted {
        *count += 1;
    } else if *count > 0 {
        *count -= 1;
    } else {
        impossible!("a job is taken off a count that it was never in");
    }
}

#[cfg(test)]
mod tests {
    use haggle_model::{JobName, PlacementSpec, TaskTemplate};

    use super::*;

    #[test]
    fn higher_priorities_rank_first() {
        let rank = |priority| {
            let name = JobName::try_from("j".to_owned()).unwrap();
            Rank::of(&JobSpec {
                priority,
                ..JobSpec::new(name, PlacementSpec::default(), TaskTemplate::default())
            })
        };
        assert!([1e9, 2.5, 1e-9, 0.0, -1e-9, -1.0, -1e9].map(rank).is_sorted_by(|a, b| a < b));
        assert!(rank(0.0) == rank(-0.0));
    }
}
