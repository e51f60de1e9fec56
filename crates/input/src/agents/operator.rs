//! Reads agents from the operator API: GET_AGENTS, GET_STATE, and the events of SUBSCRIBE.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use haggle_mesos::Resources;
use haggle_mesos::proto::master::Event;
use haggle_mesos::proto::master::response::GetState;
use haggle_mesos::proto::master::response::get_agents::Agent;
use haggle_mesos::proto::{AgentId, FrameworkId, Task, TaskId};

use super::pool::subtract;
use super::{Gap, Inventory, empty_offer, error_context, holds_resources, sum};

/// A master's agents, and what runs on them.
#[derive(Default)]
pub(crate) struct Cluster {
    agents: HashMap<AgentId, ListedAgent>,
    /// How many agents have been added, which is the position of the next one.
    agents_added: usize,
    tasks: HashMap<(FrameworkId, TaskId), Consumer>,
    executors: HashMap<FrameworkId, Vec<Consumer>>,
}

struct ListedAgent {
    /// Where the agent came in the order in which agents were listed.
    position: usize,
    inventory: Inventory,
}

/// A task that has not ended, or an executor.
struct Consumer {
    agent_id: AgentId,
    resources: Resources,
    /// Whether this is a task with a custom executor. The executor may start or end with the task,
    /// and no event reports that.
    has_executor: bool,
}

impl Cluster {
    /// Builds the cluster from a response to GET_STATE. A response to GET_AGENTS is passed as a
    /// state that has only `get_agents`.
    pub(crate) fn of_state(state: GetState) -> Result<Self> {
        let mut cluster = Self::default();
        let tasks = state.get_tasks.unwrap_or_default();
        for task in tasks.tasks.into_iter().chain(tasks.orphan_tasks) {
            if holds_resources(task.state()) {
                let consumer = Consumer::of_task(&task)?;
                cluster.tasks.insert((task.framework_id, task.task_id), consumer);
            }
        }
        let executors = state.get_executors.unwrap_or_default();
        for executor in executors.executors.into_iter().chain(executors.orphan_executors) {
            let resources = sum(&executor.executor_info.resources).context("an executor")?;
            let consumer = Consumer { agent_id: executor.agent_id, resources, has_executor: false };
            let framework_id = executor.executor_info.framework_id.unwrap_or_default();
            cluster.executors.entry(framework_id).or_default().push(consumer);
        }

        let mut consumed = HashMap::<AgentId, Resources>::new();
        for consumer in cluster.tasks.values().chain(cluster.executors.values().flatten()) {
            let on_agent = consumed.entry(consumer.agent_id.clone()).or_default();
            on_agent.extend(consumer.resources.resources());
        }
        for agent in state.get_agents.context("it has no `get_agents`")?.agents {
            let mut inventory = inventory(agent)?;
            let id = &inventory.agent.agent_id;
            ensure!(!cluster.agents.contains_key(id), "agent `{id}` is there twice");
            // The master's own sum is preferred where there is one, since ACLs can hide tasks.
            if inventory.used.is_empty() {
                inventory.used = consumed.remove(id).unwrap_or_default();
            }
            cluster.add_agent(inventory);
        }
        Ok(cluster)
    }

    /// Updates the cluster with an event of the SUBSCRIBE stream.
    pub(crate) fn apply(&mut self, event: Event) -> Result<()> {
        if let Some(state) = event.subscribed.and_then(|subscribed| subscribed.get_state) {
            *self = Self::of_state(state)?;
        }
        if let Some(added) = event.agent_added {
            self.add_agent(inventory(added.agent)?);
        }
        if let Some(removed) = event.agent_removed {
            self.agents.remove(&removed.agent_id);
        }
        if let Some(added) = event.task_added {
            self.add_task(added.task)?;
        }
        if let Some(updated) = event.task_updated
            && !holds_resources(updated.state())
            && let Some(task) = self.tasks.remove(&(updated.framework_id, updated.status.task_id))
        {
            self.release(&task);
        }
        if let Some(id) = event.framework_removed.and_then(|removed| removed.framework_info.id) {
            for executor in self.executors.remove(&id).unwrap_or_default() {
                self.release(&executor);
            }
        }
        Ok(())
    }

    /// The agents, in the order that they were listed in.
    pub(crate) fn into_agents(self) -> Vec<Inventory> {
        let mut agents: Vec<_> = self.agents.into_values().collect();
        agents.sort_by_key(|agent| agent.position);
        agents.into_iter().map(|agent| agent.inventory).collect()
    }

    fn add_agent(&mut self, inventory: Inventory) {
        let id = inventory.agent.agent_id.clone();
        self.agents.insert(id, ListedAgent { position: self.agents_added, inventory });
        self.agents_added += 1;
    }

    fn add_task(&mut self, task: Task) -> Result<()> {
        let key = (task.framework_id.clone(), task.task_id.clone());
        if !holds_resources(task.state()) || self.tasks.contains_key(&key) {
            return Ok(());
        }
        let consumer = Consumer::of_task(&task)?;
        if let Some(agent) = self.affected_agent(&consumer) {
            agent.used.extend(consumer.resources.resources());
        }
        self.tasks.insert(key, consumer);
        Ok(())
    }

    fn release(&mut self, consumer: &Consumer) {
        if let Some(agent) = self.affected_agent(consumer) {
            agent.used = subtract(&agent.used, &consumer.resources);
        }
    }

    /// Returns the agent on which `consumer` is starting or ending. If an executor may start or end
    /// with it, the agent's usage is marked as inexact.
    fn affected_agent(&mut self, consumer: &Consumer) -> Option<&mut Inventory> {
        let agent = &mut self.agents.get_mut(&consumer.agent_id)?.inventory;
        if consumer.has_executor {
            agent.gap = Some(Gap::Executors);
        }
        Some(agent)
    }
}

impl Consumer {
    fn of_task(task: &Task) -> Result<Self> {
        Ok(Self {
            agent_id: task.agent_id.clone(),
            resources: sum(&task.resources).with_context(|| format!("task `{}`", task.task_id))?,
            has_executor: task.executor_id.is_some(),
        })
    }
}

/// Converts one of the `agents` of GET_AGENTS.
pub(crate) fn inventory(agent: Agent) -> Result<Inventory> {
    let info = agent.agent_info;
    let context = || error_context(&info.hostname);
    let id = info.id.context("it has no `id`").with_context(context)?;
    Ok(Inventory {
        active: agent.active && agent.deactivated != Some(true) && agent.drain_info.is_none(),
        total: sum(&agent.total_resources).with_context(context)?,
        used: sum(&agent.allocated_resources).with_context(context)?,
        agent: empty_offer(&id.value, &info.hostname, info.attributes, info.domain),
        address: None,
        gap: None,
    })
}
