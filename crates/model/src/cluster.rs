//! What haggle knows of the cluster besides a round's offers: how large each agent is, and which jobs
//! run there.

use std::sync::Arc;

use archery::ArcTK;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use haggle_mesos::Agent;
use haggle_mesos::proto::{AgentId, Resource};
use rpds::HashTrieMap;

use crate::amounts::Amounts;
use crate::holding::{Quantities, sum_scalars};
use crate::job::JobSpec;

/// The agents' totals and the running jobs at one moment. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    /// How large each agent is.
    pub totals: Arc<AgentTotals>,
    /// Which jobs run on each agent.
    pub running: RunningJobs,
}

/// Each agent's whole amount of each scalar resource, according to the master's list of agents. The
/// default knows no agent's totals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentTotals {
    /// The agents that the master has been asked about. `None` means that it gave no totals.
    pub by_agent: HashMap<AgentId, Option<Arc<Quantities>>>,
    /// The agents that are drained, deactivated or disconnected. Nothing is preempted there.
    pub inactive: HashSet<AgentId>,
    /// Whether haggle is about to ask the master about any other agent that it is offered.
    pub asks_about_others: bool,
}

/// The jobs that have tasks on each agent. A framework behind the gateway counts as one job.
///
/// Copies share their memory, so every round can have its own.
#[derive(Clone, Debug)]
pub struct RunningJobs(HashTrieMap<AgentId, AgentJobs, ArcTK, RandomState>);

/// An agent, and the jobs that have tasks there.
#[derive(Clone, Debug)]
pub struct AgentJobs {
    /// The agent that the tasks run on.
    pub agent: Arc<Agent>,
    /// The jobs, sorted by name.
    pub jobs: Vec<RunningJob>,
}

/// A job, and how many tasks it has in some place.
#[derive(Clone, Debug)]
pub struct RunningJob {
    /// The job, of which only the name and the labels matter.
    pub job: Arc<JobSpec>,
    /// The number of tasks.
    pub tasks: u32,
}

impl ClusterState {
    /// Whether `other` is a copy of this, and neither has changed since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.totals, &other.totals) && self.running.is_same(&other.running)
    }
}

impl AgentTotals {
    /// The totals of the agent with this id, if they are known.
    pub fn of(&self, agent: &AgentId) -> Option<&Arc<Quantities>> {
        self.by_agent.get(agent)?.as_ref()
    }

    /// The sum of all the totals that are known.
    pub fn sum(&self) -> Amounts {
        let amounts = self.by_agent.values().flatten().flat_map(|totals| totals.iter());
        amounts.map(|(name, &amount)| (name.as_str(), amount)).collect()
    }

    /// Whether the master has yet to be asked about the agent, and is about to be.
    pub fn is_awaited(&self, agent: &AgentId) -> bool {
        self.asks_about_others && !self.by_agent.contains_key(agent)
    }

    /// Records an agent's totals, given all of its `resources`. Revocable resources do not count. An
    /// agent with no resources has unknown totals, since a master's ACLs can hide them.
    pub fn insert(&mut self, agent: AgentId, resources: &[Resource]) {
        let mut totals =
            sum_scalars(resources.iter().filter(|resource| resource.revocable.is_none()));
        totals.retain(|_, amount| !amount.is_zero());
        self.by_agent.insert(agent, (!totals.is_empty()).then(|| Arc::new(totals)));
    }
}

impl RunningJobs {
    /// The jobs on the agent with this id, sorted by name.
    pub fn on(&self, agent: &AgentId) -> &[RunningJob] {
        self.0.get(agent).map_or(&[], |entry| &entry.jobs)
    }

    /// Every agent that has a task, in no order.
    pub fn agents(&self) -> impl Iterator<Item = &AgentJobs> {
        self.0.values()
    }

    /// Counts one more task of `job` on `agent`.
    pub fn add(&mut self, agent: &Arc<Agent>, job: &Arc<JobSpec>) {
        let task = RunningJob { job: job.clone(), tasks: 1 };
        match self.0.get_mut(&agent.id) {
            Some(entry) => task.add_to(&mut entry.jobs),
            None => self.set(AgentJobs { agent: agent.clone(), jobs: vec![task] }),
        }
    }

    /// Counts one task less of `job` on the agent with this id.
    pub fn remove(&mut self, agent: &AgentId, job: &JobSpec) {
        let Some(AgentJobs { jobs, .. }) = self.0.get_mut(agent) else { return };
        let Ok(position) = find(jobs, job) else { return };
        match jobs.get_mut(position) {
            Some(running) if running.tasks > 1 => running.tasks -= 1,
            _ => _ = jobs.remove(position),
        }
        if jobs.is_empty() {
            self.0.remove_mut(agent);
        }
    }

    /// Replaces all the jobs on one agent.
    pub fn set(&mut self, entry: AgentJobs) {
        if entry.jobs.is_empty() {
            self.0.remove_mut(&entry.agent.id);
        } else {
            self.0.insert_mut(entry.agent.id.clone(), entry);
        }
    }

    /// Whether `other` is a copy of this, and neither has changed since.
    pub fn is_same(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    /// The entries that [`Self::set`] must be given to turn `earlier` into this.
    pub fn changes_since(&self, earlier: &Self) -> Vec<AgentJobs> {
        if self.is_same(earlier) {
            return Vec::new();
        }
        let mut changes = Vec::new();
        for (id, entry) in &self.0 {
            if !earlier.0.get(id).is_some_and(|old| std::ptr::eq(old, entry)) {
                changes.push(entry.clone());
            }
        }
        for (id, old) in &earlier.0 {
            if !self.0.contains_key(id) {
                changes.push(AgentJobs { agent: old.agent.clone(), jobs: Vec::new() });
            }
        }
        changes
    }
}

impl Default for RunningJobs {
    fn default() -> Self {
        Self(HashTrieMap::new_with_hasher_and_ptr_kind(RandomState::default()))
    }
}

impl RunningJob {
    /// Adds these tasks to `jobs`, which stay sorted. Jobs with the same name and labels share an entry.
    pub fn add_to(self, jobs: &mut Vec<Self>) {
        match find(jobs, &self.job) {
            Ok(position) => {
                if let Some(known) = jobs.get_mut(position) {
                    known.tasks = known.tasks.saturating_add(self.tasks);
                }
            }
            Err(position) => jobs.insert(position, self),
        }
    }
}

/// The position of `job` among the sorted `jobs`, or else the position at which it belongs.
fn find(jobs: &[RunningJob], job: &JobSpec) -> Result<usize, usize> {
    jobs.binary_search_by(|running| {
        let by_labels = || running.job.labels().cmp(job.labels());
        running.job.name.cmp(&job.name).then_with(by_labels)
    })
}
