//! Adding up what the frameworks behind the gateway use of each agent.

use std::collections::BTreeMap;

use haggle_mesos::proto::AgentId;
use haggle_model::Usage;

use crate::activity::Activity;
use crate::proxy::Allocation;

/// What the gateway's frameworks use of each agent.
#[derive(Default)]
pub(super) struct GatewayUsage {
    /// An agent with no allocation has no entry.
    by_agent: BTreeMap<AgentId, Usage>,
    /// The changes to `by_agent` that have not been reported.
    pub(super) activity: Vec<Activity>,
}

impl GatewayUsage {
    pub(super) fn by_agent(&self) -> impl Iterator<Item = (&AgentId, Usage)> {
        self.by_agent.iter().map(|(agent, &usage)| (agent, usage))
    }

    pub(super) fn add(&mut self, Allocation { agent, amounts, .. }: &Allocation) {
        self.edit_agent(agent.id.clone(), |sum| [sum, amounts.usage()].into_iter().sum());
    }

    pub(super) fn remove(&mut self, Allocation { agent, amounts, .. }: &Allocation) {
        self.edit_agent(agent.id.clone(), |sum| sum.less(amounts.usage()));
    }

    fn edit_agent(&mut self, agent: AgentId, change: impl FnOnce(Usage) -> Usage) {
        let usage = change(self.by_agent.remove(&agent).unwrap_or_default());
        if usage != Usage::default() {
            self.by_agent.insert(agent.clone(), usage);
        }
        self.activity.push(Activity::GatewayUsage { agent, usage });
    }
}
