//! Remembering the ports that tasks have had, so that the next task on an agent gets others.

use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;
use haggle_model::{JobSpec, Need, Timestamp};
use haggle_resources::Ranges;

use super::attempt::Attempt;
use super::record::JobRecord;
use crate::round::{PendingJob, PortHistories, PortHistory};

/// An agent's history is dropped when no task with ports has started or ended there for this long.
const MEMORY: Duration = Duration::from_secs(24 * 60 * 60);

/// Each agent's port history, and when it last changed.
#[derive(Default)]
pub(super) struct RecentPorts {
    agents: HashMap<AgentId, (PortHistory, Timestamp)>,
    next_prune: Timestamp,
}

enum Event<'a> {
    Launch { job: &'a JobSpec, attempt: &'a Attempt, previous: Option<&'a Attempt> },
    End(&'a Attempt),
}

impl RecentPorts {
    /// Rebuilds the histories from the attempts on record, since they are not stored themselves.
    pub(super) fn of<'a>(entries: impl Iterator<Item = &'a JobRecord>) -> Self {
        let mut events = Vec::new();
        for record in entries {
            for instance in &record.instances {
                let mut previous = None;
                for attempt in instance.attempts.iter().filter(|it| !it.ports.is_empty()) {
                    let job = &record.desired.job;
                    events.push((attempt.launched, Event::Launch { job, attempt, previous }));
                    if attempt.state.has_ended() {
                        events.push((attempt.since, Event::End(attempt)));
                    }
                    previous = Some(attempt);
                }
            }
        }
        events.sort_by_key(|(time, _)| *time);

        let mut recent = Self::default();
        for (_, event) in events {
            match event {
                Event::Launch { job, attempt, previous } => {
                    recent.record_launch(job, attempt, previous);
                }
                Event::End(attempt) => recent.record_end(attempt),
            }
        }
        recent
    }

    /// Records the start of `attempt`, which follows `previous` in the same instance of `job`.
    pub(super) fn record_launch(
        &mut self,
        job: &JobSpec,
        attempt: &Attempt,
        previous: Option<&Attempt>,
    ) {
        if attempt.ports.is_empty() {
            return;
        }
        let pairs = job.placement.ports().iter().zip(&attempt.ports);
        let any: Ranges = pairs.filter(|(asked, _)| **asked == 0).map(|(_, got)| *got).collect();
        // An instance with a reservation comes back to the same ports without any being chosen.
        let kept: Ranges = previous.iter().flat_map(|it| &it.ports).copied().collect();
        let ports = attempt.ports.iter().copied().collect();
        let history = self.history(&attempt.agent.id, attempt.launched);
        history.record_launch(ports, &any.difference(&kept));
    }

    pub(super) fn record_end(&mut self, attempt: &Attempt) {
        if attempt.ports.is_empty() {
            return;
        }
        let ports = attempt.ports.iter().copied().collect();
        self.history(&attempt.agent.id, attempt.since).record_end(&ports);
    }

    /// The histories that a round over `offers` for `pending_jobs` can need.
    pub(super) fn for_round(&self, offers: &[Offer], pending_jobs: &[PendingJob]) -> PortHistories {
        let wants_any =
            |pending: &PendingJob| pending.job.placement.needs.iter().any(Need::wants_any_port);
        let mut histories = PortHistories::default();
        if self.agents.is_empty() || !pending_jobs.iter().any(wants_any) {
            return histories;
        }
        for offer in offers {
            let agent = &offer.agent().id;
            if let Some((history, _)) = self.agents.get(agent) {
                histories.0.insert(agent.value.clone(), history.clone());
            }
        }
        histories
    }

    fn history(&mut self, agent: &AgentId, now: Timestamp) -> &mut PortHistory {
        if self.next_prune <= now {
            self.next_prune = now + MEMORY;
            self.agents.retain(|_, (_, changed)| now.since(*changed) < MEMORY);
        }
        let (history, changed) = self.agents.entry(agent.clone()).or_default();
        *changed = now;
        history
    }
}
