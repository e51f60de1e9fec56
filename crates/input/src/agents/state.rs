//! Reads agents from `/master/state`, `/master/state-summary` and `/master/slaves`.
//!
//! These endpoints say more in later versions of Mesos. The oldest give only each agent's total, and
//! its tasks under their frameworks. Later ones add summaries of what is used and reserved. Then
//! `/master/slaves` adds `_full` lists of whole `Resource`s, the unreserved list last of all.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail};
use haggle_mesos::Resources;
use haggle_mesos::proto::{DomainInfo, Resource, TaskState};
use haggle_model::text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pool::subtract;
use super::roles::Usage;
use super::summary::{Attributes, Summary};
use super::{Gap, Inventory, empty_offer, error_context, holds_resources, sum};

/// The response of `/master/state`, `/master/state-summary` or `/master/slaves`.
#[derive(Default, Deserialize)]
pub struct State {
    slaves: Vec<Agent>,
    frameworks: Option<Vec<Framework>>,
    /// Tasks whose framework has not come back since a failover.
    #[serde(default)]
    orphan_tasks: Vec<Consumer>,
    /// Agents that have not come back since a failover.
    #[serde(default)]
    recovered_slaves: Vec<IgnoredAny>,
    /// The pid of the master that answered.
    pid: Option<String>,
    /// The pid of the leading master.
    leader: Option<String>,
    /// The master's own fault domain, which only `/master/state` has.
    pub(crate) domain: Option<DomainInfo>,
}

/// An element of a state's `slaves`.
#[derive(Deserialize)]
pub(crate) struct Agent {
    id: String,
    hostname: String,
    pid: Option<String>,
    #[serde(default)]
    attributes: Attributes,
    domain: Option<DomainInfo>,
    active: Option<bool>,
    #[serde(default)]
    deactivated: bool,
    drain_info: Option<IgnoredAny>,
    resources: Option<Summary>,
    used_resources: Option<Summary>,
    #[serde(default)]
    reserved_resources: BTreeMap<String, Summary>,
    unreserved_resources: Option<Summary>,
    used_resources_full: Option<Vec<Resource>>,
    reserved_resources_full: Option<BTreeMap<String, Vec<Resource>>>,
    unreserved_resources_full: Option<Vec<Resource>>,
}

/// An element of a state's `frameworks`.
#[derive(Deserialize)]
struct Framework {
    role: Option<String>,
    used_resources: Option<Summary>,
    #[serde(default)]
    tasks: Vec<Consumer>,
    executors: Option<Vec<Consumer>>,
}

/// A task or an executor. An executor that an ACL hides is listed as `{}`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Consumer {
    slave_id: String,
    executor_id: String,
    state: Option<String>,
    role: Option<String>,
    resources: Summary,
}

/// What the frameworks' tasks and executors use, by the id of their agent.
#[derive(Default)]
struct Consumption {
    by_agent: HashMap<String, Usage>,
    /// Agents that may have executors which the state does not list.
    unlisted_executors: HashSet<String>,
}

impl Inventory {
    /// Builds an inventory for each agent in a master's `state`.
    pub fn of_state(state: State) -> Result<Vec<Self>> {
        if let (Some(pid), Some(leader)) = (&state.pid, &state.leader)
            && pid != leader
            && state.slaves.is_empty()
        {
            bail!(
                "it is the state of a master that does not lead, and so knows no agents; ask `{}`",
                text::one_line(leader, 100)
            );
        }
        let mut consumption = Consumption::default();
        for framework in state.frameworks.iter().flatten() {
            consumption.add_framework(framework)?;
        }
        for task in &state.orphan_tasks {
            consumption.add(task, None)?;
        }

        let mut inventories = Vec::new();
        for agent in state.slaves {
            let usage = consumption.by_agent.remove(&agent.id).unwrap_or_default();
            let gap_in_usage = if state.frameworks.is_none() {
                Some(Gap::Usage)
            } else if consumption.unlisted_executors.contains(&agent.id) {
                Some(Gap::Executors)
            } else {
                None
            };
            let context = error_context(&agent.hostname);
            inventories.push(agent.into_inventory(usage, gap_in_usage).context(context)?);
        }
        Ok(inventories)
    }
}

impl State {
    /// A state that lists only `agent`.
    pub(crate) fn of_agent(agent: Agent) -> Self {
        Self { slaves: vec![agent], ..Self::default() }
    }

    /// How many agents the master knows from before a failover, and has not heard from since.
    pub(crate) fn recovered_agents(&self) -> usize {
        self.recovered_slaves.len()
    }
}

impl Agent {
    /// Builds the agent's inventory from the most exact account of its usage that the state has.
    /// `usage` is what its listed tasks and executors use, and `gap_in_usage` is what they leave out.
    fn into_inventory(self, usage: Usage, gap_in_usage: Option<Gap>) -> Result<Inventory> {
        let total = self.total()?;
        let (used, gap) = if let Some(full) = &self.used_resources_full {
            (sum(full)?, None)
        } else if let Some(summary) = &self.used_resources {
            let assignment = usage.adjusted_to(&summary.resources(None)?).assign(&total);
            (assignment.used, assignment.is_guess.then_some(Gap::Reservations))
        } else {
            let assignment = usage.assign(&total);
            (assignment.used, gap_in_usage.or(assignment.is_guess.then_some(Gap::Reservations)))
        };
        Ok(Inventory {
            address: self.address().map(str::to_owned),
            active: self.active != Some(false) && !self.deactivated && self.drain_info.is_none(),
            agent: empty_offer(&self.id, &self.hostname, self.attributes.0, self.domain),
            total,
            used,
            gap,
        })
    }

    /// The agent's total resources. The unreserved and the reserved ones each come from the most
    /// exact list that the state has.
    fn total(&self) -> Result<Resources> {
        let mut total = if let Some(full) = &self.unreserved_resources_full {
            sum(full)?
        } else if let Some(summary) = &self.unreserved_resources {
            summary.resources(None)?
        } else {
            let all = self.resources.as_ref().context("it has no `resources`")?;
            let mut unreserved = all.resources(None)?;
            for reserved in self.reserved_resources.values() {
                unreserved = subtract(&unreserved, &reserved.resources(None)?);
            }
            unreserved
        };
        if let Some(full) = &self.reserved_resources_full {
            total.extend(sum(full.values().flatten())?.resources());
        } else {
            for (role, summary) in &self.reserved_resources {
                total.extend(summary.resources(Some(role))?.resources());
            }
        }
        Ok(total)
    }

    /// The IP address and the port in the agent's pid, which looks like `slave(1)@10.0.0.7:5051`.
    fn address(&self) -> Option<&str> {
        let (_, address) = self.pid.as_ref()?.split_once('@')?;
        Some(address)
    }
}

impl Consumption {
    /// Counts what a framework's tasks and executors use on each agent.
    fn add_framework(&mut self, framework: &Framework) -> Result<()> {
        let role = framework.role.as_deref();
        let mut listed = Resources::default();
        for consumer in framework.tasks.iter().chain(framework.executors.iter().flatten()) {
            listed.extend(self.add(consumer, role)?.resources().iter().filter(is_scalar));
        }
        if framework.executors.is_some() {
            return Ok(());
        }

        // Old masters list no executors, but count them in the framework's sum. What that sum has
        // beyond the tasks can be attributed only if all the executors are on one agent.
        let with_executor = framework.tasks.iter().filter(|task| !task.executor_id.is_empty());
        let agents: BTreeSet<&String> = with_executor.map(|task| &task.slave_id).collect();
        if let Some(summary) = &framework.used_resources {
            let rest = subtract(&summary.resources(None)?, &listed);
            let unlisted: Resources = rest.resources().iter().filter(is_scalar).collect();
            if unlisted.is_empty() {
                return Ok(());
            }
            if agents.len() == 1
                && let Some(&agent) = agents.first()
            {
                self.by_agent.entry(agent.clone()).or_default().add(role, &unlisted);
                return Ok(());
            }
        }
        self.unlisted_executors.extend(agents.into_iter().cloned());
        Ok(())
    }

    /// Counts a task or an executor unless it has ended, and returns the resources that it counted.
    fn add(&mut self, consumer: &Consumer, framework_role: Option<&str>) -> Result<Resources> {
        let state = consumer.state.as_deref().and_then(TaskState::from_str_name);
        if state.is_some_and(|state| !holds_resources(state)) {
            return Ok(Resources::default());
        }
        let resources = consumer.resources.resources(None).with_context(|| {
            format!("a task or an executor on `{}`", text::one_line(&consumer.slave_id, 100))
        })?;
        let role = consumer.role.as_deref().filter(|role| !role.is_empty()).or(framework_role);
        self.by_agent.entry(consumer.slave_id.clone()).or_default().add(role, &resources);
        Ok(resources)
    }
}

/// Whether `resource` is a scalar. Only scalars can be compared with a framework's sum, because
/// ports do not add up across agents.
fn is_scalar(resource: &&Resource) -> bool {
    resource.scalar.is_some()
}
