//! Finding out which of a host's tasks no other agent could take. A drain would only stop those, so it leaves them.

use std::collections::BTreeMap;

use haggle_mesos::Offer;
use haggle_model::{JobId, Timestamp};

use super::{DrainStep, Immovable, Scheduler};
use crate::cordon::Cordons;
use crate::round::{PendingJob, Planner, PortHistories, Snapshot};

/// A made-up round in which every task that a drain would move waits to be placed.
#[derive(Debug)]
pub struct DrainTrial {
    hostname: String,
    cordons: Cordons,
    /// The round, without its offers.
    snapshot: Snapshot,
    /// The numbers of each job's instances that would move.
    instances: BTreeMap<JobId, Vec<u32>>,
}

impl Scheduler {
    /// The trial for a drain of the host with this name.
    pub fn drain_trial(&self, now: Timestamp, hostname: &str) -> DrainTrial {
        let mut snapshot = Snapshot::empty(now, self.policies.clone(), self.cluster.state.clone());
        snapshot.ports = Some(PortHistories::default());
        snapshot.queues = self.queue_snapshot();
        // A task that moves takes no more of its queue's limit than it gives back.
        snapshot.queues.usage.clear();

        let mut movable = self.host_report(now, hostname).tasks;
        movable.retain(|task| {
            !matches!(
                task.step,
                DrainStep::Stopping
                    | DrainStep::Stay(Immovable::Reserved | Immovable::NotRestartable)
            )
        });
        let mut instances = BTreeMap::new();
        for tasks in movable.chunk_by(|a, b| a.job.id == b.job.id) {
            let Some(first) = tasks.first() else { continue };
            let record = first.job;
            for task in tasks {
                snapshot
                    .cluster
                    .running
                    .remove(&task.attempt.agent.id, record.version_of(task.attempt));
            }
            let PendingJob { mut placements, region, .. } = self.pending_job(record, now);
            placements.retain(|agent| agent.hostname != hostname);
            let count = tasks.len() as u32;
            snapshot.pending_jobs.push(PendingJob {
                waiting: count,
                untried: 0..count,
                placements,
                region,
                ..PendingJob::untried(record.id, record.version_of(first.attempt).clone(), now)
            });
            instances.insert(record.id, tasks.iter().map(|task| task.instance).collect());
        }
        snapshot.pending_jobs.sort_by(|a, b| b.job.priority.total_cmp(&a.job.priority));
        DrainTrial {
            hostname: hostname.to_owned(),
            cordons: self.cordons.clone(),
            snapshot,
            instances,
        }
    }
}

impl DrainTrial {
    /// Runs the round on `offers`, which are what the agents have free. Returns the instances that found no place, each
    /// by its job and its number, with the commonest reason.
    pub fn run(
        mut self,
        planner: &mut Planner,
        mut offers: Vec<Offer>,
    ) -> BTreeMap<(JobId, u32), String> {
        offers.retain(|offer| {
            offer.agent().hostname != self.hostname && !self.cordons.has(offer.agent())
        });
        self.snapshot.streaks = vec![0; offers.len()];
        self.snapshot.offers = offers;
        let plan = planner.plan(self.snapshot);

        let reserved_for = plan.proposals.iter().filter_map(|proposal| Some(proposal.tenant?.job));
        for job in plan.launches.iter().map(|launch| launch.job).chain(reserved_for) {
            self.instances.get_mut(&job).and_then(Vec::pop);
        }
        let reasons_by_job: BTreeMap<_, _> = plan.reasons_by_job.into_iter().collect();
        let mut unplaceable = BTreeMap::new();
        for (job, numbers) in self.instances {
            let commonest =
                reasons_by_job.get(&job).and_then(|reasons| reasons.counts().into_iter().next());
            let why = commonest
                .map_or("none is active and uncordoned".to_owned(), |reason| reason.message);
            unplaceable.extend(numbers.into_iter().map(|number| ((job, number), why.clone())));
        }
        unplaceable
    }
}
