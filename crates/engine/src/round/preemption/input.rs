//! What a review of preemption knows of the agents, and the offers that stand for them.

use std::sync::Arc;

use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_model::{Amounts, JobId, JobSpec, Reuse, Timestamp, is_interchangeable};
use haggle_resources::{Amount, Ranges};

use crate::claim::Victim;

/// What a review depends on, besides the waiting jobs and the queues.
#[derive(Clone, Debug, Default)]
pub struct PreemptionInput {
    /// The agents that are in service.
    pub agents: Vec<AgentLoad>,
    /// Whether any further agent may be kept.
    pub may_keep: bool,
    /// The agents, by their indexes, that have been kept for a job in vain lately.
    pub kept_in_vain: Vec<(JobId, usize)>,
    /// For a review that is run again: after how many tasks the live one ran out of fuel.
    pub max_searches: Option<u32>,
}

/// An agent, with what is free and what runs there.
#[derive(Clone, Debug)]
pub struct AgentLoad {
    /// The agent.
    pub agent: Arc<Agent>,
    /// What each of haggle's roles could be offered, the role with most first.
    pub free: Vec<FreeResources>,
    /// The tasks of haggle's jobs and of the frameworks behind its gateway.
    pub tasks: Vec<RunningTask>,
}

/// An estimate of what one role could be offered of an agent.
#[derive(Clone, Debug)]
pub struct FreeResources {
    /// The role.
    pub role: Arc<str>,
    /// The free amounts of the [interchangeable](is_interchangeable) scalars.
    pub amounts: Amounts,
    /// What haggle left of the role's last offer, if there has been one. It shows the ports and the disks.
    pub last_offer: Option<Offer>,
}

/// A task that has been launched and has not ended.
#[derive(Clone, Debug)]
pub struct RunningTask {
    /// Which task it is.
    pub id: Victim,
    /// The task's job, or its framework as policies see it.
    pub job: Arc<JobSpec>,
    /// Whether the task counts towards its job's queue. That of a framework with no rule does not.
    pub is_in_queue: bool,
    /// What the task holds.
    pub amounts: Amounts,
    /// Who can use that once the task has ended.
    pub reuse: Reuse,
    /// The task's ports, if they are known.
    pub ports: Vec<u64>,
    /// When the task began to wait, as far as that is known.
    pub queued: Timestamp,
    /// Whether the task may be preempted.
    pub preemptible: bool,
    /// Whether the task is being killed already.
    pub is_leaving: bool,
}

impl AgentLoad {
    /// The tasks whose resources `role` could use, each with its index.
    pub(super) fn tasks_for(&self, role: &str) -> impl Iterator<Item = (usize, &RunningTask)> {
        self.tasks.iter().enumerate().filter(move |(_, task)| task.reuse.is_open_to(role))
    }

    /// What the master would offer the role of `free`, if all the tasks ended.
    pub(super) fn offer_without_tasks(&self, free: &FreeResources) -> Offer {
        let mut resources: Vec<Resource> =
            free.last_offer.iter().flat_map(Offer::resources).cloned().collect();
        let offered = Amounts::of(resources.iter().filter(|resource| is_interchangeable(resource)));
        let mut unreserved = free.amounts.clone().less(&offered);
        let mut reserved = Amounts::default();
        for (_, task) in self.tasks_for(&free.role) {
            let sum = if task.reuse == Reuse::AnyRole { &mut unreserved } else { &mut reserved };
            *sum += &task.amounts;
        }
        let scalar = |(name, amount)| Resource::new(name, &Amount::Scalar(amount));
        resources.extend(unreserved.iter().map(scalar));
        let for_role = |resource| Resource { role: Some((&*free.role).into()), ..resource };
        resources.extend(reserved.iter().map(scalar).map(for_role));

        // With no offer to go by, the tasks' ports show that the agent has some.
        if free.last_offer.is_none() {
            let ports: Ranges =
                self.tasks.iter().flat_map(|task| task.ports.iter().copied()).collect();
            resources.extend(
                (!ports.is_empty()).then(|| Resource::new("ports", &Amount::Ranges(ports))),
            );
        }
        Offer::hypothetical(self.agent.clone(), &free.role, resources)
    }
}
