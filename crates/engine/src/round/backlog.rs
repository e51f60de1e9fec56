//! Showing the waiting jobs and the queues to the `queue` and `preemption` policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_mesos::Text;
use haggle_model::policy::{JobHandle, QueueView, SharingView, WaitingJob};
use haggle_model::{AgentTotals, Amounts, Timestamp};

use super::equivalence_class::EquivalenceClasses;
use super::pending_job::JobProgress;
use super::queues::QueueAccounts;
use crate::runner::PolicyRunner;

/// The most resources that a policy is shown amounts of.
const MAX_RESOURCES: usize = 64;

/// The sum of the agents' totals, which is kept from round to round.
#[derive(Default)]
pub(super) struct CapacityCache {
    totals: Arc<AgentTotals>,
    sum: Amounts,
}

/// What the queues' shares are measured against.
pub(super) struct Capacity {
    amounts: Amounts,
    /// The resources that policies are shown.
    resources: Vec<Text>,
}

/// Some waiting jobs, as a policy is shown them.
pub(super) struct Backlog {
    pub(super) jobs: Vec<WaitingJob>,
    /// For each of `jobs`, its index among the round's jobs.
    pub(super) indexes: Vec<usize>,
    pub(super) sizes: Vec<Amounts>,
    /// How many tasks wait in each queue, by its index.
    pub(super) waiting: Vec<u32>,
}

impl CapacityCache {
    /// The capacity of the agents whose `totals` are known, and `of_others` for the rest.
    pub(super) fn capacity(
        &mut self,
        totals: &Arc<AgentTotals>,
        of_others: &Amounts,
        queues: &QueueAccounts<'_>,
    ) -> Capacity {
        if !Arc::ptr_eq(&self.totals, totals) {
            *self = Self { totals: totals.clone(), sum: totals.sum() };
        }
        let mut amounts = self.sum.clone();
        amounts += of_others;
        // Without totals, an agent that is full is known only by what runs there.
        let used: Amounts = queues.iter().map(|account| &account.used).sum();
        if self.sum.is_empty() {
            amounts += &used;
        }

        let mut configured = BTreeSet::from(["cpus", "mem"]);
        for spec in queues.iter().map(|account| account.spec) {
            configured.extend(spec.guarantee.iter().map(|(name, _)| name));
            configured.extend(spec.limit.keys().map(String::as_str));
        }
        let others = amounts.iter().map(|(name, _)| name).filter(|name| !configured.contains(name));
        let names = configured.iter().copied().chain(others).take(MAX_RESOURCES);
        let resources = names.map(Text::from).collect();
        Capacity { amounts, resources }
    }
}

impl Capacity {
    /// The cluster as a policy is shown it. `waiting` has how many tasks wait in each queue.
    pub(super) fn view<'a>(
        &'a self,
        now: Timestamp,
        queues: &'a QueueAccounts<'_>,
        waiting: &[u32],
        sizes: &'a [Amounts],
    ) -> SharingView<'a> {
        let queues = queues.iter().zip(waiting).map(|(account, &waiting)| QueueView {
            name: account.name,
            spec: account.spec,
            used: account.with_kept(),
            waiting,
        });
        SharingView {
            now,
            resources: &self.resources,
            capacity: &self.amounts,
            queues: queues.collect(),
            sizes,
        }
    }
}

impl Backlog {
    /// The jobs at `indexes`, without those that the policy of `runner` refuses.
    pub(super) fn new(
        runner: &mut PolicyRunner,
        queue_count: usize,
        classes: &mut EquivalenceClasses,
        jobs: &[JobProgress],
        indexes: &[usize],
    ) -> Self {
        let mut backlog = Self {
            jobs: Vec::with_capacity(indexes.len()),
            indexes: Vec::with_capacity(indexes.len()),
            sizes: Vec::new(),
            waiting: vec![0; queue_count],
        };
        // The jobs of a class share their handle, their row of sizes and their priority.
        let mut by_class: Vec<Option<Option<(JobHandle, u32, f64)>>> = vec![None; classes.len()];
        for (&index, progress) in
            indexes.iter().filter_map(|index| Some((index, jobs.get(*index)?)))
        {
            let pending = &progress.pending;
            let Some(known) = by_class.get_mut(progress.class) else { continue };
            let shown = known.get_or_insert_with(|| {
                let handle = runner.put_job(&pending.job, pending.waiting_since).ok()?.handle;
                let class = classes.of(progress)?;
                backlog.sizes.push(class.size(pending).clone());
                Some((handle, backlog.sizes.len() as u32 - 1, class.priority()))
            });
            let Some((job, size, priority)) = *shown else { continue };
            backlog.indexes.push(index);
            backlog.jobs.push(WaitingJob {
                job,
                queue: progress.queue as u32,
                priority,
                tasks: pending.waiting,
                size,
                since: pending.waiting_since.unwrap_or_default(),
            });
            if let Some(waiting) = backlog.waiting.get_mut(progress.queue) {
                *waiting = waiting.saturating_add(pending.waiting);
            }
        }
        backlog
    }
}
