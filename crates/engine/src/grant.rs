//! What passes between the scheduler and a framework's proxy, so that queues hold for both.
//!
//! Many frameworks and jobs share one queue's limit, so only the scheduler knows what is left of it. A proxy
//! asks for a [`Grant`] before it shows an offer, and follows the scheduler's [`GatewayOrders`].

use std::collections::BTreeMap;

use haggle_mesos::Agent;
use haggle_mesos::proto::{AgentId, FrameworkId};
use haggle_model::{Amounts, JobName, Quantities};

use crate::claim::{PreemptedFor, Victim};
use crate::cordon::Cordons;
use crate::reason::Cause;

/// What a framework holds of its queue's limit in offers, and what more it is about to be shown.
#[derive(Debug)]
pub struct GrantRequest {
    pub(crate) framework: FrameworkId,
    /// What the framework was shown of the offers that it has yet to answer.
    pub(crate) outstanding: Amounts,
    /// The offers to show, the best first.
    pub(crate) offers: Vec<WantedOffer>,
}

/// An offer that the policies and the caps would let a framework see.
#[derive(Debug)]
pub(crate) struct WantedOffer {
    pub(crate) amounts: Amounts,
    /// Whether the offer may be held back a little longer.
    pub(crate) may_wait: bool,
}

/// The answer to a [`GrantRequest`], with a grant for each of its offers.
#[derive(Debug)]
pub struct Grants(pub(crate) Vec<Grant>);

/// How much of an offer fits under the queue's limit.
#[derive(Debug)]
pub(crate) enum Grant {
    /// At most `room` of each resource that it names.
    UpTo {
        room: Quantities,
        /// Whether there would be more room, but for outstanding offers.
        may_grow: bool,
    },
    /// More will fit once outstanding offers are answered.
    Wait,
    /// Nothing of use.
    Refused {
        cause: Cause,
        /// Whether there would be room, but for outstanding offers.
        may_grow: bool,
    },
}

/// What the scheduler wants of the frameworks' proxies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewayOrders {
    /// The agents that no framework is shown, each with a job that it is kept for.
    pub(crate) kept_agents: BTreeMap<AgentId, JobName>,
    /// The hosts that no framework is shown either.
    pub(crate) cordons: Cordons,
    /// The frameworks' tasks that are to be killed.
    pub(crate) victims: Vec<(Victim, PreemptedFor)>,
    /// For each framework, how often its queue has got room that the framework was waiting for.
    pub(crate) wakeups: BTreeMap<FrameworkId, u64>,
}

impl GatewayOrders {
    /// Why no framework is shown `agent`, if none is.
    pub(crate) fn withholds(&self, agent: &Agent) -> Option<Cause> {
        if self.cordons.has(agent) {
            return Some(Cause::Cordoned);
        }
        self.kept_agents.get(&agent.id).map(|job| Cause::Kept(job.clone()))
    }

    /// Whether some agent that `earlier` withheld may be shown again.
    pub(crate) fn releases_any_of(&self, earlier: &Self) -> bool {
        earlier.kept_agents.keys().any(|agent| !self.kept_agents.contains_key(agent))
            || earlier.cordons.iter().any(|(hostname, _)| self.cordons.get(hostname).is_none())
    }

    /// Whether any agent is withheld.
    pub(crate) fn withholds_any(&self) -> bool {
        !self.kept_agents.is_empty() || self.cordons.iter().next().is_some()
    }
}
