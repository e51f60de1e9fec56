//! What each queue got in a run, worked out from the records of its tasks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use haggle_model::{Amounts, Quantities, QueueName, Queues};
use haggle_resources::Scalar;

use crate::forecast::{QueueResult, TaskRecord, Waits, rounded};

/// What a run has come to, as far as the queues are concerned.
pub(super) struct Outcome<'a> {
    pub(super) tasks: &'a [TaskRecord],
    /// How many instances of each queue still wait.
    pub(super) waiting: BTreeMap<&'a QueueName, u64>,
    /// How many tasks of each queue have been preempted, including any that had not started.
    pub(super) preemptions: &'a BTreeMap<QueueName, u64>,
    /// The makespan, in seconds since the workload's start.
    pub(super) makespan: Range<f64>,
    /// The sum of the agents' totals.
    pub(super) capacity: Amounts,
}

impl Outcome<'_> {
    /// The result of each of `queues`.
    pub(super) fn by_queue(&self, queues: &Queues) -> BTreeMap<QueueName, QueueResult> {
        let mut tasks = BTreeMap::<&QueueName, Vec<&TaskRecord>>::new();
        for task in self.tasks {
            tasks.entry(&task.queue).or_default().push(task);
        }
        let result = |name| self.result(name, tasks.get(name).map_or(&[], Vec::as_slice));
        queues.iter().map(|(name, _)| (name.clone(), result(name))).collect()
    }

    fn result(&self, name: &QueueName, tasks: &[&TaskRecord]) -> QueueResult {
        let waits = tasks
            .iter()
            .filter_map(|task| Some(Duration::from_millis((task.wait? * 1000.0).round() as u64)));
        let mean = self.mean_use(tasks);
        let (peak, at_end) = peak_and_final_use(tasks);
        QueueResult {
            tasks_started: tasks.len(),
            tasks_waiting: self.waiting.get(name).copied().unwrap_or(0),
            preemptions: self.preemptions.get(name).copied().unwrap_or(0),
            wait_seconds: Waits::of(waits.collect()),
            used: mean.to_listed_quantities(),
            peak_used: Amounts::from(&peak).to_listed_quantities(),
            used_at_end: at_end.to_listed_quantities(),
            share: rounded(mean.share_of(&self.capacity)),
            share_at_end: rounded(at_end.share_of(&self.capacity)),
        }
    }

    /// What `tasks` used on average over the makespan. If that is no time at all, it is what they used then.
    fn mean_use(&self, tasks: &[&TaskRecord]) -> Amounts {
        let Range { start, end } = self.makespan;
        let mut thousandths = BTreeMap::<&str, f64>::new();
        for task in tasks {
            let run_time = task.end.unwrap_or(end) - task.start.max(start);
            let weight = if end > start { run_time.max(0.0) / (end - start) } else { 1.0 };
            for (name, amount) in &task.resources {
                *thousandths.entry(name).or_default() += weight * amount.get() as f64;
            }
        }
        thousandths.into_iter().map(|(name, sum)| (name, Scalar::new(sum.round() as u64))).collect()
    }
}

/// The most of each resource that `tasks` used at once, and what those use that never ended.
fn peak_and_final_use(tasks: &[&TaskRecord]) -> (Quantities, Amounts) {
    let starts = tasks.iter().map(|task| (task.start, true, task));
    let ends = tasks.iter().filter_map(|task| Some((task.end?, false, task)));
    // A task that ends as it starts uses nothing, and at one time the ends come before the starts.
    let mut events: Vec<_> =
        starts.chain(ends).filter(|(_, _, task)| task.end != Some(task.start)).collect();
    events.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));

    let mut peak = Quantities::new();
    let mut used = Amounts::default();
    for (_, is_start, task) in events {
        let amounts = Amounts::from(&task.resources);
        if is_start {
            used += &amounts;
            for (name, _) in amounts.iter() {
                let most = peak.entry(name.to_owned()).or_default();
                *most = used.get(name).max(*most);
            }
        } else {
            used -= &amounts;
        }
    }
    (peak, used)
}
