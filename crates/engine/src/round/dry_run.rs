//! Why jobs wait, asked outside any round: each job is put to the policies on the latest offers,
//! as if it were the only one, and nothing is placed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::AgentId;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{JobName, ReasonCount, Timestamp};

use super::equivalence_class::JobBindings;
use super::tally::{Repeats, Tally};
use super::{EquivalenceClass, JobProgress, OfferState, PendingJob, Planner, PortHistories, Round};
use crate::pending_reasons::PendingReasons;
use crate::reason::Cause;
use crate::runner::RoundContext;

/// Once the policies have found room for a job on this many offers, they are not asked about the
/// rest, and an offer that passes the constraints and is large enough counts as fitting. Otherwise
/// a paused queue would cost a call for every pair of a job and an offer.
const MAX_TRIAL_FITS: usize = 64;

/// Some waiting jobs, as [`Scheduler::dry_run`](crate::scheduler::Scheduler::dry_run) found them.
#[derive(Debug)]
pub struct DryRun {
    pub(crate) now: Timestamp,
    pub(crate) policies: Arc<Policies>,
    pub(crate) pending_jobs: Vec<PendingJob>,
    /// The jobs that no offer can be of use to.
    pub(crate) missing_role: Vec<(JobName, Cause)>,
    /// The jobs whose first round is about to come. No fault is reported of them until it has, since
    /// only a round logs and counts a fault, and an operator who sees one will look for it there.
    pub(crate) newcomers: Vec<JobName>,
}

/// What is known of the cluster, for the jobs of one role.
#[derive(Debug, Default)]
pub struct ClusterView {
    /// The latest offers of the agents that are in service.
    pub offers: Vec<Offer>,
    /// Those of their agents that may have left service since, for all that is known.
    pub unconfirmed: BTreeSet<AgentId>,
    /// The agents that the master makes no offers of.
    pub inactive: Vec<Arc<Agent>>,
}

impl DryRun {
    /// Whether answering it takes any [`ClusterView`].
    pub fn needs_cluster_view(&self) -> bool {
        !self.pending_jobs.is_empty()
    }
}

impl Planner {
    /// Why each job of `dry_run` waits. `cluster_view` is called once for each role that a job names, and
    /// with `None` for the jobs that name none.
    pub fn explain(
        &mut self,
        dry_run: DryRun,
        cluster_view: impl Fn(Option<&str>) -> ClusterView,
    ) -> BTreeMap<JobName, Vec<ReasonCount>> {
        let DryRun { now, policies, pending_jobs, missing_role, newcomers } = dry_run;
        let mut answers = BTreeMap::new();
        for (name, cause) in missing_role {
            answers.insert(name, PendingReasons::of(cause).steps());
        }
        let mut by_role = BTreeMap::<_, Vec<PendingJob>>::new();
        for pending in pending_jobs {
            by_role.entry(pending.job.placement.role.clone()).or_default().push(pending);
        }
        for (role, pending_jobs) in by_role {
            let cluster_view = cluster_view(role.as_deref());
            self.begin(&policies, cluster_view.offers.len() + pending_jobs.len());
            let (mut classes, all_progress) = EquivalenceClass::gather(&policies, pending_jobs);
            let mut round = Round::new(self, RoundContext { now, offers: &cluster_view.offers });
            round.ports = Some(PortHistories::default());
            let repeats = Repeats::of(&cluster_view.offers);

            let mut shared = HashMap::default();
            for mut progress in all_progress {
                let Some(class) = classes.get_mut(progress.class) else { continue };
                let likeness = (progress.class, round.own_placements(class, &progress.pending));
                let steps = shared.entry(likeness).or_insert_with(|| {
                    round.explain_job(class, &mut progress, &cluster_view, &repeats)
                });
                answers.insert(progress.pending.job.name.clone(), steps.clone());
            }
        }
        for name in newcomers {
            if let Some(steps) = answers.get_mut(&name) {
                steps.retain(|step| step.cause != "fault");
            }
        }
        answers
    }
}

impl Round<'_> {
    fn explain_job(
        &mut self,
        class: &mut EquivalenceClass,
        progress: &mut JobProgress,
        cluster_view: &ClusterView,
        repeats: &Repeats,
    ) -> Vec<ReasonCount> {
        let job = progress.pending.job.clone();
        let accepted = self.planner.only(Stage::Decline).put_job(&job);
        let causes = match accepted.and_then(|_| class.bindings(self.planner)) {
            Ok(bindings) => self.causes(class, &bindings, progress),
            Err(message) => vec![Some(Cause::Fault(message)); self.offer_states.len()],
        };

        let mut tally = Tally::new(repeats, &job.placement.needs);
        for (position, (offer, cause)) in cluster_view.offers.iter().zip(causes).enumerate() {
            let agent = offer.agent();
            match cause {
                Some(Cause::Fits) if cluster_view.unconfirmed.contains(&agent.id) => {
                    tally.add(position, agent, &Cause::Unconfirmed);
                }
                Some(cause) => tally.add(position, agent, &cause),
                None => {}
            }
        }
        let mut pending_reasons = tally.finish();
        for agent in &cluster_view.inactive {
            pending_reasons.record(&Cause::Inactive, agent);
        }
        pending_reasons.steps()
    }

    /// For each offer, the first thing that keeps one more task off it, in the order in which a round
    /// looks. `None` is an offer that the job has no use for, because its reservations are elsewhere.
    fn causes(
        &mut self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        progress: &mut JobProgress,
    ) -> Vec<Option<Cause>> {
        let reserved_instances = self.try_reserved_instances(bindings, progress);
        let rejections = self.rejections(bindings, progress);
        let mut trial_fits = 0;
        let mut causes = Vec::with_capacity(self.offer_states.len());
        for (position, rejection) in rejections.iter().enumerate() {
            let cause = if reserved_instances.contains(&position) {
                Some(Cause::Fits)
            } else if !progress.is_waiting() {
                None
            } else if let Some(cause) = rejection {
                Some(cause.clone())
            } else if let Some(cause) = self.lack(class, bindings, &progress.pending, position) {
                Some(cause)
            } else if trial_fits >= MAX_TRIAL_FITS {
                Some(Cause::Fits)
            } else {
                let refusal = self.trial(bindings, &progress.pending, position).err();
                trial_fits += usize::from(refusal.is_none());
                Some(refusal.unwrap_or(Cause::Fits))
            };
            causes.push(cause);
        }
        causes
    }

    /// The positions of the offers on which instances that have reservations would go ahead. The
    /// offers are left as they were, for the next job.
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
            if let Some(state) = self.offer_states.get_mut(position) {
                *state = OfferState::new(state.offer);
            }
        }
        positions
    }

    /// The cap that one more task would pass, or else what the offer at `position` is short of.
    fn lack(
        &self,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Option<Cause> {
        let state = self.offer_states.get(position)?;
        let executor = pending.executor_on(state.offer);
        if let Some(cap) = pending.cap_reached(executor.is_none()) {
            return Some(cap);
        }
        state.shortage(&class.request(bindings.requirement.as_ref(), executor))
    }

    /// Whether the policy that would slice the offer at `position` finds room there.
    fn trial(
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
