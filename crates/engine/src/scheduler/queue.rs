//! Indexes over the jobs, so that no event costs a pass over all of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{JobId, JobKind, JobSpec, Timestamp};

#[derive(Default)]
pub(super) struct Queue {
    /// The jobs that rounds see, by descending priority and then by arrival.
    order: BTreeSet<(Rank, JobId)>,
    /// How many jobs want offers in each role, or in any.
    appetite: HashMap<Option<Arc<str>>, usize>,
    timers: BTreeSet<(Timestamp, JobId)>,
    unfinished_drivers: usize,
    finished_drivers: BTreeSet<(Timestamp, JobId)>,
}

/// Where a job stands in each of the indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct IndexKeys {
    pub(super) queued: bool,
    /// It has an instance waiting, and is under its caps.
    pub(super) wants_offers: bool,
    /// When a back-off or an avoidance ends.
    pub(super) next_change: Option<Timestamp>,
    /// That, or when a task is to be checked on.
    pub(super) timer: Option<Timestamp>,
    pub(super) unfinished: bool,
    pub(super) finished: Option<Timestamp>,
}

/// A priority as an integer that sorts the highest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u64);

impl Rank {
    fn of(job: &JobSpec) -> Self {
        // Adding zero makes -0 equal to 0.
        let bits = (job.priority + 0.0).to_bits();
        Self(if job.priority < 0.0 { bits } else { !bits & (u64::MAX >> 1) })
    }
}

impl Queue {
    pub(super) fn update(&mut self, id: JobId, job: &JobSpec, old: IndexKeys, new: IndexKeys) {
        let rank = |index_keys: IndexKeys| index_keys.queued.then(|| Rank::of(job));
        reindex(&mut self.order, id, rank(old), rank(new));
        reindex(&mut self.timers, id, old.timer, new.timer);
        if old.wants_offers != new.wants_offers {
            recount(
                self.appetite.entry(job.placement.role.clone()).or_default(),
                old.wants_offers,
                new.wants_offers,
            );
        }
        if job.placement.kind == JobKind::SparkDriver {
            recount(&mut self.unfinished_drivers, old.unfinished, new.unfinished);
            reindex(&mut self.finished_drivers, id, old.finished, new.finished);
        }
    }

    pub(super) fn in_order(&self) -> impl Iterator<Item = JobId> {
        self.order.iter().map(|record| record.1)
    }

    pub(super) fn wants(&self, role: &str) -> bool {
        self.appetite
            .iter()
            .any(|(wanted, &jobs)| jobs > 0 && wanted.as_deref().is_none_or(|it| it == role))
    }

    /// The roles that waiting jobs insist on.
    pub(super) fn wanted_roles(&self) -> impl Iterator<Item = &str> {
        self.appetite.iter().filter(|(_, jobs)| **jobs > 0).filter_map(|(role, _)| role.as_deref())
    }

    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.timers.first().map(|timer| timer.0)
    }

    pub(super) fn due(&self, now: Timestamp) -> impl Iterator<Item = JobId> {
        self.timers.iter().take_while(move |timer| timer.0 <= now).map(|timer| timer.1)
    }

    pub(super) fn unfinished_drivers(&self) -> usize {
        self.unfinished_drivers
    }

    /// The finished drivers beyond the latest `retained`.
    pub(super) fn surplus_drivers(&self, retained: usize) -> impl Iterator<Item = JobId> {
        let surplus = self.finished_drivers.len().saturating_sub(retained);
        self.finished_drivers.iter().take(surplus).map(|driver| driver.1)
    }
}

fn reindex<K: Ord>(index: &mut BTreeSet<(K, JobId)>, id: JobId, old: Option<K>, new: Option<K>) {
    if old != new {
        old.into_iter().for_each(|key| _ = index.remove(&(key, id)));
        index.extend(new.map(|key| (key, id)));
    }
}

fn recount(count: &mut usize, old: bool, new: bool) {
    *count = (*count + usize::from(new)).saturating_sub(usize::from(old));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{JobName, PlacementSpec, TaskTemplate};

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
