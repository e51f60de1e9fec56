//! The results of one simulation. They serialize as `simulate --json` prints them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::PolicyUsage;
use haggle_mesos::Text;
use haggle_model::policy::Stage;
use haggle_model::{JobName, Quantities, QueueName, ReasonCount};
use serde::Serialize;

/// Fractions of the cluster, from 0 to 1, by the name of a scalar resource.
pub(crate) type Fractions = BTreeMap<String, f64>;

/// What would happen to a workload under one config and one seed.
#[derive(Debug, Serialize)]
pub struct Forecast {
    /// The seed of the master's shuffles.
    pub seed: u64,
    /// How many tasks started. Each restart counts.
    pub tasks_started: usize,
    /// How many instances were still waiting when nothing more could change.
    pub tasks_waiting: u64,
    /// How many instances were in jobs that were refused at submission.
    pub tasks_refused: u64,
    /// The time from the first submission until the last task started or ended.
    pub makespan_seconds: f64,
    /// The waits of the tasks that started.
    pub wait_seconds: Waits,
    /// What was in use, on average over the makespan.
    pub utilization: Fractions,
    /// The most that was in use at once.
    pub peak_utilization: Fractions,
    /// What was free though waiting tasks needed it, on average over the makespan.
    pub stranded: Fractions,
    /// What was free at the end though waiting tasks needed it.
    pub stranded_at_end: Fractions,
    /// How many tasks were killed to make room for others.
    pub preemptions: u64,
    /// What each queue got, by its name.
    pub queues: BTreeMap<QueueName, QueueResult>,
    /// How many offers the master made.
    pub offers: u64,
    /// How many of those were declined whole.
    pub declines: u64,
    /// The policies' distinct faults, counted in each round.
    pub faults: u64,
    /// The fuel that the policies used.
    pub fuel: u64,
    /// What each policy that ran has cost.
    pub policies: Vec<PolicyCost>,
    /// The jobs that had instances left which never started, in their order of arrival.
    pub never_ran: Vec<NeverRan>,
    /// The makespan in equal periods.
    pub timeline: Vec<Period>,
    /// What the reader should know about this run.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The tasks that started, in that order.
    #[serde(skip)]
    pub tasks: Vec<TaskRecord>,
    /// Where the real time went.
    #[serde(skip)]
    pub timing: Timing,
}

/// What one queue got. Its use is that of its tasks, without their executors.
#[derive(Debug, Serialize)]
pub struct QueueResult {
    /// How many of its tasks started.
    pub tasks_started: usize,
    /// How many of its instances were still waiting when nothing more could change.
    pub tasks_waiting: u64,
    /// How many of its tasks were killed to make room for others.
    pub preemptions: u64,
    /// The waits of its tasks that started.
    pub wait_seconds: Waits,
    /// What it used, on average over the makespan.
    pub used: Quantities,
    /// The most that it used of each resource at once.
    pub peak_used: Quantities,
    /// What it used when nothing more could change.
    pub used_at_end: Quantities,
    /// The dominant share of the cluster that [`Self::used`] is.
    pub share: f64,
    /// The dominant share of the cluster that [`Self::used_at_end`] is.
    pub share_at_end: f64,
}

/// What really happened while a recording was made.
#[derive(Clone, Debug, Serialize)]
pub struct Recorded {
    /// How many tasks ran.
    pub tasks_started: usize,
    /// The time from the first job until the last task started or ended.
    pub makespan_seconds: f64,
    /// The waits of the tasks that started.
    pub wait_seconds: Waits,
}

/// How long tasks waited, in seconds, from when their instances were ready until they were running. With no
/// tasks, each figure is 0.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Waits {
    pub(crate) mean: f64,
    pub(crate) p50: f64,
    pub(crate) p95: f64,
    pub(crate) max: f64,
    /// Each percentile from the 0th to the 100th.
    #[serde(skip)]
    pub(crate) percentiles: Vec<f64>,
}

/// One task that started. Times are in seconds since the workload's start.
#[derive(Clone, Debug, Serialize)]
pub struct TaskRecord {
    /// The name of the task's job.
    pub job: JobName,
    /// The queue of that job.
    pub queue: QueueName,
    /// The agent that the task ran on.
    pub hostname: Text,
    /// When the task was running.
    pub start: f64,
    /// When the task ended, if it did.
    pub end: Option<f64>,
    /// How the task ended, or `preempted`, or `running`.
    pub outcome: &'static str,
    /// For how long the task waited. `None` if it was already running when the recording began.
    pub wait: Option<f64>,
    /// The task's scalar resources, without those of its executor.
    pub resources: Quantities,
}

/// Instances of one job that never started.
#[derive(Clone, Debug, Serialize)]
pub struct NeverRan {
    /// The job's name.
    pub job: JobName,
    /// How many instances never started.
    pub tasks: u32,
    /// The main cause, in words.
    pub message: String,
    /// For a job that still waits, what keeps it off each agent.
    pub why: Vec<ReasonCount>,
}

/// The averages over one period of a timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Period {
    /// When the period starts, in seconds since the workload's start.
    pub(crate) start: f64,
    pub(crate) end: f64,
    pub(crate) tasks_waiting: f64,
    pub(crate) tasks_running: f64,
    pub(crate) utilization: Fractions,
}

/// What one policy has cost in one stage.
#[derive(Clone, Debug, Serialize)]
pub struct PolicyCost {
    pub(crate) stage: Stage,
    pub(crate) name: Arc<str>,
    pub(crate) fuel: u64,
    pub(crate) faults: u64,
    pub(crate) last_fault: Option<Arc<str>>,
}

/// What each policy has cost so far.
#[derive(Clone, Default)]
pub(crate) struct PolicyCosts(BTreeMap<(Stage, Arc<str>), PolicyCost>);

/// Where the real time of one run has gone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// From the offers of each round to its calls.
    pub rounds: Duration,
    /// The scheduler's work on status updates and timers, outside any round.
    pub between_rounds: Duration,
    /// The whole run, with the above.
    pub total: Duration,
}

impl TaskRecord {
    /// The [`Self::outcome`] of a task that was killed to make room for another.
    pub(crate) const PREEMPTED: &'static str = "preempted";
}

impl Waits {
    pub(crate) fn of(mut waits: Vec<Duration>) -> Self {
        if waits.is_empty() {
            return Self::default();
        }
        waits.sort_unstable();
        // The least wait that at least so many per cent of the tasks did not exceed.
        let percentile = |percent: usize| {
            let rank = (percent * waits.len()).div_ceil(100);
            waits.get(rank.saturating_sub(1)).map_or(0.0, |wait| seconds(wait.as_millis() as u64))
        };
        let sum: u128 = waits.iter().map(Duration::as_millis).sum();
        Self {
            mean: (sum as f64 / waits.len() as f64).round() / 1000.0,
            p50: percentile(50),
            p95: percentile(95),
            max: percentile(100),
            percentiles: (0..=100).map(percentile).collect(),
        }
    }
}

impl PolicyCosts {
    /// Adds what the policies have used in one round.
    pub(crate) fn add(&mut self, round: &[PolicyUsage]) {
        for usage in round {
            let (stage, name) = (usage.stage, usage.policy.name.clone());
            let cost = self.0.entry((stage, name.clone())).or_insert(PolicyCost {
                stage,
                name,
                fuel: 0,
                faults: 0,
                last_fault: None,
            });
            cost.fuel = cost.fuel.saturating_add(usage.fuel);
            cost.faults += usage.faults.len() as u64;
            if let Some(fault) = usage.faults.last() {
                cost.last_fault = Some(fault.text.clone());
            }
        }
    }

    pub(crate) fn into_vec(self) -> Vec<PolicyCost> {
        self.0.into_values().collect()
    }
}

/// `number` to six decimals, so that the JSON shows no noise from adding up.
pub(crate) fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

pub(crate) fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}
