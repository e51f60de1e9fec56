//! The scheduler's record of the agents' totals and of the jobs that run on them, which its own rounds and
//! the gateway's show to policies.

use std::sync::Arc;

use haggle_mesos::proto::FrameworkId;
use haggle_model::{AgentTotals, ClusterState, RuleSpec, Timestamp};

use super::Scheduler;
use super::frameworks::{Awaited, Framework, Frameworks};
use super::gateway_usage::GatewayUsage;
use crate::cluster::ClusterInputs;
use crate::proxy::{Allocation, GatewayChange, GatewayState, Registration};

/// The cluster's state, and what is needed to keep it up to date.
#[derive(Default)]
pub(super) struct ClusterTracker {
    pub(super) state: ClusterState,
    /// What the current policies have been shown of `state` in any round.
    pub(super) inputs: ClusterInputs,
    pub(super) gateway_usage: GatewayUsage,
    pub(super) frameworks: Frameworks,
    /// The gateway's rules, which say what queue each framework is in.
    rules: Vec<RuleSpec>,
}

impl Scheduler {
    /// The agents' totals and the running jobs, as of the last [`Self::poll_output`].
    pub fn cluster(&self) -> &ClusterState {
        &self.cluster.state
    }

    /// What the current policies have been shown of the cluster, in any round.
    pub fn cluster_inputs(&self) -> ClusterInputs {
        self.cluster.inputs
    }

    /// Takes the totals from the master's latest list of agents.
    pub fn set_totals(&mut self, totals: Arc<AgentTotals>) {
        if self.cluster.state.totals == totals {
            return;
        }
        self.cluster.state.totals = totals;
        self.preemption.schedule.note_change();
        if self.cluster.inputs.totals {
            self.reservations.request_review();
            self.revive.request_revive();
        }
    }

    /// Takes the frameworks that were behind the gateway when haggle last stopped.
    pub fn restore_frameworks(&mut self, stored: &GatewayState) {
        for (id, (registration, allocations)) in &stored.frameworks {
            self.set_framework(id, registration);
            for (&number, allocation) in allocations {
                self.set_allocation(Timestamp::EPOCH, id, number, Some(allocation));
            }
        }
        self.forget_ended_victims();
    }

    /// Takes a change that the gateway is storing, so that policies and queues count the frameworks' tasks too.
    pub fn handle_gateway_change(&mut self, now: Timestamp, change: &GatewayChange) {
        let before = self.cluster.inputs.jobs.then(|| self.cluster.state.running.clone());
        match change {
            GatewayChange::Registration(id, Some(registration)) => {
                self.set_framework(id, registration)
            }
            GatewayChange::Registration(id, None) => self.remove_framework(now, id),
            GatewayChange::Allocation(id, number, allocation) => {
                self.set_allocation(now, id, *number, allocation.as_ref());
            }
        }
        if before.is_some_and(|before| !before.is_same(&self.cluster.state.running)) {
            self.revive.request_revive();
        }
    }

    /// Takes the gateway's rules, which may move frameworks from one queue to another.
    pub(super) fn set_rules(&mut self, rules: Vec<RuleSpec>) {
        if self.cluster.rules == rules {
            return;
        }
        for framework in self.cluster.frameworks.values_mut() {
            framework.match_rule(&rules);
        }
        self.cluster.rules = rules;
        self.handle_room_in_all_queues();
    }

    /// Notes what a round's policies were shown of the cluster. A part that they had not been shown before
    /// may have changed unnoticed during the round, so that calls for one revive.
    pub(super) fn note_cluster_inputs(&mut self, inputs: ClusterInputs) {
        let before = self.cluster.inputs;
        self.cluster.inputs = before.union(inputs);
        if (inputs.jobs && !before.jobs) || (inputs.totals && !before.totals) {
            self.revive.request_revive();
        }
    }

    /// Adds a framework, or takes its new description of itself.
    fn set_framework(&mut self, id: &FrameworkId, registration: &Registration) {
        let info = registration.info();
        let ClusterTracker { state, frameworks, rules, .. } = &mut self.cluster;
        let framework =
            frameworks.entry(id.clone()).or_insert_with(|| Framework::new(info.clone(), rules));
        framework.is_connected = registration.deadline.is_none();
        self.preemption.schedule.note_change();
        if framework.info == info {
            return;
        }
        let old = framework.job.clone();
        framework.info = info;
        framework.match_rule(rules);
        if framework.job != old {
            for task in framework.tasks() {
                state.running.remove(&task.agent.id, &old);
                state.running.add(&task.agent, &framework.job);
            }
            self.handle_room_in_all_queues();
        }
    }

    fn remove_framework(&mut self, now: Timestamp, id: &FrameworkId) {
        let numbers = self.cluster.frameworks.get(id).map(Framework::allocation_numbers);
        for number in numbers.unwrap_or_default() {
            self.set_allocation(now, id, number, None);
        }
        if let Some(framework) = self.cluster.frameworks.remove(id)
            && let Some(queue) = framework.queue()
        {
            self.handle_room(queue, Awaited::Answer);
        }
        self.orders.wakeups.remove(id);
    }

    /// Adds, changes or removes a framework's task or executor. One that is lost counts as removed.
    fn set_allocation(
        &mut self,
        now: Timestamp,
        id: &FrameworkId,
        number: u64,
        new: Option<&Allocation>,
    ) {
        let ClusterTracker { state, frameworks, gateway_usage, .. } = &mut self.cluster;
        let Some(framework) = frameworks.get_mut(id) else { return };
        let new = new.filter(|allocation| !allocation.lost);
        match (framework.set_allocation(number, new), new) {
            (None, Some(new)) => {
                gateway_usage.add(new);
                if new.task.is_some() {
                    state.running.add(&new.agent, &framework.job);
                }
                self.preemption.handle_framework_launch(new);
            }
            (Some(old), None) => {
                gateway_usage.remove(&old);
                if old.task.is_some() {
                    state.running.remove(&old.agent.id, &framework.job);
                }
                let task = old.as_victim(id);
                self.preemption.handle_end(
                    now,
                    &old.agent,
                    &old.amounts,
                    &old.reuse,
                    task.as_ref(),
                );
                if let Some(queue) = framework.queue().cloned() {
                    self.handle_room(&queue, Awaited::TaskEnd);
                }
            }
            // An allocation's agent and resources never change.
            _ => self.preemption.schedule.note_change(),
        }
    }
}
