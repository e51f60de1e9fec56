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

/// Each agent's port history.
#[derive(Default)]
pub(super) struct RecentPorts {
    agents: HashMap<AgentId, AgentPorts>,
    /// When the histories that have not changed for [`MEMORY`] are next dropped.
    next_prune: Timestamp,
}

#[derive(Default)]
struct AgentPorts {
    history: PortHistory,
    last_changed: Timestamp,
}

/// The start or the end of an attempt on record, to be replayed into the histories.
enum Event<'a> {
    Launch { job: &'a JobSpec, attempt: &'a Attempt, previous: Option<&'a Attempt> },
    End(&'a Attempt),
}

impl RecentPorts {
    /// Rebuilds the histories from the attempts on record, since they are not stored themselves.
    pub(super) fn of<'a>(records: impl Iterator<Item = &'a JobRecord>) -> Self {
        let mut events = Vec::new();
        for record in records {
            for instance in &record.instances {
                let mut previous = None;
                for attempt in instance.attempts.iter().filter(|attempt| !attempt.ports.is_empty())
                {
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
        // A job asks for any port as port 0.
        let asked_and_granted = job.placement.ports().iter().zip(&attempt.ports);
        let chosen: Ranges = asked_and_granted
            .filter(|&(&asked, _)| asked == 0)
            .map(|(_, &granted)| granted)
            .collect();
        // An instance with a reservation comes back to the same ports without any being chosen.
        let kept: Ranges = previous.iter().flat_map(|previous| &previous.ports).copied().collect();
        let ports = attempt.ports.iter().copied().collect();
        let history = self.history(&attempt.agent.id, attempt.launched);
        history.record_launch(ports, &chosen.difference(&kept));
    }

    /// Records that `attempt` has ended and left its ports.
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
        if self.agents.is_empty() || !pending_jobs.iter().any(wants_any) {
            return PortHistories::default();
        }
        let mut histories = PortHistories::default();
        for offer in offers {
            let agent = &offer.agent().id;
            if let Some(ports) = self.agents.get(agent) {
                histories.0.insert(agent.value.clone(), ports.history.clone());
            }
        }
        histories
    }

    /// An agent's history, for a change that is made at `now`.
    fn history(&mut self, agent: &AgentId, now: Timestamp) -> &mut PortHistory {
        if self.next_prune <= now {
            self.next_prune = now + MEMORY;
            self.agents.retain(|_, ports| now.since(ports.last_changed) < MEMORY);
        }
        let ports = self.agents.entry(agent.clone()).or_default();
        ports.last_changed = now;
        &mut ports.history
    }
}
