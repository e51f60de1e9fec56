//! Starting a round: copying what it depends on, so that it can run on another thread.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_model::policy::Tenancy;
use haggle_model::{JobId, Timestamp};

use super::Scheduler;
use super::jobs::JobRecord;
use crate::pending_reasons::PendingReasons;
use crate::reservations::Tenant;
use crate::revive::CountedOffers;
use crate::round::{DryRun, HoldingsSnapshot, PendingJob, Snapshot};

/// How soon after its submission a job can expect its first round, which takes a revive and an
/// allocation by the master.
const FIRST_ROUND_DELAY: Duration = Duration::from_secs(5);

/// For how long offers may go before a review of preemption that is due.
const MAX_REVIEW_DELAY: Duration = Duration::from_secs(1);

impl Scheduler {
    /// The next round, if none is under way and there are offers to decide, holdings to review, or preemption to review.
    pub fn poll_round(&mut self, now: Timestamp) -> Option<Snapshot> {
        if self.offers.is_round_under_way() {
            return None;
        }
        self.reconcile_jobs(now);
        self.preemption.begin_round();
        let delay = if self.offers.has_waiting() { MAX_REVIEW_DELAY } else { Duration::ZERO };
        if self.review_time().is_some_and(|due| due + delay <= now)
            && let Some(snapshot) = self.begin_review(now)
        {
            self.offers.begin_round(self.reservations.pools_version());
            return Some(snapshot);
        }
        let offers = self.offers.take_waiting();
        let review_due =
            self.reservations.review_time(&self.policies).is_some_and(|due| due <= now);
        if offers.is_empty() && !review_due {
            return None;
        }
        self.offers.begin_round(self.reservations.pools_version());
        if review_due {
            self.reservations.begin_review();
        }

        let region = self.subscription.master_region().cloned();
        let CountedOffers { streaks, may_repeat_agents } =
            self.revive.count_offers(now, &offers, region.as_deref());
        let mut pending_jobs = Vec::new();
        if !self.paused && !offers.is_empty() {
            pending_jobs.extend(self.jobs.queued().map(|record| self.pending_job(record, now)));
        }
        self.turns.arrange(&mut pending_jobs);
        Some(Snapshot {
            now,
            policies: self.policies.clone(),
            ports: Some(self.jobs.port_histories(&offers, &pending_jobs)),
            holdings: HoldingsSnapshot { region, ..self.holdings_snapshot(now, review_due) },
            offers,
            streaks,
            may_repeat_agents,
            cluster: self.cluster.state.clone(),
            pending_jobs,
            queues: self.queue_snapshot(),
            preemption: None,
            is_bounded: self.config.bounds_rounds,
        })
    }

    /// The waiting instances of the job with this name, or of every job, as input for
    /// [`Planner::explain`](crate::round::Planner::explain).
    pub fn dry_run(&self, now: Timestamp, name: Option<&str>) -> DryRun {
        match name {
            Some(name) => self.dry_run_of(now, self.jobs.find(name)),
            None => self.dry_run_of(now, self.jobs.iter()),
        }
    }

    /// The same as [`Self::dry_run`], for some jobs.
    pub fn dry_run_of<'a>(
        &self,
        now: Timestamp,
        records: impl IntoIterator<Item = &'a JobRecord>,
    ) -> DryRun {
        let mut dry_run = DryRun {
            now,
            policies: self.policies.clone(),
            cluster: self.cluster.state.clone(),
            cordons: self.cordons.clone(),
            pending_jobs: Vec::new(),
            queues: self.queue_snapshot(),
            last_reasons: HashMap::default(),
            blocked: Vec::new(),
            newcomers: Vec::new(),
        };
        for record in records.into_iter().filter(|record| record.next_ready(0, now).is_some()) {
            let job = record.version_to_place(now);
            let for_role = self.missing_role(job).map(|cause| Arc::new(PendingReasons::of(cause)));
            if let Some(reasons) = for_role.or_else(|| self.turns.reasons(record.id).cloned()) {
                dry_run.blocked.push((job.name.clone(), reasons));
                continue;
            }
            if let Some(reasons) = &record.pending_reasons {
                dry_run.last_reasons.insert(record.id, reasons.clone());
            }
            let awaits_first_round = record.pending_reasons.is_none()
                && now.since(record.desired.submitted) < FIRST_ROUND_DELAY;
            if awaits_first_round && !self.paused {
                dry_run.newcomers.push(job.name.clone());
            }
            dry_run.pending_jobs.push(self.pending_job(record, now));
        }
        dry_run
    }

    /// A job as a round sees it.
    pub(super) fn pending_job(&self, record: &JobRecord, now: Timestamp) -> PendingJob {
        let mut pending = record.pending_job(now);
        pending.reserved_instances =
            self.reservations.reserved_instances(record.id, |number| record.is_to_launch(number));
        for reserved in &mut pending.reserved_instances {
            let instance = record.instance(reserved.instance);
            if let Some(attempt) = instance.and_then(|instance| instance.attempts.last()) {
                reserved.ports.clone_from(&attempt.ports);
            }
        }
        let usable_agents = if pending.job.placement.any_region {
            self.revive.agent_count()
        } else {
            pending.region = self.subscription.master_region().cloned();
            self.revive.local_agent_count()
        };
        // A job that has failed on every agent that it can use avoids none of them.
        if pending.avoided.len() >= usable_agents {
            pending.avoided.clear();
        }
        pending
    }

    /// The reservations, as far as a round needs them.
    pub(super) fn holdings_snapshot(&self, now: Timestamp, review_due: bool) -> HoldingsSnapshot {
        let appetites = self.reservations.appetites().to_vec();
        let mut held = Vec::new();
        if review_due || !appetites.is_empty() {
            let mut ended_jobs = HashMap::default();
            held = self
                .reservations
                .holding_infos(|tenant| self.tenancy(now, tenant, &mut ended_jobs));
        }
        HoldingsSnapshot {
            held,
            appetites,
            review_due,
            paused: self.paused,
            roles: self.config.reservable_roles().to_vec(),
            region: None,
        }
    }

    /// What has become of the instance that a holding is for. Finding out whether a job has ended
    /// takes a pass over its instances, so `ended_jobs` keeps each answer.
    fn tenancy(
        &self,
        now: Timestamp,
        tenant: &Tenant,
        ended_jobs: &mut HashMap<JobId, bool>,
    ) -> Tenancy {
        let Some(record) = self.jobs.get(tenant.job) else { return Tenancy::Ended };
        if tenant.instance >= record.desired.job.instances {
            return Tenancy::ScaledDown;
        }
        let has_ended =
            ended_jobs.entry(tenant.job).or_insert_with(|| record.state(now).has_ended());
        if *has_ended { Tenancy::Ended } else { Tenancy::Active }
    }
}
