//! Explaining why jobs wait, outside any round. Each job is tried on the latest offers as if it were
//! the only one, and nothing is placed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::AgentId;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{ClusterState, JobId, JobName, ReasonCount, Timestamp};

use super::bindings::JobBindings;
use super::budget::Cutoff;
use super::equivalence_class::{EquivalenceClass, EquivalenceClasses};
use super::offer_state::OfferState;
use super::pending_job::JobProgress;
use super::queues::QueueAccounts;
use super::tally::{RepeatedAgents, Tally};
use super::{
    PendingJob, Planner, PortHistories, QueueSnapshot, Round, cluster_with_holdings, queue_roles,
};
use crate::cordon::Cordons;
use crate::pending_reasons::PendingReasons;
use crate::reason::Cause;
use crate::runner::{RoundContext, RoundShape};

/// Once the policies have found slices for a job on this many offers, they are not asked for more,
/// and any offer that passes the constraints and is large enough counts as fitting. Without this
/// limit a pause would cost a call for every pair of a job and an offer.
const MAX_TRIAL_FITS: usize = 64;

/// After how many [shares](super::budget) of fuel no more jobs are tried. The others are given the
/// reasons from their last round.
const MAX_SHARES: u64 = 8;

/// The waiting jobs to explain, as [`Scheduler::dry_run`](crate::Scheduler::dry_run) found them.
#[derive(Debug)]
pub struct DryRun {
    pub(crate) now: Timestamp,
    pub(crate) policies: Arc<Policies>,
    pub(crate) cluster: ClusterState,
    pub(crate) cordons: Cordons,
    pub(crate) pending_jobs: Vec<PendingJob>,
    pub(crate) queues: QueueSnapshot,
    /// The reasons that each of `pending_jobs` was given in its last round.
    pub(crate) last_reasons: HashMap<JobId, Arc<PendingReasons>>,
    /// The jobs that wait whatever is offered, with their reasons: haggle is not subscribed with their
    /// role, or they use up their fuel.
    pub(crate) blocked: Vec<(JobName, Arc<PendingReasons>)>,
    /// The jobs that have yet to have their first round. No fault is reported for them, since only a
    /// round logs and counts a fault, and an operator who is shown one will look for it in the log.
    pub(crate) newcomers: Vec<JobName>,
}

/// What is known of the cluster, for the jobs of one role.
#[derive(Debug, Default)]
pub struct ClusterView {
    /// The latest offers of the agents that are in service.
    pub offers: Vec<Offer>,
    /// Those agents of `offers` that may have left service since the offer.
    pub unconfirmed: BTreeSet<AgentId>,
    /// The agents that the master does not offer.
    pub inactive: Vec<Arc<Agent>>,
    /// The agents that are cordoned. [`Planner::explain`] moves them here from `offers`.
    pub cordoned: Vec<Arc<Agent>>,
}

impl ClusterView {
    fn set_aside(&mut self, cordons: &Cordons) {
        let offers = self.offers.extract_if(.., |offer| cordons.has(offer.agent()));
        self.cordoned.extend(offers.map(|offer| offer.agent().clone()));
        self.cordoned.dedup_by(|a, b| a.id == b.id);
    }
}

/// The result of a dry run for one job.
enum Trial {
    /// The job waits for these reasons.
    Finished(Vec<ReasonCount>),
    /// The job used up its fuel, as these reasons say. It may have enough in a round, whose planner has
    /// cached the answers that earlier rounds paid for.
    OutOfFuel(Vec<ReasonCount>),
    /// The job was not tried, since earlier jobs had used the dry run's fuel.
    Skipped,
}

impl DryRun {
    /// Whether any of the policies has a data file.
    pub fn has_data(&self) -> bool {
        !self.policies.data().is_empty()
    }

    /// Whether [`Planner::explain`] will ask for a [`ClusterView`].
    pub fn needs_cluster_view(&self) -> bool {
        !self.pending_jobs.is_empty()
    }
}

impl Planner {
    /// Says why each job of `dry_run` waits. `cluster_view` is called once for each role that a job
    /// names, and once with `None` for the jobs that name no role.
    pub fn explain(
        &mut self,
        dry_run: DryRun,
        cluster_view: impl Fn(Option<&str>) -> ClusterView,
    ) -> BTreeMap<JobName, Vec<ReasonCount>> {
        let DryRun {
            now,
            policies,
            cluster,
            cordons,
            mut pending_jobs,
            queues,
            last_reasons,
            blocked,
            newcomers,
        } = dry_run;
        let mut reasons_by_job = BTreeMap::new();
        for (name, reasons) in blocked {
            reasons_by_job.insert(name, reasons.counts());
        }

        queue_roles::assign(policies.queues(), &queues.roles, &[], &mut pending_jobs);
        let cluster = cluster_with_holdings(cluster, &pending_jobs);
        let mut jobs_by_role = BTreeMap::<_, Vec<PendingJob>>::new();
        for pending in pending_jobs {
            jobs_by_role.entry(pending.job.placement.role.clone()).or_default().push(pending);
        }
        for (role, jobs) in jobs_by_role {
            let mut view = cluster_view(role.as_deref());
            view.set_aside(&cordons);
            let context = RoundContext { now, offers: &view.offers, cluster: &cluster };
            for (pending, trial) in self.explain_role(context, &policies, &queues, jobs, &view) {
                let reasons = match (trial, last_reasons.get(&pending.id)) {
                    (Trial::Finished(reasons), _) | (Trial::OutOfFuel(reasons), None) => reasons,
                    (Trial::OutOfFuel(_) | Trial::Skipped, Some(last)) => last.counts(),
                    (Trial::Skipped, None) => PendingReasons::of(Cause::Deferred).counts(),
                };
                reasons_by_job.insert(pending.job.name.clone(), reasons);
            }
        }

        for name in newcomers {
            if let Some(reasons) = reasons_by_job.get_mut(&name) {
                reasons.retain(|reason| !reason.is_fault());
            }
        }
        reasons_by_job
    }

    /// Finds out why each of `jobs` waits, by a dry run on the offers of `cluster`. The jobs must all
    /// name the same role.
    fn explain_role(
        &mut self,
        context: RoundContext<'_>,
        policies: &Policies,
        queues: &QueueSnapshot,
        jobs: Vec<PendingJob>,
        cluster: &ClusterView,
    ) -> Vec<(PendingJob, Trial)> {
        let shape =
            RoundShape { offers: cluster.offers.len(), others: jobs.len(), is_bounded: false };
        self.runners.begin_round(policies, shape);
        let accounts = QueueAccounts::new(policies.queues(), queues, &jobs);
        let (mut classes, jobs) =
            EquivalenceClasses::group(&mut self.runners, jobs, &accounts, true);
        let mut round = Round::new(&mut self.runners, context);
        round.ports = Some(PortHistories::default());
        round.queues = accounts;
        for claim in &queues.claims {
            round.keep_claimed_room(claim);
        }
        let repeated_agents = RepeatedAgents::of(&cluster.offers);

        let mut trials = Vec::with_capacity(jobs.len());
        // The jobs of a class wait for the same reasons, unless their placements or their queues' limits set them apart.
        let mut explained = HashMap::default();
        for mut progress in jobs {
            let Some(class) = classes.of(&progress) else { continue };
            if round.runners.has_used_shares(MAX_SHARES) {
                trials.push((progress.pending, Trial::Skipped));
                continue;
            }
            round.runners.begin_turn(&progress.pending.job.name);
            let pending = &progress.pending;
            let sole_job = round.id_if_placements_matter(class, pending);
            let limited_queue =
                (!round.queues.has_room(&progress, class.size(pending))).then_some(progress.queue);
            let key = (progress.class, sole_job, limited_queue);
            let reasons = match explained.get(&key) {
                Some(reasons) => Vec::clone(reasons),
                None => round.dry_run_job(class, &mut progress, cluster, &repeated_agents),
            };
            // A job that has used up its fuel is named in its reasons, so no other job can share them.
            if progress.cutoff.is_some() {
                trials.push((progress.pending, Trial::OutOfFuel(reasons)));
                continue;
            }
            explained.entry(key).or_insert_with(|| reasons.clone());
            trials.push((progress.pending, Trial::Finished(reasons)));
        }
        trials
    }
}

impl Round<'_> {
    /// Counts each agent of `cluster` under the cause that keeps the job off it.
    fn dry_run_job(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &mut JobProgress,
        cluster: &ClusterView,
        repeated_agents: &RepeatedAgents,
    ) -> Vec<ReasonCount> {
        let job = progress.pending.job.clone();
        let accepted =
            self.runners.only(Stage::Decline).put_job(&job, progress.pending.waiting_since);
        let mut causes = match accepted.and_then(|_| class.bindings(self.runners)) {
            Ok(bindings) => self.causes(class, &bindings, progress),
            Err(message) => vec![Some(Cause::Fault(message)); self.offer_states.len()],
        };
        // An offer that has passed is no use to a job that runs out of fuel on its way there.
        if self.stop_charging(class, progress) {
            causes.fill(progress.cutoff.as_ref().map(Cutoff::cause));
        }

        let mut tally = Tally::new(repeated_agents, &job.placement.needs);
        for (position, (offer, cause)) in cluster.offers.iter().zip(causes).enumerate() {
            let agent = offer.agent();
            match cause {
                Some(Cause::Fits) if cluster.unconfirmed.contains(&agent.id) => {
                    tally.add(position, agent, &Cause::Unconfirmed);
                }
                Some(cause) => tally.add(position, agent, &cause),
                None => {}
            }
        }
        let mut reasons = tally.finish();
        for agent in &cluster.inactive {
            reasons.record(&Cause::Inactive, agent);
        }
        for agent in &cluster.cordoned {
            reasons.record(&Cause::Cordoned, agent);
        }
        reasons.counts()
    }

    /// For each offer, the first thing that keeps one more task off it, in the order in which a round
    /// checks. `None` marks an offer that the job has no use for, because its holdings are elsewhere.
    fn causes(
        &mut self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        progress: &mut JobProgress,
    ) -> Vec<Option<Cause>> {
        let with_holdings = self.try_reserved_instances(bindings, progress);
        let rejections = self.rejections(bindings, progress);
        let pending = &progress.pending;
        let mut trial_fits = 0;
        let mut causes = Vec::with_capacity(self.offer_states.len());
        for (position, rejection) in rejections.iter().enumerate() {
            let cause = if with_holdings.contains(&position) {
                Some(Cause::Fits)
            } else if !progress.is_waiting() {
                None
            } else if let Some(reason) = rejection {
                Some(reason.cause.clone())
            } else if let Some(cause) = self.cap_or_shortage(class, bindings, pending, position) {
                Some(cause)
            } else if trial_fits >= MAX_TRIAL_FITS {
                Some(Cause::Fits)
            } else if let Err(cause) = self.try_slicing(bindings, pending, position) {
                Some(cause)
            } else {
                trial_fits += 1;
                Some(Cause::Fits)
            };
            causes.push(cause);
        }
        causes
    }

    /// The positions of the offers that the instances which have holdings would use. Those offers are
    /// then restored, for the next job.
    fn try_reserved_instances(
        &mut self,
        bindings: &JobBindings,
        progress: &mut JobProgress,
    ) -> BTreeSet<usize> {
        let mut positions = BTreeSet::new();
        let Some(requirement) = &bindings.requirement else { return positions };
        self.place_reserved_instances(bindings, requirement, progress);
        positions.extend(self.launches.drain(..).map(|launch| launch.offer));
        positions.extend(self.proposals.drain(..).map(|proposal| proposal.offer));
        for &position in &positions {
            if let Ok(state) = self.offer_states.get_mut(position) {
                *state = OfferState::new(state.offer);
            }
        }
        positions
    }

    /// The cap or the limit that one more task would pass, or else what the offer at `position` is short of.
    pub(super) fn cap_or_shortage(
        &self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Option<Cause> {
        let state = self.offer_states.get(position).ok()?;
        let executor = pending.executor_on(state.offer);
        let limit = || self.queues.limit_reached(pending, class.size(pending));
        if let Some(cap) = pending.cap_reached(executor.is_none()).or_else(limit) {
            return Some(cap);
        }
        state.shortage(&class.request(bindings.requirement.as_ref(), executor))
    }

    /// Asks the policy that would slice the offer at `position` for slices, and discards them.
    pub(super) fn try_slicing(
        &mut self,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        match &bindings.requirement {
            Some(requirement) => {
                self.ask_reservation(requirement, None, pending, position).map(drop)
            }
            None => self.ask_partition(bindings, pending, position).map(drop),
        }
    }
}
