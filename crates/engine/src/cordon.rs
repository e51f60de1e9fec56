//! The agents that an operator has taken out of use.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_model::{JobId, Timestamp};

/// An operator's order that nothing new is to be started on a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cordon {
    /// When the host was cordoned.
    pub since: Timestamp,
    /// The name of the operator's token, if they had one.
    pub by: Option<String>,
    /// The operator's note on why.
    pub reason: Option<String>,
    /// Set if the host's tasks are also to be moved elsewhere.
    pub drain: Option<Drain>,
}

/// An operator's order to move the tasks off a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drain {
    /// How many instances may be on their way from the host at once.
    pub parallel: u32,
    /// The instances that no other agent could take when the order was given, each by its job and its number, with the
    /// reason. Their tasks stay.
    pub unplaceable: BTreeMap<(JobId, u32), String>,
}

/// The cordons, by hostname. An agent gets a new id when it is reinstalled, and must stay cordoned through that.
/// Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cordons(Arc<BTreeMap<String, Cordon>>);

impl Cordons {
    /// Whether `agent` is cordoned.
    #[inline]
    pub fn has(&self, agent: &Agent) -> bool {
        !self.0.is_empty() && self.0.contains_key(agent.hostname.as_str())
    }

    /// The cordon of a host, if it has one.
    pub fn get(&self, hostname: &str) -> Option<&Cordon> {
        self.0.get(hostname)
    }

    /// Each cordon, after its hostname.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Cordon)> {
        self.0.iter().map(|(hostname, cordon)| (hostname.as_str(), cordon))
    }

    /// Each drain, after its hostname.
    pub(crate) fn drains(&self) -> impl Iterator<Item = (&str, &Drain)> {
        self.iter().filter_map(|(hostname, cordon)| Some((hostname, cordon.drain.as_ref()?)))
    }

    /// Replaces or removes the cordon of a host.
    pub(crate) fn set(&mut self, hostname: String, cordon: Option<Cordon>) {
        let cordons = Arc::make_mut(&mut self.0);
        match cordon {
            Some(cordon) => cordons.insert(hostname, cordon),
            None => cordons.remove(&hostname),
        };
    }
}
