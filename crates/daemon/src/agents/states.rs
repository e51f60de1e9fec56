//! Each agent's state, from the master's list and haggle's own cordons.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use haggle_api::{AgentState, AgentView, ClusterTotals, CordonView};
use haggle_engine::Cordons;
use haggle_model::{ClusterState, Timestamp};
use haggle_util::clock;

use super::AgentList;

/// For how long an agent is remembered after the master has stopped listing it.
const LOST_MEMORY: Duration = Duration::from_hours(24);
/// The most agents that the totals name as being out of service.
const MAX_NAMED: usize = 20;

impl AgentList {
    /// The agents that the master lists, followed by those that are lost. A cordoned host that the master does not
    /// list counts as a lost agent, so that its cordon can be seen.
    pub fn views(&self, cordons: &Cordons, cluster: &ClusterState) -> Vec<AgentView> {
        let lost = self.lost.iter().map(|(_, view)| view);
        let mut views: Vec<AgentView> = self.views.iter().chain(lost).cloned().collect();
        let known: HashSet<String> = views.iter().map(|view| view.hostname.clone()).collect();
        let unknown = cordons.iter().filter(|&(hostname, _)| !known.contains(hostname));
        views.extend(unknown.map(|(hostname, _)| lost_agent("", hostname)));

        for view in &mut views {
            view.tasks =
                cluster.running.on(&view.id.as_str().into()).iter().map(|job| job.tasks).sum();
            let Some(cordon) = cordons.get(&view.hostname) else { continue };
            view.cordon = Some(CordonView {
                since: clock::rfc3339(cordon.since),
                by: cordon.by.clone(),
                reason: cordon.reason.clone(),
                drain: cordon.drain.is_some(),
            });
            if view.active {
                view.state = match (&cordon.drain, view.tasks) {
                    (None, _) => AgentState::Cordoned,
                    (Some(_), 0) => AgentState::Drained,
                    (Some(_), _) => AgentState::Draining,
                };
            }
        }
        views
    }

    /// The agents by state, and the sums of their resources.
    pub fn cluster_totals(&self, now: Timestamp, cordons: &Cordons) -> ClusterTotals {
        let mut totals = ClusterTotals {
            age_seconds: now.since(self.requested_at).as_secs(),
            ..ClusterTotals::default()
        };
        totals.agents.lost = self.lost.len();
        for view in &self.views {
            if !view.active {
                totals.agents.inactive += 1;
                continue;
            }
            match cordons.get(&view.hostname) {
                Some(_) => totals.agents.cordoned += 1,
                None => totals.agents.active += 1,
            }
            for (name, shares) in &view.resources {
                let sum = totals.resources.entry(name.clone()).or_default();
                for share in shares {
                    sum.total += share.total;
                    sum.used += share.used;
                }
            }
        }
        let all = self.lost.iter().map(|(_, view)| view).chain(&self.views);
        totals.out_of_service = all
            .filter(|view| !view.active)
            .take(MAX_NAMED)
            .map(|view| view.hostname.clone())
            .collect();
        totals
    }

    /// Remembers the agents that `previous` had or remembered, and whose hosts this list lacks.
    pub(super) fn note_lost(&mut self, previous: &Self) {
        let now = self.requested_at;
        let listed: HashSet<&str> = self.views.iter().map(|view| view.hostname.as_str()).collect();
        let remembered = previous.lost.iter().map(|(since, view)| (*since, view));
        for (since, view) in remembered.chain(previous.views.iter().map(|view| (now, view))) {
            if !listed.contains(view.hostname.as_str()) && now.since(since) < LOST_MEMORY {
                let attributes = view.attributes.clone();
                self.lost.push((
                    since,
                    AgentView { attributes, ..lost_agent(&view.id, &view.hostname) },
                ));
            }
        }
    }
}

fn lost_agent(id: &str, hostname: &str) -> AgentView {
    AgentView {
        id: id.to_owned(),
        hostname: hostname.to_owned(),
        active: false,
        state: AgentState::Lost,
        cordon: None,
        tasks: 0,
        attributes: BTreeMap::new(),
        resources: BTreeMap::new(),
    }
}
