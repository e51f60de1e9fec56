//! How full the cluster is, and how much waits, from moment to moment.

use std::collections::BTreeSet;

use foldhash::HashMap;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_model::{JobSpec, sum_scalars};
use haggle_sim::Machine;

use crate::forecast::{Fractions, Period, rounded, seconds};
use crate::workload::Workload;

/// Into how many periods a timeline divides the makespan.
const PERIODS: u64 = 200;

/// An amount in thousandths of each of [`Timeline::resources`], in that order.
type Amounts = Vec<u64>;

/// The present state of the cluster, and a sample of it at each change.
pub(super) struct Timeline {
    /// The names of the agents' scalar resources.
    resources: Vec<String>,
    agents: HashMap<AgentId, AgentAmounts>,
    /// What the agents in service have.
    total: Vec<u128>,
    /// What the agents in service have free.
    free: Vec<u128>,
    /// The waiting tasks, by the least that each needs.
    sizes: HashMap<Amounts, Size>,
    /// What the waiting tasks need, without those that are too large for every agent.
    demand: Vec<u128>,
    waiting: u64,
    samples: Vec<Sample>,
}

struct AgentAmounts {
    total: Amounts,
    /// What is free, while the agent is in service.
    free: Option<Amounts>,
}

/// The waiting tasks of one size.
struct Size {
    waiting: u64,
    fits_an_empty_agent: bool,
}

/// The cluster from one time until the next sample's.
#[derive(Clone, Default)]
struct Sample {
    time: u64,
    waiting: f64,
    running: f64,
    /// The fraction of each resource that is in use.
    used: Box<[f64]>,
    /// The fraction of each resource that is free though waiting tasks need it.
    stranded: Box<[f64]>,
}

/// What a timeline comes to.
pub(super) struct Summary {
    pub(super) utilization: Fractions,
    pub(super) peak_utilization: Fractions,
    pub(super) stranded: Fractions,
    pub(super) stranded_at_end: Fractions,
    pub(super) periods: Vec<Period>,
}

impl Timeline {
    /// The timeline of a run in which no agent is in service yet.
    pub(super) fn new(workload: &Workload) -> Self {
        let all_resources = workload.all_agents().flat_map(|agent| &agent.total);
        let scalars =
            all_resources.filter(|resource| resource.scalar.is_some() && is_regular(resource));
        let names: BTreeSet<&str> = scalars.map(|resource| resource.name.as_str()).collect();
        let mut timeline = Self {
            total: vec![0; names.len()],
            free: vec![0; names.len()],
            demand: vec![0; names.len()],
            resources: names.into_iter().map(str::to_owned).collect(),
            agents: HashMap::default(),
            sizes: HashMap::default(),
            waiting: 0,
            samples: Vec::new(),
        };
        for agent in workload.all_agents() {
            let amounts = AgentAmounts { total: timeline.amounts(&agent.total), free: None };
            timeline.agents.insert(agent.machine.id.clone(), amounts);
        }
        timeline
    }

    /// Notes that `after` instances of `job` wait, where `before` did.
    pub(super) fn change_waiting(&mut self, job: &JobSpec, before: u32, after: u32) {
        if before == after {
            return;
        }
        let needs = self.needs(job);
        let size = self.sizes.entry(needs.clone()).or_insert_with(|| Size {
            waiting: 0,
            fits_an_empty_agent: self.agents.values().any(|agent| covers(&agent.total, &needs)),
        });
        size.waiting = size.waiting + u64::from(after) - u64::from(before);
        self.waiting = self.waiting + u64::from(after) - u64::from(before);
        if size.fits_an_empty_agent {
            for (demand, need) in self.demand.iter_mut().zip(needs) {
                *demand = *demand + u128::from(need) * u128::from(after)
                    - u128::from(need) * u128::from(before);
            }
        }
    }

    /// Takes the `machines` that have changed, none of which may be on offer, and samples the cluster.
    pub(super) fn sample<'a>(
        &mut self,
        now: u64,
        machines: impl Iterator<Item = &'a Machine>,
        running: usize,
    ) {
        for machine in machines {
            let free = machine.is_in_service().then(|| self.amounts(machine.free.resources()));
            let Some(agent) = self.agents.get_mut(&machine.id) else { continue };
            if let Some(earlier) = &agent.free {
                subtract(&mut self.total, &agent.total);
                subtract(&mut self.free, earlier);
            }
            if let Some(free) = &free {
                add(&mut self.total, &agent.total);
                add(&mut self.free, free);
            }
            agent.free = free;
        }

        let fraction =
            |part: u128, total: u128| if total == 0 { 0.0 } else { part as f64 / total as f64 };
        let columns = || self.total.iter().zip(&self.free).zip(&self.demand);
        let sample = Sample {
            time: now,
            waiting: self.waiting as f64,
            running: running as f64,
            used: columns()
                .map(|((&total, &free), _)| fraction(total.saturating_sub(free), total))
                .collect(),
            stranded: columns()
                .map(|((&total, &free), &demand)| fraction(free.min(demand), total))
                .collect(),
        };
        if !self.samples.last().is_some_and(|last| last.has_same_figures(&sample)) {
            self.samples.push(sample);
        }
    }

    /// Whether one of `machines` has enough of each scalar resource free for some waiting task.
    pub(super) fn has_room_for_a_waiting_task<'a>(
        &self,
        mut machines: impl Iterator<Item = &'a Machine>,
    ) -> bool {
        let waiting: Vec<&Amounts> = self
            .sizes
            .iter()
            .filter(|(_, size)| size.waiting > 0)
            .map(|(needs, _)| needs)
            .collect();
        !waiting.is_empty()
            && machines.any(|machine| {
                // Some tasks can use revocable resources, so those count here.
                let free = self.sum(machine.free.resources().iter());
                machine.is_in_service() && waiting.iter().any(|needs| covers(&free, needs))
            })
    }

    /// Whether a task of the waiting `job` needs more of some scalar resource than any whole agent has.
    pub(super) fn is_too_large(&self, job: &JobSpec) -> bool {
        self.sizes.get(&self.needs(job)).is_some_and(|size| !size.fits_an_empty_agent)
    }

    /// Sums up the time from `start` to `end`.
    pub(super) fn summarize(&self, start: u64, end: u64) -> Summary {
        let mean = self.mean(start, end);
        let mut peak = vec![0.0_f64; self.resources.len()];
        for sample in self.samples_within(start, end.saturating_add(1)) {
            for (peak, &used) in peak.iter_mut().zip(&sample.used) {
                *peak = peak.max(used);
            }
        }
        let length = end - start;
        let count = PERIODS.min(length);
        let boundary = |number: u64| {
            start + (u128::from(length) * u128::from(number) / u128::from(count)) as u64
        };
        let mut periods = Vec::new();
        for number in 0..count {
            let (from, to) = (boundary(number), boundary(number + 1));
            let mean = self.mean(from, to);
            periods.push(Period {
                start: seconds(from),
                end: seconds(to),
                tasks_waiting: rounded(mean.waiting),
                tasks_running: rounded(mean.running),
                utilization: self.named(&mean.used),
            });
        }
        Summary {
            utilization: self.named(&mean.used),
            peak_utilization: self.named(&peak),
            stranded: self.named(&mean.stranded),
            stranded_at_end: self.named(self.samples.last().map_or(&[], |last| &last.stranded)),
            periods,
        }
    }

    /// The average over the time from `start` to `end`, or over one millisecond if those are equal.
    fn mean(&self, start: u64, end: u64) -> Sample {
        let end = end.max(start + 1);
        let zeros = || vec![0.0; self.resources.len()].into_boxed_slice();
        let mut mean = Sample { used: zeros(), stranded: zeros(), ..Sample::default() };
        let samples = self.samples_within(start, end);
        let ends = samples.iter().skip(1).map(|next| next.time).chain([end]);
        for (sample, until) in samples.iter().zip(ends) {
            let weight = (until - sample.time.max(start)) as f64 / (end - start) as f64;
            mean.waiting += weight * sample.waiting;
            mean.running += weight * sample.running;
            let sums = mean.used.iter_mut().chain(&mut mean.stranded);
            for (sum, fraction) in sums.zip(sample.used.iter().chain(&sample.stranded)) {
                *sum += weight * fraction;
            }
        }
        mean
    }

    /// The samples that hold at some time from `start` on, and before `end`.
    fn samples_within(&self, start: u64, end: u64) -> &[Sample] {
        let first = self.samples.partition_point(|sample| sample.time <= start).saturating_sub(1);
        let after_last = self.samples.partition_point(|sample| sample.time < end);
        self.samples.get(first..after_last).unwrap_or_default()
    }

    /// The least that one task of `job` needs.
    fn needs(&self, job: &JobSpec) -> Amounts {
        let least = |name: &String| {
            let needs = job.placement.needs.iter().filter(|need| *need.name == **name);
            needs.map(|need| need.least().get()).sum()
        };
        self.resources.iter().map(least).collect()
    }

    fn named(&self, fractions: &[f64]) -> Fractions {
        self.resources.iter().cloned().zip(fractions.iter().copied().map(rounded)).collect()
    }

    /// The amounts of those `resources` that are not revocable.
    fn amounts(&self, resources: &[Resource]) -> Amounts {
        self.sum(resources.iter().filter(|resource| is_regular(resource)))
    }

    fn sum<'a>(&self, resources: impl Iterator<Item = &'a Resource>) -> Amounts {
        let sums = sum_scalars(resources);
        self.resources.iter().map(|name| sums.get(name).map_or(0, |sum| sum.get())).collect()
    }
}

impl Sample {
    fn has_same_figures(&self, other: &Self) -> bool {
        self.waiting == other.waiting
            && self.running == other.running
            && self.used == other.used
            && self.stranded == other.stranded
    }
}

fn is_regular(resource: &Resource) -> bool {
    resource.revocable.is_none()
}

fn covers(available: &[u64], needs: &[u64]) -> bool {
    available.iter().zip(needs).all(|(available, needed)| available >= needed)
}

fn add(sums: &mut [u128], amounts: &[u64]) {
    for (sum, &amount) in sums.iter_mut().zip(amounts) {
        *sum += u128::from(amount);
    }
}

fn subtract(sums: &mut [u128], amounts: &[u64]) {
    for (sum, &amount) in sums.iter_mut().zip(amounts) {
        *sum -= u128::from(amount);
    }
}
