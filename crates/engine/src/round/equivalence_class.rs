use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use haggle_mesos::Totals;
use haggle_model::policy::{JobField, JobHandle, Policies, PolicyMessage, Stage};
use haggle_model::{Caps, JobSpec, Need, Want};

use super::ranking::Ranking;
use super::tenants::HoldingRequirement;
use super::{JobProgress, Launch, OfferState, PendingJob, Planner, Proposal};
use crate::reason::Cause;
use crate::runner::AcceptedJob;
use crate::verify::{Access, ResourceRequest};

/// Jobs that neither the host nor any policy can tell apart. What one learns about an offer holds
/// for the next, so a long queue of equal jobs costs one pass over the offers.
pub(super) struct EquivalenceClass {
    /// The first of them.
    pub(super) job: Arc<JobSpec>,
    /// The least that a task takes.
    pub(super) floor: Totals,
    /// Whether that is all that it takes, so that of a plain offer the totals tell whether it fits.
    is_simple: bool,
    /// A task's needs and a new executor's, added up.
    with_executor: Vec<Need>,
    bindings: Option<Result<Arc<JobBindings>, PolicyMessage>>,
    /// Offers that are no use as they stand.
    pub(super) infeasible: FixedBitSet,
    /// How many of the round's launches and proposals `infeasible` takes into account.
    seen: (usize, usize),
    /// Why `partition` gave nothing of an offer.
    pub(super) failures: HashMap<usize, Cause>,
    /// If constraints score, and no placement can change the score of any offer but its own.
    pub(super) ranking: Option<Ranking>,
    /// Its jobs that have yet to be placed.
    unplaced: usize,
}

/// The ids under which the policies know a group's jobs.
pub(super) struct JobBindings {
    /// For each constraint of the chain, unless it has nothing to say: the id, and whether it scores.
    pub(super) constraints: Vec<Option<(JobHandle, bool)>>,
    /// The same without those that look at placements or free resources. They chose where an
    /// instance has its holding, and could now only keep it from ever using that.
    pub(super) on_return: Vec<Option<(JobHandle, bool)>>,
    /// If its instances run only on holdings of their own.
    pub(super) requirement: Option<HoldingRequirement>,
    pub(super) partition: JobHandle,
    /// Whether some constraint scores.
    pub(super) scores: bool,
    /// Whether some constraint looks at placements.
    pub(super) placements: bool,
    /// Whether some constraint looks at free resources.
    pub(super) resources: bool,
}

impl EquivalenceClass {
    pub(super) fn gather(
        policies: &Policies,
        pending_jobs: Vec<PendingJob>,
    ) -> (Vec<Self>, Vec<JobProgress>) {
        let curious: Vec<_> =
            policies.iter().filter(|policy| policy.sees(JobField::Name)).collect();
        let mut classes = Vec::<Self>::new();
        let mut positions = HashMap::default();
        let group_of = |pending| {
            let PendingJob { job, id, .. }: &PendingJob = pending;
            let singular =
                pending.is_singular() || curious.iter().any(|policy| policy.applies_to(job));
            let key = (&job.placement, job.priority.to_bits(), singular.then_some(id));
            let position = *positions.entry(key).or_insert_with(|| {
                classes.push(Self::new(job.clone()));
                classes.len() - 1
            });
            classes.get_mut(position).into_iter().for_each(|class| class.unplaced += 1);
            position
        };
        let memberships: Vec<usize> = pending_jobs.iter().map(group_of).collect();
        let progress = |(pending, class): (PendingJob, usize)| JobProgress::new(pending, class);
        (classes, pending_jobs.into_iter().zip(memberships).map(progress).collect())
    }

    /// Puts the job to the policies, the first time that it is needed.
    pub(super) fn bindings(
        &mut self,
        planner: &mut Planner,
    ) -> Result<Arc<JobBindings>, PolicyMessage> {
        self.bindings
            .get_or_insert_with(|| JobBindings::new(planner, &self.job).map(Arc::new))
            .clone()
    }

    /// All that a job would take from an offer for one more task, to see if it is worth asking.
    pub(super) fn request<'a>(
        &'a self,
        requirement: Option<&'a HoldingRequirement>,
        executor: Option<&'a super::Executor>,
    ) -> ResourceRequest<'a> {
        if let Some(requirement) = requirement {
            return ResourceRequest {
                needs: &requirement.needs,
                revocable: false,
                remaining_caps: Caps::default(),
                executor: &[],
                access: Access::Unreserved,
            };
        }
        let new_executor = self.job.placement.executor.is_some() && executor.is_none();
        ResourceRequest {
            needs: if new_executor { &self.with_executor } else { &self.job.placement.needs },
            revocable: self.job.placement.revocable,
            remaining_caps: Caps::default(),
            executor: executor.map_or(&[], |executor| &executor.resources),
            access: self.job.placement.role.as_deref().map_or(Access::Open, Access::Role),
        }
    }

    /// Whether a task fits in `state`, if the totals can tell.
    pub(super) fn fits_by_totals(
        &self,
        bindings: &JobBindings,
        state: &OfferState<'_>,
    ) -> Option<bool> {
        let may_fit = state.may_hold(&self.floor);
        (!may_fit || (self.is_simple && bindings.requirement.is_none() && state.is_plain))
            .then_some(may_fit)
    }

    /// Gives the offers that have changed since it last looked another chance. Less of an offer is no
    /// more use to the host, but a policy that looks at amounts may think so.
    pub(super) fn catch_up(
        &mut self,
        bindings: &JobBindings,
        offers: usize,
        launches: &[Launch],
        proposals: &[Proposal],
    ) {
        let seen = std::mem::replace(&mut self.seen, (launches.len(), proposals.len()));
        if self.infeasible.is_empty() {
            self.infeasible.grow(offers);
        } else if bindings.resources || bindings.scores || !self.failures.is_empty() {
            let reserved = proposals.iter().skip(seen.1).map(|it| it.offer);
            for offer in launches.iter().skip(seen.0).map(|it| it.offer).chain(reserved) {
                if bindings.resources || self.failures.contains_key(&offer) {
                    self.infeasible.remove(offer);
                }
                self.ranking.iter_mut().for_each(|ranking| ranking.unsettle(offer));
            }
        }
    }

    /// Forgets all that it has learnt of the offers.
    pub(super) fn start_afresh(&mut self) {
        self.infeasible.clear();
        self.ranking = None;
    }

    /// One of its jobs has had its turn.
    pub(super) fn next_turn(&mut self) {
        self.unplaced = self.unplaced.saturating_sub(1);
        if self.unplaced == 0 {
            (self.infeasible, self.ranking) = (FixedBitSet::new(), None);
        }
    }

    fn new(job: Arc<JobSpec>) -> Self {
        let (mut floor, mut is_simple) = (Totals::default(), job.placement.executor.is_none());
        for need in &job.placement.needs {
            is_simple &=
                floor.add(&need.name, need.least()) && matches!(need.want, Want::Scalar(_));
        }
        Self {
            floor,
            is_simple,
            ranking: None,
            with_executor: job
                .placement
                .executor
                .as_ref()
                .map_or_else(Vec::new, |e| sum(&job.placement.needs, e)),
            job,
            bindings: None,
            infeasible: FixedBitSet::new(),
            seen: (0, 0),
            failures: HashMap::default(),
            unplaced: 0,
        }
    }
}

impl JobBindings {
    pub(super) fn new(planner: &mut Planner, job: &JobSpec) -> Result<Self, PolicyMessage> {
        let partition = planner.only(Stage::Partition).put_job(job)?.handle;
        let mut bindings = Self {
            constraints: Vec::new(),
            on_return: Vec::new(),
            requirement: None,
            partition,
            scores: false,
            placements: false,
            resources: false,
        };
        for runner in planner.stage(Stage::Constraint) {
            if !runner.policy.applies_to(job) {
                bindings.constraints.push(None);
                bindings.on_return.push(None);
                continue;
            }
            let AcceptedJob { handle: id, interest } = runner.put_job(job)?;
            bindings.constraints.push(Some((id, interest.scores)));
            bindings.scores |= interest.scores || runner.policy.soft;
            bindings.on_return.push(
                (!interest.placements && interest.resources.is_empty()).then_some((id, false)),
            );
            bindings.placements |= interest.placements;
            bindings.resources |= !interest.resources.is_empty();
        }
        for runner in
            planner.stage(Stage::Reservation).filter(|runner| runner.policy.applies_to(job))
        {
            let AcceptedJob { handle: id, interest } = runner.put_job(job)?;
            if interest.tenancy && job.placement.executor.is_some() {
                return Err(runner.policy.message(
                    "tasks that share an `executor` cannot have reservations of their own",
                ));
            }
            if interest.tenancy && job.identity.is_some() {
                return Err(runner.policy.message(
                    "a framework has no instances to reserve for; keep a pool for its role instead",
                ));
            }
            let requirement = || {
                HoldingRequirement::new(
                    runner.policy.name.clone(),
                    id,
                    interest.volume.clone(),
                    &job.placement.needs,
                )
            };
            bindings.requirement =
                bindings.requirement.or_else(|| interest.tenancy.then(requirement));
        }
        Ok(bindings)
    }
}

/// `task`, with the scalars of `more` added.
pub(super) fn sum(task: &[Need], more: &[Need]) -> Vec<Need> {
    let mut needs = task.to_vec();
    for extra in more {
        let same =
            |need: &&mut Need| need.name == extra.name && matches!(need.want, Want::Scalar(_));
        match needs.iter_mut().find(same) {
            Some(need) => *need = Need::exactly(&need.name, need.least() + extra.least()),
            None => needs.push(extra.clone()),
        }
    }
    needs
}
